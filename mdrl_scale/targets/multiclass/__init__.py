"""One class a row. A value is a class number, and a prediction is a probability for each class."""

import numpy as np

from mdrl_scale.store import Bundle
from mdrl_scale.targets.multiclass.decision import CheapestClass
from mdrl_scale.targets.multiclass.encoding import ClassDisplay, Classes
from mdrl_scale.targets.multiclass.link import SoftmaxLink
from mdrl_scale.targets.multiclass.measures import Accuracy
from mdrl_scale.targets.multiclass.shares import ClassShares
from mdrl_scale.targets.target import Step, Target

_STEPS: list[Step] = [
    "network_probe",
    "baseline",
    "class_names",
    "tuning_rounds",
    "unknown_classes",
    "class_shares",
    "embedding_check",
    "compare_passes",
]


def fit(values: np.ndarray, classes: np.ndarray) -> Target:
    return _composed(CheapestClass(Classes(classes)))


def from_state(state: Bundle) -> Target:
    return _composed(CheapestClass.from_state(state, encoding=Classes.from_state(state)))


def _composed(decision: CheapestClass) -> Target:
    return Target(
        name="multiclass",
        encoding=decision.encoding,
        link=SoftmaxLink(decision.encoding.width),
        shares=ClassShares(),
        decision=decision,
        measures=Accuracy(),
        display=ClassDisplay(decision.encoding),
        steps=frozenset(_STEPS),
    )
