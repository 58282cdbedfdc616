"""A Gaussian for each class, all of one covariance, fitted by EM to unlabelled rows as well.

With many classes and few labels each, the labels place a class's mean only roughly. The unlabelled
rows around it place it well (Nigam et al. 2000).
"""

from typing import ClassVar

import numpy as np

from mdrl_scale.backend.arrays import softmax
from mdrl_scale.backend.row_runs import blas_threads_for
from mdrl_scale.data.rows import blocks
from mdrl_scale.methods.classifier import TrainingSet
from mdrl_scale.methods.logistic import Logistic
from mdrl_scale.store import Bundle

_STEPS = 6
_UNLABELLED_WEIGHT = 4  # of all unlabelled rows, at most, if the labelled ones weigh 1
_LEAST_SHRINKAGE = 0.01
_LEAST_SHARE = 1e-20
_PULLS, _PULLED_VALUES = 10, 1_000_000


class Mixture(Logistic):
    """Its strength is the shrinkage of the covariance, which by default is Ledoit and Wolf's."""

    name = "mixture"
    targets = ("multiclass",)
    background_rows = 100_000
    most_columns = 1024
    shrinkage: ClassVar[float | None] = None
    temperature: ClassVar[float] = 1  # of the E step
    pull: ClassVar[float] = 0  # of the classes' totals towards their shares of the labels

    def fit(self, training: TrainingSet) -> Bundle:
        assert training.background is not None
        centre = training.background.mean(axis=0, dtype=np.float64).astype(np.float32)
        points, others, y = training.points - centre, training.background - centre, training.y
        counts = np.bincount(y)
        sums = np.zeros((len(counts), points.shape[1]))
        np.add.at(sums, y, points)
        residuals = points - (sums / counts[:, None])[y]
        shrinkage = training.strength or self.shrinkage or _shrinkage(residuals)
        weight = min(1.0, _UNLABELLED_WEIGHT * len(y) / len(others))

        with blas_threads_for(others.size * len(counts)):
            scatter = _scatter(points)
            weights, offsets = _discriminant(counts, sums, scatter, shrinkage)
            scatter += weight * _scatter(others)
            for _ in range(_STEPS):
                weights, offsets = self._softened(others, weights, offsets, counts)
                masses, totals = _expected(others, weights, offsets)
                masses, totals = counts + weight * masses, sums + weight * totals
                weights, offsets = _discriminant(masses, totals, scatter, shrinkage)
            # Other members keep the labels' class shares, and the blend shifts them all together.
            offsets += np.log(counts / masses).astype(np.float32)
            weights, offsets = self._softened(others, weights, offsets, counts)
        return {"weights": weights, "offsets": offsets - centre @ weights}

    def _softened(
        self, points: np.ndarray, weights: np.ndarray, offsets: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Apply the temperature, and move the offsets by Sinkhorn's iteration to apply the pull."""
        weights, offsets = weights / self.temperature, offsets / self.temperature
        if not self.pull:
            return weights, offsets
        some = points[:: 1 + len(points) * len(counts) // _PULLED_VALUES]
        shares = softmax(some @ weights + offsets).clip(_LEAST_SHARE, None).astype(np.float64)
        wanted = shares.sum(axis=0) ** (1 - self.pull) * counts**self.pull
        factors = np.ones(len(counts))
        for _ in range(_PULLS):
            factors = wanted / (1 / (shares @ factors) @ shares)
            factors /= factors.max()
        return weights, offsets + np.log(factors).astype(np.float32)


class SoftMixture(Mixture):
    """A mixture for embeddings, softened so that no class swallows its neighbours."""

    name = "soft_mixture"
    shrinkage, temperature, pull = 0.2, 3, 0.7


def _shrinkage(residuals: np.ndarray) -> float:
    from sklearn.covariance import ledoit_wolf_shrinkage

    if not residuals.any():  # one label a class
        return 1.0
    return max(float(ledoit_wolf_shrinkage(residuals, assume_centered=True)), _LEAST_SHRINKAGE)


def _scatter(points: np.ndarray) -> np.ndarray:
    runs = (points[span].astype(np.float64) for span in blocks(slice(0, len(points)), 1024))
    return np.sum([run.T @ run for run in runs], axis=0)


def _discriminant(
    masses: np.ndarray, sums: np.ndarray, scatter: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Do the M step: return each class's log density and share, as a linear function of a row."""
    means, width = sums / masses[:, None], len(scatter)
    covariance = (scatter - sums.T @ means) / masses.sum()
    variance = max(np.trace(covariance), 1e-3 * np.trace(scatter) / masses.sum(), 1e-12) / width
    covariance = (1 - shrinkage) * covariance + shrinkage * variance * np.eye(width)
    weights = np.linalg.solve(covariance, means.T)
    offsets = np.log(masses) - np.einsum("cd,dc->c", means, weights) / 2
    return weights.astype(np.float32), offsets.astype(np.float32)


def _expected(
    points: np.ndarray, weights: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Do the E step: return the expected number of rows in each class, and their expected sum."""
    masses, sums = np.zeros(len(offsets)), np.zeros(weights.T.shape)
    for span in blocks(slice(0, len(points)), 8 * len(offsets)):
        # Denormal numbers would slow the product many times over.
        shares = softmax(points[span] @ weights + offsets).clip(_LEAST_SHARE, None)
        masses += shares.sum(axis=0)
        sums += shares.T @ points[span]
    return masses, sums
