"""Train a small network to give an estimator's scores, so that a model can do without it.

The network reads each column as a few ramps between its quantiles (the piecewise-linear encoding of
Gorishniy, Rubachev and Babenko 2022), with which it can follow the steps of trees.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mdrl_scale.config import TrainerSettings
from mdrl_scale.data.rows import blocks, draw_among, draw_rows
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

if TYPE_CHECKING:
    from torch import Tensor

    from mdrl_scale.embed.network import Network

_ROWS, _MOST_VALUES = 20_000, 16_000_000  # that the network learns from
_RAMPS, _MOST_RAMPS_A_COLUMN = 512, 64
_HELD_OUT, _FEWEST_HELD_OUT = 0.1, 20
_MOST_MIXED = 0.6  # share of a made-up row's cells that come from its second parent
_FEW_VALUES = 10  # a column with no more is taken for codes, which have nothing between them


def lesson_rows(columns: int) -> int:
    """Return how many rows an imitation learns from."""
    return min(_ROWS, _MOST_VALUES // columns)


@dataclass(frozen=True)
class Ramps:
    """Each output rises from 0 to 1 across one interval of one column, and is then scaled."""

    columns: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    centre: np.ndarray
    factor: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, scores: np.ndarray, seed: int) -> Ramps:
        """Give more ramps to the columns that the scores depend on more."""
        counts = np.clip(_RAMPS * _importances(points, scores, seed), 1, _MOST_RAMPS_A_COLUMN)
        knots = [
            np.unique(np.quantile(cells, np.linspace(0, 1, int(count) + 1), method="nearest"))
            for cells, count in zip(points.T, counts, strict=True)
        ]
        knots = [one if len(one) > 1 else np.arange(2, dtype=np.float32) for one in knots]
        columns = np.repeat(np.arange(len(knots)), [len(one) - 1 for one in knots])
        starts = np.concatenate([one[:-1] for one in knots])
        lengths = np.concatenate([np.diff(one) for one in knots])
        plain = cls(columns, starts, lengths, np.zeros_like(starts), np.ones_like(starts))
        heights = plain(points)
        # A ramp that spans a whole column varies little, and a constant one must stay silent.
        spread = heights.std(axis=0, dtype=np.float64)
        factor = np.where(spread > 0, 0.5 / spread.clip(1 / 32, 1 / 4), 0).astype(np.float32)
        return replace(plain, centre=heights.mean(axis=0), factor=factor)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        heights = (points[:, self.columns] - self.starts).clip(0, self.lengths) / self.lengths
        return (heights - self.centre) * self.factor


@dataclass(frozen=True)
class Imitation:
    ramps: Ramps
    network: Network
    mean: np.ndarray  # of each column of the teacher's scores
    deviation: np.ndarray

    def scores(self, points: np.ndarray) -> np.ndarray:
        spans = blocks(slice(0, max(len(points), 1)), 4 * len(self.ramps.columns))
        outputs = np.vstack([self.network.transform(self.ramps(points[span])) for span in spans])
        return self.mean + self.deviation * outputs

    def state(self) -> Bundle:
        return {**vars(self), "ramps": dict(vars(self.ramps)), "network": self.network.state()}

    @classmethod
    def from_state(cls, state: Bundle) -> Imitation:
        from mdrl_scale.embed.network import Network

        network = Network.from_state(state["network"])
        return cls(Ramps(**state["ramps"]), network, state["mean"], state["deviation"])


def imitate(
    teacher: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    scores: np.ndarray,
    labelled: np.ndarray,
    trainer: TrainerSettings,
    job: Job,
) -> tuple[Imitation, float | None]:
    """Return an imitation of the teacher that gave `points` these `scores`, and its R² on new rows.

    Too few rows are filled up with made-up ones. R² is None if no rows can be spared to measure it.
    """
    from mdrl_scale.embed.distil import distil

    # The teacher may know the labelled rows by heart, so they are not like new rows.
    held = draw_among(np.flatnonzero(~labelled), int(_HELD_OUT * len(points)), job.seed)
    held = held if len(held) >= _FEWEST_HELD_OUT else held[:0]
    inputs, wanted = np.delete(points, held, axis=0), np.delete(scores, held, axis=0)
    if (lacking := lesson_rows(points.shape[1]) - len(points)) > 0:
        made_up = mixed_rows(inputs, lacking, job.seed)
        inputs, wanted = np.vstack([inputs, made_up]), np.vstack([wanted, teacher(made_up)])

    mean, deviation = wanted.mean(axis=0, dtype=np.float64), wanted.std(axis=0, dtype=np.float64)
    wanted = ((wanted - mean) / np.where(deviation > 0, deviation, 1)).astype(np.float32)
    ramps = Ramps.fit(inputs, wanted, job.seed)
    # It has no scratch folder, where the students of several sets of tags would share a checkpoint.
    alone = replace(job.alone(), watcher=job.watcher, stop=job.stop)
    network = distil(ramps(inputs), wanted, np.ones(len(inputs)), _squared_error, trainer, alone)
    imitation = Imitation(ramps, network, mean.astype(np.float32), deviation.astype(np.float32))

    variance = scores[held].var(axis=0, dtype=np.float64).mean() if len(held) else 0
    if not variance:
        return imitation, None
    error = np.square(imitation.scores(points[held]) - scores[held], dtype=np.float64).mean()
    return imitation, float(1 - error / variance)


def mixed_rows(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Make up rows, each by moving some cells of one real row towards those of another.

    A code is replaced whole. A quantity goes part of the way, or a little beyond.
    """
    random = np.random.default_rng(seed)
    first, second = points[random.integers(len(points), size=(2, count))]
    moved = random.random(first.shape, np.float32) < _MOST_MIXED * random.random((count, 1))
    is_code = [len(np.unique(cells)) <= _FEW_VALUES for cells in points.T]
    between = first + 1.25 * random.random(first.shape, np.float32) * (second - first)
    # The estimator may refuse what no row has, such as a count below 0.
    between = between.clip(points.min(axis=0), points.max(axis=0))
    return np.where(moved, np.where(is_code, second, between), first)


def _squared_error(outputs: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
    return (weights * (outputs - wanted).square()).sum()


def _importances(points: np.ndarray, scores: np.ndarray, seed: int) -> np.ndarray:
    """Return each column's share in explaining the scores, by a few boosted trees."""
    from sklearn.tree import ExtraTreeRegressor

    trees, columns = 10, points.shape[1]
    rows = draw_rows(len(points), 8000, seed)
    # Random sums of many columns of scores depend on the same features, and cost less.
    mixing = np.random.default_rng(seed).normal(size=(scores.shape[1], min(scores.shape[1], 8)))
    points, residuals, shares = points[rows], scores[rows] @ mixing, np.zeros(columns)
    for number in range(trees):
        tree = ExtraTreeRegressor(
            max_leaf_nodes=128, max_features=min(columns, 64), random_state=number
        ).fit(points, residuals)
        residuals -= 0.4 * tree.predict(points).reshape(residuals.shape)
        shares += tree.feature_importances_ / trees
    return shares
