"""The Lanczos process on all columns at once: one Krylov space a column, for every shift of A."""

import numpy as np
from scipy.linalg import eigh_tridiagonal

from mdrl_scale.backend.kernels import Array
from mdrl_scale.propagate.system import System
from mdrl_scale.runtime.job import Job

_EXHAUSTED = 1e-6  # a new vector this much shorter than its terms is only their rounding


def divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Return top / bottom where bottom is positive, and 0 in the other, finished, columns."""
    return top / np.where(bottom > 0, bottom, np.inf)


def lowest_ritz_pair(diagonal: np.ndarray, beside: np.ndarray) -> tuple[float, float]:
    """Return a tridiagonal matrix's lowest eigenvalue, and the size of its vector's last entry."""
    if len(diagonal) == 1:
        return float(diagonal[0]), 1.0
    values, vectors = eigh_tridiagonal(diagonal, beside, select="i", select_range=(0, 0))
    return float(values[0]), float(abs(vectors[-1, 0]))


class Lanczos:
    """Reduces M⁻¹A to tridiagonal form from M⁻¹ `right_side`, where M is the system's pivots.

    Only two vectors are kept. `vector` is the newest, and `norms[-1]` its length in M's norm.
    A column whose space is exhausted, as repeated eigenvalues cause, has norm 0 from then on.
    """

    def __init__(self, system: System, right_side: Array, job: Job) -> None:
        self.system, self.job = system, job
        operator = system.operator
        self._q, width = right_side, right_side.shape[1]
        self.vector = operator.kernels.zeros(operator.rows + operator.ghosts, width)
        self._previous = operator.kernels.zeros(operator.rows + operator.ghosts, width)
        self.diagonal: list[np.ndarray] = []
        self.norms = [self._recur(np.outer([0, 0, 1, 0, 0], np.ones(width)))]

    def step(self) -> None:
        if len(self.diagonal) % 8 == 0:
            self.job.stop_if_asked()  # a resumed job repeats these steps exactly
        norm = self.norms[-1]
        curvature, lacking = self.system.apply(self.vector, self._q)
        scale = divide(np.ones_like(norm), norm)
        rayleigh = curvature * scale**2
        back = divide(norm, self.norms[-2]) if self.diagonal else 0 * norm
        new = self._recur(np.array([*lacking, scale, -rayleigh * scale, -back]))
        terms = np.abs(rayleigh) + (norm if self.diagonal else 0)
        self.diagonal.append(rayleigh)
        self.norms.append(np.where(new > _EXHAUSTED * terms, new, 0))

    def tridiagonal(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a column's diagonal and off-diagonal. The latter ends with the residual's norm."""
        norms = np.array(self.norms)[:, column]
        steps = np.count_nonzero(norms[:-1])
        return np.array(self.diagonal)[:steps, column], norms[1 : steps + 1]

    def _recur(self, scalars: np.ndarray) -> np.ndarray:
        system, kernels = self.system, self.system.operator.kernels
        vectors = self._q, self.vector, self._previous
        squares = kernels.recur(scalars, system.inverse, system.border, *vectors)
        self.vector, self._previous = self._previous, self.vector
        return np.sqrt(system.operator.link.sum(squares))
