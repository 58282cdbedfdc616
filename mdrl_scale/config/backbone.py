"""Settings of the `backbone` group."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mdrl_scale.config.schema import setting

Kind = Literal["text", "image"]
KINDS: tuple[Kind, ...] = ("text", "image")
DEFAULTS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "image": "facebook/dinov2-small"}
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
IMAGE_AND_TEXT = "google/siglip-base-patch16-224"


def _added(new: Any) -> Any:
    """Keep a setting out of the keys of trained stages, while it has its default."""
    return field(default=new.default, metadata={**new.metadata, "omit_default_from_key": True})


@dataclass(frozen=True)
class BackboneSettings:
    text: str | None = setting(
        None, "The model that reads text: a hub name or a folder. Null chooses by the language."
    )
    image: str | None = setting(
        None,
        f"The model that reads images: a hub name or a folder. Null is {DEFAULTS['image']}, or "
        f"{IMAGE_AND_TEXT} if the classes are listed.",
    )
    image_size: int | None = setting(
        None, "Side in pixels to which images are resized. Null is the model's own.", least=32
    )
    class_names: bool = setting(
        True,
        "With no data.classes, texts still learn from class names that agree with your labels.",
    )
    student: bool = _added(
        setting(True, "On many texts, send only a draw and the rows in doubt to the backbone.")
    )
    tune: Literal["auto"] | bool = setting(
        "auto", "Fine-tune the backbone. Auto does so if held-out labels and the budget allow."
    )
    budget_minutes: float = setting(
        10.0,
        "`tune=auto` tunes only as far as its estimated time fits in so many minutes.",
        least=0,
    )
    steps: int | None = setting(None, "Steps of each round of tuning. Null chooses.", least=1)
    batch_size: int | None = setting(
        None, "Rows of a tuning step, over all processes. Null chooses.", least=4
    )
    learning_rate: float | None = setting(
        None, "Peak learning rate of tuning. Null chooses.", above=0
    )
    max_tokens: int = setting(
        8192, "Most tokens read of a text. A row with a longer text is never accepted.", least=16
    )
    clean_text: bool = setting(True, "Skip markup, and long notices that many texts share.")
    prefix: str | None = setting(
        None, "Words to put before each text. Null takes those the model asks for."
    )

    def for_classes(self, are_listed: bool) -> "BackboneSettings":
        """Return these settings. With listed classes, the default for images reads their names."""
        return replace(self, image=self.image or IMAGE_AND_TEXT) if are_listed else self
