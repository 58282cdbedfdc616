"""Settings of the `wandb` group."""

from dataclasses import dataclass
from typing import Literal

from mdrl_scale.config.schema import setting


@dataclass(frozen=True)
class WandbSettings:
    mode: Literal["offline", "online", "disabled"] = setting(
        "offline", "Offline writes to `wandb` in `output`, and sends nothing."
    )
    project: str | None = setting(None, "The W&B project. Null is WANDB_PROJECT, or mdrl-scale.")
    entity: str | None = setting(None, "The W&B user or team. Null is your default.")
    name: str | None = setting(None, "The run's name. Null is the name of `output`.")
    group: str | None = setting(None, "The run's group. Null is its sweep, if it has one.")
    tags: list[str] = setting([], "The run's tags.")
    log_model: bool = setting(
        False, "Log `model/` as an artifact. It holds features or embeddings of your rows."
    )
    log_rows: bool = setting(False, "Log the predictions and `review.csv` as an artifact.")
