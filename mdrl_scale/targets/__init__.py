"""The kinds of label that a row can have."""

from collections.abc import Mapping

from mdrl_scale.data import Dataset
from mdrl_scale.targets.base import Audit, Blend, HeldOut, LabelShift, Target
from mdrl_scale.targets.multiclass import Multiclass
from mdrl_scale.targets.scores import Scores

__all__ = [
    "TARGETS",
    "Audit",
    "Blend",
    "HeldOut",
    "LabelShift",
    "Multiclass",
    "Scores",
    "Target",
    "target_of",
]

TARGETS: dict[str, type[Target]] = {Multiclass.name: Multiclass}


def target_of(data: Dataset, class_shares: str | Mapping[str, float] = "estimate") -> Target:
    return Multiclass(data.y, data.classes).with_shares(class_shares)
