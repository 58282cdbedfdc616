"""The interface through which the solvers see a graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mdrl_scale.backend.device import kernels_for
from mdrl_scale.backend.exchange import Link
from mdrl_scale.backend.kernels import Array
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.errors import InputError

if TYPE_CHECKING:
    from mdrl_scale.backend.hierarchy import Hierarchy

T = TypeVar("T")

WEAKEST_EDGE = 1e-30  # lighter edges count as absent: float32 could not divide by them
_REMEMBERED = 64


@dataclass(frozen=True)
class LowRank:
    """The weights W = factor factorᵀ − diag(diagonal) of a complete graph, never formed in full.

    Parameters
    ----------
    factor : array of shape (rows, rank)
        This rank's rows of the factor.
    diagonal : array of shape (rows,)
        What to subtract from the diagonal, usually so that no row is joined to itself.

    Examples
    --------
    >>> from mdrl_scale.backend import make_operator
    >>> all_pairs = LowRank(np.ones((3, 1)), np.ones(3))
    >>> make_operator(all_pairs).degrees
    array([2., 2., 2.])
    """

    factor: np.ndarray
    diagonal: np.ndarray


class Operator(ABC):
    """This rank's rows of symmetric weights W. Every method and property is a collective.

    The ranks' rows, in rank order, are the columns' order.
    """

    ghosts = 0  # other ranks' rows, for which a vector keeps room after its own
    complete = True  # whether most pairs of rows are joined

    def __init__(self, weights: Any, rows: int, ranks: Ranks, device: str) -> None:
        self.weights = weights  # on the host
        self.rows = rows
        self.ranks = ranks
        self.device = device
        self.kernels = kernels_for(device)
        self.link = Link(ranks, self.kernels)
        self.bounds = np.cumsum([0, *ranks.gather(rows)])
        self.start = int(self.bounds[ranks.rank])
        self.size = int(self.bounds[-1])
        self._remembered: dict[Hashable, Any] = {}

    def multiply(self, values: np.ndarray) -> np.ndarray:
        """Return this rank's rows of W X in float32, given its rows of X. Both are on the host."""
        if len(values) != self.rows:
            raise InputError(f"The graph has {self.rows} rows, but X has {len(values)}.")
        table = values[:, None] if values.ndim == 1 else values
        out = self.kernels.xp.empty(table.shape, np.float32)
        self.product(self.vector(table) if self.ghosts else self.kernels.upload(table), out)
        return self.kernels.download(out).reshape(values.shape)

    def vector(self, values: np.ndarray) -> Array:
        """Copy host `values` to the device, with room for the ghosts after them."""
        vector = self.kernels.zeros(self.rows + self.ghosts, values.shape[1])
        vector[: self.rows] = self.kernels.upload(values)
        return vector

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute a value once, and keep it for later solves. All ranks give the same key."""
        if key not in self._remembered:
            value = compute()
            if len(self._remembered) >= _REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
            self._remembered[key] = value
        return self._remembered[key]

    @cached_property
    def degrees(self) -> np.ndarray:
        """The row sums of W, in float64 on the host."""
        return self._row_sums()

    @cached_property
    def mean_degree(self) -> float:
        """The mean absolute degree, which is the scale of the weights. It is 1 with no edges."""
        return float(self.ranks.sum(np.abs(self.degrees).sum())) / max(self.size, 1) or 1.0

    @cached_property
    def positive_degrees(self) -> np.ndarray:
        """The degrees, with the mean for a row with no edge, so that they can be divided by."""
        return np.where(self.degrees > 0, self.degrees, self.mean_degree)

    @cached_property
    def hierarchy(self) -> "Hierarchy":
        """The ever coarser groups of rows, and the connected components."""
        return self._coarsen()

    def flooded(self, seeds: np.ndarray) -> np.ndarray | None:
        """Mark the rows that a path joins to `seeds`, or return None if `hierarchy` is as cheap."""
        return None

    def diagonal(self, excess: np.ndarray) -> Array:
        """Return the diagonal with which `apply` multiplies by D − W + diag(excess)."""
        return self.kernels.upload(self.degrees + excess)

    def apply(
        self, diagonal: Array, inverse: Array, border: Array, p: Array, q: Array
    ) -> np.ndarray:
        """Set q = (D − W + diag(excess)) p, and return the sums of `Kernels.apply`."""
        self.product(p, q)
        return self.kernels.apply(None, diagonal, inverse, border, p, q)

    @abstractmethod
    def product(self, x: Array, out: Array) -> None:
        """Set out = W x on the device, where x has room for the ghosts."""

    @abstractmethod
    def scaled(self, scale: np.ndarray) -> "Operator":
        """Return the operator of diag(scale) W diag(scale)."""

    @abstractmethod
    def _row_sums(self) -> np.ndarray: ...

    @abstractmethod
    def _coarsen(self) -> "Hierarchy": ...
