"""Settings of the `backbone` group."""

from dataclasses import dataclass
from typing import Literal

from mdrl_scale.config.schema import setting

Kind = Literal["text", "image"]
KINDS: tuple[Kind, ...] = ("text", "image")
DEFAULTS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "image": "facebook/dinov2-small"}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True)
class BackboneSettings:
    text: str | None = setting(
        None, "The model that reads text: a hub name or a folder. Null chooses by the language."
    )
    image: str | None = setting(
        None, f"The model that reads images: a hub name or a folder. Null is {DEFAULTS['image']}."
    )
    image_size: int | None = setting(
        None, "The side of an image as the model sees it. Null is the model's own.", least=32
    )
    class_names: bool = setting(
        True, "Also learn each class from the text most like its name, if names fit the labels."
    )
    tune: Literal["auto"] | bool = setting(
        "auto", "Train the backbone on triplets. Auto decides on held-out labels and the budget."
    )
    budget_minutes: float = setting(
        10.0, "Most time that tuning may take under `tune=auto`, by an estimate.", least=0
    )
    steps: int | None = setting(None, "Steps of each round of tuning. Null chooses.", least=1)
    batch_size: int | None = setting(
        None, "Rows of a tuning step, over all processes. Null chooses.", least=4
    )
    learning_rate: float | None = setting(None, "Peak rate of tuning. Null chooses.", above=0)
    max_tokens: int = setting(
        8192, "How far a text is read. A longer one is never accepted.", least=16, added=True
    )
    clean_text: bool = setting(
        True, "Skip markup, and long notices that many texts share.", added=True
    )
    prefix: str | None = setting(
        None, "Words to put before each text. Null takes those the model asks for.", added=True
    )
