"""Put every method's scores on one scale, so that a weight fitted in a fold holds on all rows."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.select.scores import Scores

_MEASURED_VALUES = 400_000
_FEWEST_ROWS = 20
_SOFT_LIMIT = 3  # deviations; scores spike next to a labelled row


@dataclass(frozen=True)
class Reading:
    """scores ↦ (scores − their row's mean − shift) / scale, with extremes softened."""

    method: str
    shift: np.ndarray
    scale: float
    lean: np.ndarray  # the mean of each column before softening, over unlabelled rows

    @classmethod
    def measure(
        cls,
        method: str,
        scores: Scores,
        y: np.ndarray,
        ranks: Ranks,
        lean: np.ndarray | None = None,
    ) -> "Reading":
        """A collective. With `lean`, the columns are shifted to have those means.

        As unlabelled rows multiply, a solver's scores flatten and a chance offset between columns
        comes to decide every row. The lean that the folds saw on the sample undoes that.
        """
        rows = measured_rows(y, scores.classes)
        sample = _centred(method, scores.moved(lambda a: ranks.take(a, rows, len(y)))[:])
        mean = sample.mean(axis=0, dtype=np.float64)
        scale = float(np.sqrt(np.mean(np.square(sample - mean)))) or 1.0
        # A class's score stands out more among many classes; this keeps the gap to the next alike.
        scale *= max(1.0, np.sqrt(scores.classes / 10))
        shift = np.zeros_like(mean) if lean is None else mean - lean * scale
        return cls(method, shift.astype(np.float32), scale, (mean - shift) / scale)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        scaled = (_centred(self.method, scores) - self.shift) / np.float32(_SOFT_LIMIT * self.scale)
        return _SOFT_LIMIT * np.arcsinh(scaled)


@dataclass(frozen=True)
class Evidence:
    """One candidate's say on each of this rank's rows."""

    scores: Scores
    reading: Reading

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.reading(self.scores[rows])


def measured_rows(y: np.ndarray, classes: int) -> np.ndarray:
    """Rows spread evenly over the unlabelled ones, or over all if nearly all are labelled."""
    wanted = max(_MEASURED_VALUES // classes, 5000)
    rows = np.unique(np.linspace(0, len(y) - 1, min(len(y), wanted)).astype(np.int64))
    unlabelled = rows[y[rows] < 0]
    return unlabelled if len(unlabelled) >= _FEWEST_ROWS else rows


def _centred(method: str, scores: np.ndarray) -> np.ndarray:
    if method == "spreading":  # its rows sum to anything, mostly by distance from a label
        scores = scores / np.maximum(np.abs(scores).sum(axis=1, keepdims=True), 1e-30)
    return scores - scores.mean(axis=1, keepdims=True)
