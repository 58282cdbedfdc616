"""The kinds of label that a row can have."""

from collections.abc import Mapping

from mdrl_scale.data import Dataset
from mdrl_scale.errors import InputError
from mdrl_scale.targets.base import Blend, LabelShift, Target
from mdrl_scale.targets.held_out import Audit, HeldOut
from mdrl_scale.targets.multiclass import Multiclass
from mdrl_scale.targets.multilabel import Multilabel
from mdrl_scale.targets.regression import Regression
from mdrl_scale.targets.scores import Scores

__all__ = [
    "TARGETS",
    "Audit",
    "Blend",
    "HeldOut",
    "LabelShift",
    "Multiclass",
    "Multilabel",
    "Regression",
    "Scores",
    "Target",
    "target_of",
]

TARGETS: dict[str, type[Target]] = {one.name: one for one in (Multiclass, Multilabel, Regression)}


def target_of(data: Dataset, class_shares: str | Mapping[str, float] = "estimate") -> Target:
    if data.target == Multiclass.name:
        return Multiclass(data.y, data.classes).with_shares(class_shares)
    if isinstance(class_shares, Mapping):
        raise InputError(f"class_shares is for one class a row, not {data.target}. Leave it out.")
    if data.target == Multilabel.name:
        return Multilabel.of(data.y, data.classes)
    return Regression.of(data.y)
