"""The preconditioner: the inverse diagonal at every level of the graph's hierarchy, summed.

    M⁻¹ = Σ_levels P diag(PᵀAP)⁻¹ Pᵀ, with the top level inverted in full,

where P copies each group's value to its rows. A weakly linked cluster is a group at some level,
and so moves as one. It costs no second product with W.
"""

import numpy as np

from mdrl_scale.backend.hierarchy import sum_by_group
from mdrl_scale.backend.kernels import Array
from mdrl_scale.propagate.system import System


class Multilevel:
    """The coarse levels of the preconditioner. Unless `enabled`, only Jacobi's method is left."""

    def __init__(self, system: System, width: int, enabled: bool) -> None:
        operator = system.operator
        self.kernels, self.link = operator.kernels, operator.link
        self.levels = operator.hierarchy.levels if enabled else []
        groups = self.levels[0].groups if enabled else -1
        self.groups = self.kernels.upload(np.where(system.free, groups, -1), np.int32)
        self._nothing = self.kernels.zeros(0, width)
        self._inverses, self._top = [], None
        # A held row counts as tied down by its own degree. The levels then suit any labels.
        excess = np.where(system.free, system.excess, operator.positive_degrees)
        for level in self.levels:
            excess = sum_by_group(level.groups, excess, len(level.cuts))
            if level.pooled:
                excess = operator.ranks.sum(excess)
            pivots = level.cuts + excess
            inverse = np.divide(level.merged, pivots, out=np.zeros(len(pivots)), where=pivots > 0)
            self._inverses.append(self.kernels.upload(inverse))
        if enabled and operator.hierarchy.top is not None:
            self._top = self.kernels.upload(_invert(operator.hierarchy.top, excess), np.float64)
        self._residuals = [self.kernels.zeros(len(level.cuts), width) for level in self.levels]
        self._corrections = [self.kernels.zeros(len(level.cuts), width) for level in self.levels]

    def correct(self, r: Array) -> tuple[Array, np.ndarray | float]:
        """Return the correction for each first-level group, and this rank's part of r · that."""
        if not self.levels:
            return self._nothing, 0.0
        totals = []
        for level, residual in zip(self.levels, self._residuals, strict=True):
            self.kernels.add_rows(level.members, r, residual)
            r = residual
            if level.pooled:
                r = residual.copy()
                self.link.add_up(r)
            totals.append(r)
        if self._top is None:
            self._corrections[-1][:] = self._inverses[-1][:, None] * r
        else:
            self._corrections[-1][:] = self._top @ r.astype(np.float64)
        for depth in reversed(range(len(self.levels) - 1)):
            groups = self.levels[depth + 1].groups_on_device
            out, above = self._corrections[depth : depth + 2]
            self.kernels.lift(self._inverses[depth], groups, above, totals[depth], out)
        return self._corrections[0], self.kernels.dots(self._residuals[0], self._corrections[0])


def _invert(weights: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Return the inverse of the top level's matrix, a dense Laplacian plus `excess`."""
    weights = (weights + weights.T) / 2
    scale = 1 / np.sqrt(np.maximum(weights.sum(axis=1) + excess, 1e-35))
    matrix = -weights * scale * scale[:, None]
    np.fill_diagonal(matrix, 1 + 1e-13)
    return np.linalg.inv(matrix) * scale * scale[:, None]
