"""Put every method's scores on one scale, so that a weight fitted in a fold holds on all rows."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from mdrl_scale.backend.arrays import Array, arcsinh, constant_like, is_tensor, placed_like, to_host
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.backend.row_runs import map_rows
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.methods import Method, get_method
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle
from mdrl_scale.targets import TARGETS, Scores, Target
from mdrl_scale.targets.columnwise import Columnwise

_MEASURED_VALUES = 400_000
_FEWEST_ROWS = 20
_MOST_OFFSET = 2  # of a graph-free model's columns, on the common scale
_SOFT_LIMIT = 3  # deviations; scores spike next to a labelled row
_SOLVER_DEVIATION = 0.7  # of a solver's scores, beside models that keep the units of the labels


@dataclass(frozen=True)
class ScoreScaler:
    """scores ↦ (centred scores − shift) / scale, with extremes softened."""

    method: str
    target: str
    shift: np.ndarray
    scale: float
    column_mean: np.ndarray  # before softening, over unlabelled rows

    @classmethod
    def fit(
        cls,
        method: str,
        scores: Scores,
        target: Target,
        ranks: Ranks,
        column_mean: np.ndarray | None = None,
    ) -> "ScoreScaler":
        """A collective. With `column_mean`, the columns are shifted to have those means.

        As unlabelled rows multiply, a solver's scores flatten and a chance offset between columns
        comes to decide every row. The means that the folds saw on the sample undo that.
        """
        rows = _measured_rows(target)
        sample = scores.moved(lambda array: ranks.take(array, rows, len(target)))[:]
        sample = target.centre(_normalised(sample, method))
        mean = sample.mean(axis=0, dtype=np.float64)
        scale = float(np.sqrt(np.mean(np.square(sample - mean))))
        if not get_method(method).needs_graph:
            # A model that tells no rows apart must not have its offsets blown up into a verdict.
            scale = max(scale, float(np.sqrt(np.mean(np.square(mean)))) / _MOST_OFFSET)
        scale = scale or 1.0
        # A column's score stands out more among many columns; this keeps the gap to the next alike.
        scale *= max(1.0, np.sqrt(target.width / 10))
        shift = np.zeros_like(mean) if column_mean is None else mean - column_mean * scale
        return cls(method, target.name, shift.astype(np.float32), scale, (mean - shift) / scale)

    def __call__(self, scores: Array) -> Array:
        """The result is where `scores` is."""
        scores, shift = _normalised(scores, self.method), constant_like(self.shift, scores)

        def scaled(run: Array) -> Array:
            shifted = TARGETS[self.target].centre(run) - shift
            return _SOFT_LIMIT * arcsinh(shifted / float(_SOFT_LIMIT * self.scale))

        return map_rows(scaled, scores, len(shift))


@dataclass(frozen=True)
class ColumnScaler:
    """For several labels and for numbers: each column ↦ (column − shift) / scale."""

    method: str
    target: str
    shift: np.ndarray
    scale: np.ndarray
    softens: bool

    @classmethod
    def fit(cls, method: str, scores: Scores, target: Columnwise, ranks: Ranks) -> "ColumnScaler":
        """A collective. A column is measured on the rows with no label in it, if they are many."""
        width = target.score_width
        if target.trusts_models and not get_method(method).needs_graph:
            return cls(method, target.name, np.zeros(width), np.ones(width), False)
        rows = _spread_rows(target)
        measured = ~target.take(rows).known
        measured |= target.nearly_all_known | (measured.sum(axis=0) < _FEWEST_ROWS)
        sample = ranks.take(scores.values, rows, len(target)).astype(np.float64)
        mean, scale = sample.mean(axis=0, where=measured), sample.std(axis=0, where=measured)
        scale = np.where(scale > 1e-6 * np.abs(mean), scale, 1)  # less than that is rounding
        scale /= _SOLVER_DEVIATION if target.trusts_models else 1
        return cls(method, target.name, mean, scale, True)

    @property
    def column_mean(self) -> np.ndarray:
        return np.zeros(len(self.shift))

    def __call__(self, scores: Array) -> Array:
        """The result is where `scores` is."""
        scaled = (scores - constant_like(self.shift, scores)) / constant_like(self.scale, scores)
        scaled = _SOFT_LIMIT * arcsinh(scaled / _SOFT_LIMIT) if self.softens else scaled
        return cast(type[Columnwise], TARGETS[self.target]).for_blend(scaled)


Scaler = ScoreScaler | ColumnScaler


def fit_scaler(
    method: str, scores: Scores, target: Target, ranks: Ranks, column_mean: np.ndarray | None = None
) -> Scaler:
    if isinstance(target, Columnwise):
        return ColumnScaler.fit(method, scores, target, ranks)
    return ScoreScaler.fit(method, scores, target, ranks, column_mean)


def load_scaler(state: Bundle) -> Scaler:
    return (ScoreScaler if TARGETS[state["target"]].has_classes else ColumnScaler)(**state)


@dataclass(frozen=True)
class NormalisedScores:
    """One candidate's scores for this rank's rows, scaled as they are read."""

    scores: Scores
    scaler: Scaler
    device: str = "cpu"

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return to_host(self.on_device(rows))

    def on_device(self, rows: slice | np.ndarray) -> Array:
        return self.scaler(self.scores.on_device(rows, self.device))


def normalise(
    stages: Stages, candidate: Candidate, column_mean: np.ndarray | None = None
) -> NormalisedScores:
    """A collective: run the candidate, and fit the scaler of its scores."""
    name, scores = candidate.method.name, stages.run(candidate).scores
    scaler = fit_scaler(name, scores, stages.target, stages.job.ranks, column_mean)
    return NormalisedScores(scores, scaler, stages.job.device)


def _spread_rows(target: Target) -> np.ndarray:
    wanted = max(_MEASURED_VALUES // target.width, 5000)
    return np.linspace(0, len(target) - 1, min(len(target), wanted)).astype(np.int64)


def _measured_rows(target: Target) -> np.ndarray:
    """Rows spread evenly over the unlabelled ones, or over all if nearly all are labelled."""
    rows = _spread_rows(target)
    unlabelled = rows[~target.take(rows).labelled]
    return unlabelled if len(unlabelled) >= _FEWEST_ROWS else rows


def _normalised(scores: Array, name: str) -> Array:
    method = get_method(name)
    # A method that knows no tensors normalises on the host, if it does so at all.
    if is_tensor(scores) and not method.runs_on_gpu and type(method).normalise != Method.normalise:
        return placed_like(method.normalise(to_host(scores)), scores)
    return method.normalise(scores)
