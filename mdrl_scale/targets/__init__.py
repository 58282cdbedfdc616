"""The kinds of label that a row can have. Each is a `Target`, composed of the same few parts."""

from mdrl_scale.targets import multiclass, multilabel, regression
from mdrl_scale.targets.held_out import Audit, HeldOut
from mdrl_scale.targets.parts import Blend, LabelShift
from mdrl_scale.targets.scores import Scores
from mdrl_scale.targets.target import Target

__all__ = ["TARGETS", "Audit", "Blend", "HeldOut", "LabelShift", "Scores", "Target"]

# Each module has `fit(values, classes)` and `from_state(state)`, which return a `Target`.
TARGETS = {"multiclass": multiclass, "multilabel": multilabel, "regression": regression}
