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
        "How features are scaled: each column by its spread (`standard`), all by one factor "
        "(`common`), each row to length 1 (`unit`), each column to its ranks (`rank`), or each "
        "principal axis by its spread (`whiten`).",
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
        None,
        "Standard deviation of the noise added to scaled features in training. Null chooses.",
        least=0,
    )
    class_noise: float | None = setting(
        None,
        "Noise within a class: a training row is moved by this multiple of the difference between "
        "two rows of its class. Null chooses.",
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
        8, "Training stops after so many checks on held-out labels without a gain.", least=1
    )

    @property
    def for_training(self) -> "EmbedSettings":
        """These settings with `scaling` and `join` reset, so that they key a trained network."""
        name = "mdrl" if self.name == "auto" else self.name
        return replace(self, name=name, join=None, scaling="auto")


@dataclass(frozen=True)
class TrainerSettings:
    devices: int = setting(1, "Processes on each node: one a GPU, or CPU workers.", least=1)
    num_nodes: int = setting(1, "Nodes of the job.", least=1)
    mixed_precision: bool = setting(
        True, "Train in bfloat16 on a GPU that has it, and run backbones in bfloat16 or int8."
    )
    checkpoint_seconds: float = setting(60.0, "Seconds between checkpoints of training.", least=0)
    heartbeat_seconds: float = setting(
        600.0, "The job ends if a process gives no sign of life for so many seconds.", least=1
    )
