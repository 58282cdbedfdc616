"""What is known of each row beside its label, and which rows that lets be accepted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdrl_scale.model.finalise import GIVEN, PREDICTED
from mdrl_scale.targets import Scores
from mdrl_scale.trust.acceptance import NEVER, Threshold
from mdrl_scale.trust.coverage import Coverage


@dataclass(frozen=True)
class Found:
    """What is known of some rows before any is accepted."""

    predictions: Scores
    sources: np.ndarray  # GIVEN, PREDICTED or UNREACHED
    novelty: np.ndarray
    covered: np.ndarray  # by the labels
    too_long: np.ndarray  # only the start of its text was read

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Found":
        """Return the rows that `move` picks from each array."""
        arrays = map(move, (self.sources, self.novelty, self.covered, self.too_long))
        return Found(self.predictions.moved(move), *arrays)

    def standing(self, confidence: np.ndarray, cut: float, coverage: Coverage) -> np.ndarray:
        """Return the confidence of each prediction that may be accepted, and else `NEVER`."""
        known = (self.sources == PREDICTED) & ~(self.novelty > cut) & ~self.too_long
        return np.where(known & (self.covered | coverage.audited), confidence, NEVER)


@dataclass(frozen=True)
class Flags:
    """The columns beside the label, for some rows."""

    accept: np.ndarray
    unknown: np.ndarray
    novelty: np.ndarray
    covered: np.ndarray

    @classmethod
    def of(cls, found: Found, standing: np.ndarray, cut: float, threshold: Threshold) -> "Flags":
        given = found.sources == GIVEN
        unknown = (found.novelty > cut) & ~given
        return cls(
            threshold.passes(standing) | given, unknown, found.novelty, found.covered | given
        )

    def columns(self, bounds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return these and the `bounds` of an interval, in the order of the output's columns."""
        first = {"accept": self.accept, "unknown": self.unknown, "novelty": self.novelty}
        return first | bounds | {"covered": self.covered}
