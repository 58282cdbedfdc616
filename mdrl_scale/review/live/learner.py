"""Pick the next question, and revise the suggestions, as answers come in."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdrl_scale.model import Model
from mdrl_scale.review.questions import Question


@dataclass(frozen=True)
class Progress:
    """Where the result stands after the answers so far."""

    estimate: float | None  # of the target's main measure
    interval: tuple[float, float] | None
    accepted: float | None  # the share of the rows
    worth_it: bool | None  # whether more answers are; None while it is too early to say


class Learner:
    """A light model of a run's pool of rows. One thread at a time may use it."""

    rows: np.ndarray  # all that a question may ask about, or show as an example

    @classmethod
    def open(cls, folder: Path, model: Model) -> "Learner":
        """Read the pool of a run folder, or raise `InputError`."""
        raise NotImplementedError

    def learn(self, answers: Mapping[int, str | None]) -> None:
        """Take all the live answers that stand, oldest first, each under its row.

        An answer is its cell in a file of answers, and None is a skip. A row that is no longer
        listed was undone. Rows that the run already learnt from, or does not hold, are ignored.
        """
        raise NotImplementedError

    def check(self, label: str) -> None:
        """Raise `InputError` if the next run could not read `label` as an answer."""
        raise NotImplementedError

    def next_question(self, taken: Collection[int], audit: bool = False) -> Question | None:
        """Return the best question on a row that is not `taken`. `audit` asks for an audit row."""
        raise NotImplementedError

    def progress(self) -> Progress:
        raise NotImplementedError
