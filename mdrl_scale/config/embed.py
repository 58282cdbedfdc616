"""Settings of the `embed` and `trainer` groups."""

from dataclasses import dataclass
from typing import Literal

from mdrl_scale.config.schema import setting

EmbedName = Literal["auto", "mdrl", "thesis", "identity", "selected", "lmnn"]


@dataclass(frozen=True)
class EmbedSettings:
    name: EmbedName = setting("auto", "The space in which neighbours are found.")
    scaling: Literal["auto", "standard", "common", "unit", "none"] = setting(
        "auto", "Scale each column, all columns by one factor, each row to length 1, or nothing."
    )
    join: bool | None = setting(
        None, "Join the learned embedding to the scaled features. Null chooses."
    )


@dataclass(frozen=True)
class TrainerSettings:
    devices: int = setting(1, "Processes on each node: one a GPU, or CPU workers.", least=1)
    num_nodes: int = setting(1, "Nodes of the job.", least=1)
