"""Any number of labels a row, called tags.

A value is a line of 1, 0, and -1 for unknown. A prediction is each tag's probability.
"""

import numpy as np

from mdrl_scale.store import Bundle
from mdrl_scale.targets.columnwise import LabelShares
from mdrl_scale.targets.multilabel.decision import Thresholds
from mdrl_scale.targets.multilabel.encoding import TagDisplay, Tags
from mdrl_scale.targets.multilabel.link import SigmoidLink
from mdrl_scale.targets.multilabel.measures import MicroF1
from mdrl_scale.targets.target import Target


def fit(values: np.ndarray, classes: np.ndarray) -> Target:
    return _composed(Thresholds(Tags.fit(values, classes)))


def from_state(state: Bundle) -> Target:
    return _composed(Thresholds.from_state(state, encoding=Tags.from_state(state)))


def _composed(decision: Thresholds) -> Target:
    return Target(
        name="multilabel",
        encoding=decision.encoding,
        link=SigmoidLink(decision.encoding.shares),
        shares=LabelShares(),
        decision=decision,
        measures=MicroF1(),
        display=TagDisplay(decision.encoding),
        steps=frozenset(),
    )
