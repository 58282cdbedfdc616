"""Put every method's scores on one scale, so that a weight fitted in a fold holds on all rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from scipy.special import logit

from mdrl_scale.backend.arrays import Array, arcsinh, constant_like, namespace, row_sums
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.backend.row_runs import map_rows
from mdrl_scale.store import Bundle
from mdrl_scale.targets.scores import Scores

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels
    from mdrl_scale.methods import Method

_MEASURED_VALUES = 400_000
_FEWEST_ROWS = 20
_MOST_OFFSET = 2  # of a graph-free model's columns, on the common scale
_SOFT_LIMIT = 3  # deviations; scores spike next to a labelled row


@dataclass(frozen=True)
class Scaler(ABC):
    """Maps one method's scores to the columns that the blend sums."""

    method: Method
    shift: np.ndarray

    @classmethod
    @abstractmethod
    def fit(
        cls,
        method: Method,
        scores: Scores,
        labels: Labels,
        ranks: Ranks,
        column_mean: np.ndarray | None = None,
    ) -> Self:
        """A collective: measure the scores of the local rows."""

    @abstractmethod
    def __call__(self, scores: Array) -> Array:
        """Return the scaled scores, on the same device."""

    def means(self) -> np.ndarray:
        """Return each scaled column's mean over unlabelled rows, before extremes are softened."""
        return np.zeros(len(self.shift))

    def state(self) -> Bundle:
        return {**vars(self), "method": self.method.name}


@dataclass(frozen=True)
class ClassScaler(Scaler):
    """scores ↦ (centred scores − shift) / scale, with extremes softened."""

    scale: float
    column_mean: np.ndarray

    @classmethod
    def fit(
        cls,
        method: Method,
        scores: Scores,
        labels: Labels,
        ranks: Ranks,
        column_mean: np.ndarray | None = None,
    ) -> Self:
        """A collective. With `column_mean`, the columns are shifted to have those means.

        As unlabelled rows multiply, a solver's scores flatten and a chance offset between columns
        comes to decide every row. The means that the folds saw on the sample undo that.
        """
        rows = _spread_rows(labels)
        unlabelled = rows[~labels.take(rows).labelled]
        rows = unlabelled if len(unlabelled) >= _FEWEST_ROWS else rows
        sample = _centred(method.normalised(scores.gather(rows, len(labels), ranks)[:]))
        mean = sample.mean(axis=0, dtype=np.float64)
        scale = float(np.sqrt(np.mean(np.square(sample - mean))))
        if not method.needs_graph:
            # A model that tells no rows apart must not have its offsets blown up into a verdict.
            scale = max(scale, float(np.sqrt(np.mean(np.square(mean)))) / _MOST_OFFSET)
        scale = scale or 1.0
        # A column's score stands out more among many columns; this keeps the gap to the next alike.
        scale *= max(1.0, np.sqrt(labels.target.width / 10))
        if method.calibrated:  # so that the blend's usual weight gives the logits back
            scale = labels.target.link.usual_sharpness
        shift = np.zeros_like(mean) if column_mean is None else mean - column_mean * scale
        return cls(method, shift.astype(np.float32), scale, (mean - shift) / scale)

    def __call__(self, scores: Array) -> Array:
        scores, shift = self.method.normalised(scores), constant_like(self.shift, scores)

        def scaled(run: Array) -> Array:
            return _SOFT_LIMIT * arcsinh((_centred(run) - shift) / float(_SOFT_LIMIT * self.scale))

        return map_rows(scaled, scores, len(shift))

    def means(self) -> np.ndarray:
        return self.column_mean


@dataclass(frozen=True)
class ColumnScaler(Scaler):
    """Each column ↦ (column − shift) / scale, with extremes softened if it `softens`."""

    deviation: ClassVar[float] = 1  # of a scaled column

    scale: np.ndarray
    softens: bool

    @classmethod
    def fit(
        cls,
        method: Method,
        scores: Scores,
        labels: Labels,
        ranks: Ranks,
        column_mean: np.ndarray | None = None,
    ) -> Self:
        """A collective. A column is measured on the rows with no label in it, if they are many."""
        rows = _spread_rows(labels)
        measured = ~labels.take(rows).known
        crowded = labels.target.encoding.nearly_all_known  # type: ignore[attr-defined]
        measured |= crowded | (measured.sum(axis=0) < _FEWEST_ROWS)
        sample = ranks.take(scores.values, rows, len(labels)).astype(np.float64)
        mean, scale = sample.mean(axis=0, where=measured), sample.std(axis=0, where=measured)
        scale = np.where(scale > 1e-6 * np.abs(mean), scale, 1)  # less than that is rounding
        if method.calibrated:  # so that the blend's usual weight and offsets give the logits back
            usual = np.full_like(scale, labels.target.link.usual_sharpness)
            return cls(method, logit(labels.target.encoding.shares), usual, True)  # type: ignore[attr-defined]
        return cls(method, mean, scale / cls.deviation, True)

    def __call__(self, scores: Array) -> Array:
        scaled = (scores - constant_like(self.shift, scores)) / constant_like(self.scale, scores)
        return _SOFT_LIMIT * arcsinh(scaled / _SOFT_LIMIT) if self.softens else scaled


class NumberScaler(ColumnScaler):
    """Gives each score and its square. A model's scores keep the units of the labels."""

    deviation = 0.7  # of a solver's scores, beside those of the models

    @classmethod
    def fit(
        cls,
        method: Method,
        scores: Scores,
        labels: Labels,
        ranks: Ranks,
        column_mean: np.ndarray | None = None,
    ) -> Self:
        if not method.needs_graph:
            return cls(method, np.zeros(1), np.ones(1), False)
        return super().fit(method, scores, labels, ranks)

    def __call__(self, scores: Array) -> Array:
        scaled = super().__call__(scores).clip(-1e3, 1e3)  # a linear model of a wild row
        return namespace(scaled).hstack([scaled, scaled * scaled])


def _centred(scores: Array) -> Array:
    """Centre each row's scores, since softmax ignores a constant."""
    return scores - row_sums(scores) / scores.shape[1]


def _spread_rows(labels: Labels) -> np.ndarray:
    """Return enough rows to measure scores on, spread evenly over all."""
    wanted = max(_MEASURED_VALUES // labels.target.width, 5000)
    return np.linspace(0, len(labels) - 1, min(len(labels), wanted)).astype(np.int64)
