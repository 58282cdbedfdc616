"""The one linear system that every solver is a case of."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.backend import Operator
from mdrl_scale.backend.kernels import Array


@dataclass(frozen=True)
class Border:
    """A term of rank two: vectors · mix · vectorsᵀ."""

    vectors: np.ndarray  # (rows, 2)
    mix: np.ndarray  # (2, 2)


class System:
    """A = D − W + diag(excess) + border, of which the `free` rows are the unknowns.

    A normalisation of W becomes a change of variables, so W is never copied. `pivots` are the
    positive numbers that stand for A's diagonal.
    """

    def __init__(
        self,
        operator: Operator,
        free: np.ndarray,
        excess: np.ndarray | float = 0.0,
        *,
        border: Border | None = None,
        pivots: np.ndarray | None = None,
    ) -> None:
        self.operator, self.free = operator, free
        self.excess = np.zeros(operator.rows) + excess
        kernels = operator.kernels
        pivots = operator.degrees + self.excess if pivots is None else pivots
        self.inverse = kernels.upload(free / np.where(pivots > 0, pivots, operator.mean_degree))
        self.border = kernels.upload(border.vectors if border else np.empty((0, 2)))
        self._mix = border.mix if border else None
        self._diagonal = operator.diagonal(self.excess)

    def apply(self, p: Array, q: Array) -> tuple[np.ndarray, np.ndarray]:
        """Set q = A p without the border. Return p·Ap, and how much of each border vector q lacks.

        The next pass over q adds those, so centring costs no pass of its own.
        """
        sums = self.operator.apply(self._diagonal, self.inverse, self.border, p, q)
        sums = self.operator.link.sum(sums)
        if self._mix is None:
            return sums[0], sums[1:]
        lacking = self._mix @ sums[1:]
        return sums[0] + (lacking * sums[1:]).sum(axis=0), lacking

    def right_side(self, source: np.ndarray | None, held: np.ndarray | None) -> Array:
        """Return source − A held on the free rows, on the device. `held` is 0 on those rows."""
        operator, kernels = self.operator, self.operator.kernels
        width = next(part for part in (source, held) if part is not None).shape[1]
        r, q = kernels.zeros(operator.rows, width), kernels.zeros(operator.rows, width)
        scalars = np.zeros((3, width))
        if source is not None:
            r[:] = kernels.upload(source)
        if held is not None:
            scalars[0], scalars[1:] = 1, self.apply(operator.vector(held), q)[1]
        kernels.descend(scalars, self.inverse, self.border, q, r)
        return r
