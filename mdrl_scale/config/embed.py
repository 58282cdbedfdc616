"""Settings of the `embed` and `trainer` groups."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from mdrl_scale.config.schema import setting

EmbedName = Literal["auto", "mdrl", "thesis", "identity", "selected", "lmnn"]
Mining = Literal["all", "semi_hard", "batch_hard", "local", "random"]


@dataclass(frozen=True)
class EmbedSettings:
    name: EmbedName = setting("auto", "The space in which neighbours are found.")
    scaling: Literal["auto", "standard", "common", "unit", "rank", "whiten", "none"] = setting(
        "auto",
        "Scale each column, all columns by one factor, each row to length 1, each column to its "
        "ranks, each principal axis, or nothing.",
    )
    join: bool | None = setting(
        None, "Join the learned embedding to the scaled features. Null chooses."
    )
    hidden: list[int] | None = setting(None, "Units of each hidden layer. Null chooses.", least=1)
    width: int | None = setting(None, "Columns of the learned embedding. Null chooses.", least=1)
    encoder: dict[str, Any] | None = setting(
        None, "Your own network: `_target_` names an `nn.Module` class, other keys its arguments."
    )
    mining: Mining | None = setting(None, "Which triplets of a batch to learn from. Null chooses.")
    margin: float | None = setting(
        None,
        "How much farther a negative must be than a positive; for `mdrl`, in units of the "
        "embedding's spread. Null chooses.",
        above=0,
    )
    noise: float | None = setting(
        None, "Deviation of the noise added to each scaled feature. Null chooses.", least=0
    )
    class_noise: float | None = setting(
        None,
        "Share of the difference of two rows of its class that is added to a training row. "
        "Null chooses.",
        least=0,
    )
    steps: int | None = setting(
        None, "Most training steps. Null grows with the training rows.", least=1
    )
    batch_size: int | None = setting(
        None, "Rows of a step, over all processes. Null grows with the training rows.", least=4
    )
    learning_rate: float | None = setting(None, "Peak learning rate. Null chooses.", above=0)
    weight_decay: float | None = setting(None, "Weight decay. Null chooses.", least=0)
    patience: int = setting(
        8, "Checks on held-out labels without gain before training stops.", least=1
    )

    @property
    def for_training(self) -> "EmbedSettings":
        """Just what shapes the network: not how its input is scaled or its output is used."""
        name = "mdrl" if self.name == "auto" else self.name
        return replace(self, name=name, join=None, scaling="auto")


@dataclass(frozen=True)
class TrainerSettings:
    devices: int = setting(1, "Processes on each node: one a GPU, or CPU workers.", least=1)
    num_nodes: int = setting(1, "Nodes of the job.", least=1)
    mixed_precision: bool = setting(True, "Train in bfloat16 on a GPU that has it.")
    checkpoint_seconds: float = setting(60.0, "Time between checkpoints of training.", least=0)
    heartbeat_seconds: float = setting(
        600.0, "Time after which a rank that gives no sign of life ends the job.", least=1
    )
