"""Self-training: predict, add the surest predictions as pseudo-labels, and train again."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from mdrl_scale.backend.ranks import Ranks

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels
    from mdrl_scale.targets import Scores

CONFIDENT_SHARE = 0.7


class Learner(ABC):
    """One model, or several that train side by side as the folds do. Each list has one entry each.

    Rounds count from 1. `train` and `predict` are collectives.
    """

    @abstractmethod
    def given(self) -> list[Labels]:
        """Return the labels that each model starts from."""

    @abstractmethod
    def train(self, round: int, labels: list[Labels]) -> None:
        """Teach each model its labels, going on from the round before."""

    @abstractmethod
    def predict(self, round: int) -> list[Scores]:
        """Return each model's predictions for its local rows, after that round."""

    def confident_share(self, round: int) -> float:
        """Return the share of that round's predictions that become pseudo-labels."""
        return CONFIDENT_SHARE

    def worth_another_round(self) -> bool:
        return True


def self_train(learner: Learner, most_rounds: int, ranks: Ranks) -> None:
    """A collective: train in rounds. `ranks` are those among which one model's rows are shared.

    Each round picks its pseudo-labels afresh, so that an early mistake can be undone.
    """
    learner.train(1, learner.given())
    for round in range(1, most_rounds):
        if not learner.worth_another_round():
            break
        share = learner.confident_share(round)
        labels = [
            given.with_confident(predictions, ranks, share)
            for given, predictions in zip(learner.given(), learner.predict(round), strict=True)
        ]
        learner.train(round + 1, labels)
