"""The space in which rows are clustered: raw with no labels, and otherwise learned.

A network trained on some classes folds the others into them. So by default it has a small share of
the space, beside the features with their spread within classes evened out. What varies within the
labelled classes is likely to be noise in the other classes too. A few labelled rows would mostly
show their own quirks, so each stands for the mean of its neighbours.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import Array, namespace, squared_lengths
from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.data.rows import Rows, draw_rows
from mdrl_scale.embed import Embedding
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.linear import Linear
from mdrl_scale.graph import search
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle

_NETWORK_VARIANCE = 0.06  # beside 1 for the whitened features
_PRIOR_ROWS_A_COLUMN = 4  # the weight of the identity in the shrunk covariance
_MOST_LABELS = 5000
_NEIGHBOURS, _AMONG_ROWS = 15, 15_000
_MEASURED_ROWS, _LENGTH_ERROR = 200, 0.01


@dataclass
class Whitened:
    """The map x ↦ (factor · network(x), whitening(x)). With `unit`, the latter has length 1."""

    network: Embedding
    factor: float
    whitening: Linear
    unit: bool
    history: list[dict[str, float]] = field(default_factory=list)
    collapsed: bool = False

    @property
    def width(self) -> int:
        return self.network.width + self.whitening.width

    def transform(self, block: Array, device: str = "cpu") -> Array:
        learned = self.factor * self.network.transform(block, device)
        return namespace(block).hstack([learned, self.whiten(block)])

    def whiten(self, block: Array) -> Array:
        points = self.whitening.transform(block)
        return points / squared_lengths(points).clip(1e-24)[:, None] ** 0.5 if self.unit else points

    def state(self) -> Bundle:
        own = {"network": self.network.state(), "factor": self.factor, "unit": self.unit}
        return {**own, **self.whitening.state()}


def learn_space(stages: Stages, uses_labels: bool) -> tuple[SpaceChoice, dict[int, Embedding]]:
    """A collective: return the space, and its network by round as `Stages.adopt` takes it."""
    embed, features, job = stages.config.embed, stages.features, stages.job
    raw, groups = features.raw_space(embed), stages.labels.strata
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
    whitening = Linear(job.ranks.agreed(within_class_whitening(means, groups[rows])))
    joined = Whitened(network, 0.0, whitening, on_a_sphere(features.rows, job.seed))
    sample = features.scalings.scaled_sample(raw)
    whitened, learned = _variance(joined.whiten(sample)), _variance(network.transform(sample))
    factor = job.ranks.agreed(math.sqrt(_NETWORK_VARIANCE * whitened / learned) if learned else 0.0)
    return space, {1: replace(joined, factor=factor, history=network.history)}


def on_a_sphere(features: Rows, seed: int) -> bool:
    """Tell whether the rows have unit length, as most embeddings do."""
    sample = features[draw_rows(features.shape[0], _MEASURED_ROWS, seed)]
    if sp.issparse(sample):
        return False
    low, high = np.quantile(np.linalg.norm(sample.astype(np.float64), axis=1), [0.1, 0.9])
    return bool(abs(low - 1) < _LENGTH_ERROR and abs(high - 1) < _LENGTH_ERROR)


def neighbourhood_means(scaled: Rows, rows: np.ndarray, seed: int) -> np.ndarray:
    """Return, for each of `rows`, the mean of the rows nearest to it in a sample."""
    sample = scaled[np.union1d(rows, draw_rows(scaled.shape[0], _AMONG_ROWS, seed))]
    nearest = search(scaled[rows], sample, min(_NEIGHBOURS, math.isqrt(len(sample))))[1]
    return sum(sample[column] for column in nearest.T) / nearest.shape[1]


def within_class_whitening(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return S^(−1/2), where S is the covariance within classes, shrunk towards the identity."""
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
