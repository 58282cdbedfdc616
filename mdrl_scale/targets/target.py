"""All that depends on the kind of label, as one value."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mdrl_scale.backend.arrays import Array
from mdrl_scale.store import Bundle
from mdrl_scale.targets.parts import Decision, Display, Encoding, Link, Measures, Shares
from mdrl_scale.targets.scores import Scores

# The steps of a job that serve only some kinds of label
Step = Literal[
    "wild_values",  # keep values that are far from all others from teaching
    "more_folds",  # hold out fewer labels at a time, where they are few
    "network_probe",  # skip the folds' networks if a brief training shows no promise
    "baseline",  # run logistic regression on the same folds
    "class_names",  # let the text that is most like a class's name teach it
    "tuning_rounds",  # tune a backbone on confident rows too, without being asked
    "unknown_classes",  # test whether some classes have no label
    "class_shares",  # report the classes' shares, and correct them by an audit
    "embedding_check",  # report how well distances agree with the classes
    "compare_passes",  # count the labels that changed since the last pass of review
]


@dataclass(frozen=True, eq=False)
class Target:
    """A kind of label, fitted to a job's labels. `parts.py` says what each part does."""

    name: str
    encoding: Encoding
    link: Link
    shares: Shares
    decision: Decision
    measures: Measures
    display: Display
    steps: frozenset[Step]

    @property
    def width(self) -> int:
        """The number of columns of a prediction."""
        return self.encoding.width

    @property
    def classes(self) -> np.ndarray:
        """The names of the classes or tags, sorted. A regression has none."""
        return self.encoding.classes

    @property
    def keeps_all_columns(self) -> bool:
        """Whether every score of a row is kept. Of many rival classes, only the best are."""
        return not self.encoding.one_hot

    def with_decision(self, decision: Decision) -> "Target":
        return replace(self, decision=decision)

    def collect(self, pieces: Iterable[Array], width: int | None = None) -> Scores:
        """Join dense blocks of predictions, or of a method's `width` scores, top to bottom."""
        return Scores.from_rows(pieces, width or self.width, whole=self.keeps_all_columns)

    def state(self) -> Bundle:
        return {"name": self.name, **self.encoding.state(), **self.decision.state()}
