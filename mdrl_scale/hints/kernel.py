"""Laplace's kernel, exp(−‖x − s‖), around some rows s."""

from collections.abc import Callable

import numpy as np

from mdrl_scale.backend.arrays import Array, namespace, squared_lengths
from mdrl_scale.store import Bundle

_DECAY = 0.5  # for points whose total variance is 1
# Added to each squared distance. Near 0, the root would magnify float32's rounding.
_BLUR = 1e-3
_LANDMARKS = 1000
_PENALTY = 0.03


def laplace(support: Array) -> Callable[[Array], Array]:
    """Return the function x ↦ exp(−‖x − s‖), with a column for each row s of `support`."""
    xp, lengths = namespace(support), squared_lengths(support)[:, None]
    factors = xp.hstack([-2 * support, xp.ones_like(lengths), lengths + _BLUR])

    def kernel(rows: Array) -> Array:
        own = squared_lengths(rows)[:, None].clip(0, 1e30)
        cells = xp.hstack([rows, own, xp.ones_like(own)]) @ factors.T
        xp.sqrt(xp.clip(cells, 0, 3600, out=cells), out=cells)
        return xp.exp(xp.negative(cells, out=cells), out=cells)

    return kernel


def centre_and_factor(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return what to take from points, and to multiply them by, for the kernel to suit them."""
    spread = float(np.sqrt(points.var(axis=0, dtype=np.float64).sum()))
    return points.mean(axis=0, dtype=np.float64), _DECAY / max(spread, 1e-12)


class Kernel:
    """Features whose products approximate the kernel, from some landmarks (Nyström's method)."""

    def __init__(self, points: np.ndarray) -> None:
        centre, self._factor = centre_and_factor(points)
        self._centre = centre.astype(np.float32)
        placed = (points - self._centre) * self._factor
        landmarks = np.unique(np.linspace(0, len(points) - 1, _LANDMARKS).astype(np.int64))
        self._support = placed[landmarks]
        cells = laplace(self._support)(placed)
        values, axes = np.linalg.eigh(cells[landmarks])
        self._whitening = axes / np.sqrt(values.clip(1e-3))
        self.features = cells @ self._whitening

    def imitate(self, scores: np.ndarray) -> Bundle:
        """Regress the points' scores on the features, for the method `kernel_ridge` to repeat."""
        offsets, gram = scores.mean(axis=0), (self.features.T @ self.features).astype(np.float64)
        gram[np.diag_indices_from(gram)] += _PENALTY
        weights = self._whitening @ np.linalg.solve(gram, self.features.T @ (scores - offsets))
        arrays = {"centre": self._centre, "support": self._support, "offsets": offsets}
        return {"factor": self._factor, "weights": weights.astype(np.float32), **arrays}
