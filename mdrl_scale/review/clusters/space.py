"""The space in which rows are clustered: raw with no labels, and otherwise learned.

A network trained on some classes folds the others into them. So by default it has a small share of
the space, beside the features with their spread within classes evened out. What varies within the
labelled classes is likely to be noise in the other classes too. A few labelled rows would mostly
show their own quirks, so each stands for the mean of its neighbours.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from mdrl_scale.backend.arrays import Array, namespace
from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.data.rows import Rows, draw_rows
from mdrl_scale.embed import Embedding
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.linear import Linear
from mdrl_scale.graph import search
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle

_NETWORK_VARIANCE = 0.06  # beside 1 for the whitened features
_PRIOR_ROWS_A_COLUMN = 4  # the weight of a round spread, against the labelled rows'
_MOST_LABELS = 5000
_NEIGHBOURS, _AMONG_ROWS = 15, 15_000


@dataclass
class Whitened:
    """x ↦ (factor · network(x), whitening(x))."""

    network: Embedding
    factor: float
    whitening: Linear
    history: list[dict[str, float]] = field(default_factory=list)
    collapsed: bool = False

    @property
    def width(self) -> int:
        return self.network.width + self.whitening.width

    def transform(self, block: Array, device: str = "cpu") -> Array:
        learned = self.factor * self.network.transform(block, device)
        return namespace(block).hstack([learned, self.whitening.transform(block)])

    def state(self) -> Bundle:
        return {"network": self.network.state(), "factor": self.factor, **self.whitening.state()}


def learn_space(stages: Stages, uses_labels: bool) -> tuple[SpaceChoice, dict[int, Embedding]]:
    """A collective: the space, and its map by round, for `Stages.adopt`."""
    embed, features, job = stages.config.embed, stages.features, stages.job
    raw, groups = features.raw_space(embed), stages.target.groups
    if not uses_labels or embed.name == "identity" or not (groups >= 0).any():
        return raw, {}
    counts = np.bincount(groups[groups >= 0])
    if embed.name == "auto" and (np.count_nonzero(counts) < 2 or counts.max() < 2):
        job.warn(
            "The labels are too few to learn a space from, so the raw features are clustered.",
            "Label two rows or more in each of two classes.",
        )
        return raw, {}

    space = replace(raw, kind="joined" if embed.join else "learned", round=1)
    network = stages.train(space)
    assert network is not None
    if embed.join is not None or embed.name not in ("auto", "mdrl"):
        return space, {1: network}
    rows = RowsByClass(groups).at_most(_MOST_LABELS, np.random.default_rng(job.seed))
    means = neighbourhood_means(features.scaled(raw), rows, job.seed)
    matrix = within_class_whitening(means, groups[rows])
    sample = features.scalings.scaled_sample(raw)
    whitened, learned = (_variance(one) for one in (sample @ matrix, network.transform(sample)))
    factor = math.sqrt(_NETWORK_VARIANCE * whitened / learned) if learned else 0.0
    factor, matrix = job.ranks.agreed((factor, matrix))
    return space, {1: Whitened(network, factor, Linear(matrix), network.history)}


def neighbourhood_means(scaled: Rows, rows: np.ndarray, seed: int) -> np.ndarray:
    """For each of `rows`, the mean of the rows nearest to it in a sample."""
    sample = scaled[np.union1d(rows, draw_rows(scaled.shape[0], _AMONG_ROWS, seed))]
    nearest = search(scaled[rows], sample, min(_NEIGHBOURS, math.isqrt(len(sample))))[1]
    return sum(sample[column] for column in nearest.T) / nearest.shape[1]


def within_class_whitening(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """S^(−1/2), for the covariance S within classes, shrunk towards a round one."""
    _, codes, counts = np.unique(groups, return_inverse=True, return_counts=True)
    width = points.shape[1]
    sums = np.zeros((len(counts), width))
    np.add.at(sums, codes, points)
    residuals = points - (sums / counts[:, None])[codes]
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    freedom, prior = len(points) - len(counts), _PRIOR_ROWS_A_COLUMN * width
    shrunk = (freedom * variances / (variances.mean() or 1) + prior) / (freedom + prior)
    return (axes / np.sqrt(shrunk) @ axes.T).astype(np.float32)


def _variance(points: np.ndarray) -> float:
    return float(points.var(axis=0, dtype=np.float64).sum())
