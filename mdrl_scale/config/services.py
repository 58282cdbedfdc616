"""Settings of the `wandb` group."""

from dataclasses import dataclass
from typing import Literal

from mdrl_scale.config.schema import setting


@dataclass(frozen=True)
class WandbSettings:
    mode: Literal["offline", "online", "disabled"] = setting("offline", "Offline sends nothing.")
