"""A number a row. A prediction is a mean and a deviation, both on the encoding's scale."""

import numpy as np

from mdrl_scale.store import Bundle
from mdrl_scale.targets.columnwise import LabelShares
from mdrl_scale.targets.regression.decision import ExpectedValue
from mdrl_scale.targets.regression.encoding import NumberDisplay, Numbers
from mdrl_scale.targets.regression.link import LinearLink
from mdrl_scale.targets.regression.measures import RSquared
from mdrl_scale.targets.target import Target


def fit(values: np.ndarray, classes: np.ndarray) -> Target:
    return _composed(ExpectedValue.fit(Numbers.fit(values), values))


def from_state(state: Bundle) -> Target:
    return _composed(ExpectedValue.from_state(state, encoding=Numbers.from_state(state)))


def _composed(decision: ExpectedValue) -> Target:
    return Target(
        name="regression",
        encoding=decision.encoding,
        link=LinearLink(decision.encoding.scale),
        shares=LabelShares(),
        decision=decision,
        measures=RSquared(),
        display=NumberDisplay(decision.encoding),
        steps=frozenset(["wild_values", "more_folds"]),
    )
