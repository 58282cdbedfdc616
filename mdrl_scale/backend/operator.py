"""The one view of a graph that solvers have."""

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
    """W = factor factorᵀ − diag(diagonal), by this rank's rows."""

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
        """W X in float32, from and to the host, for this rank's rows of X."""
        if len(values) != self.rows:
            raise InputError(f"The graph has {self.rows} rows, but X has {len(values)}.")
        table = values[:, None] if values.ndim == 1 else values
        out = self.kernels.xp.empty(table.shape, np.float32)
        self.product(self.vector(table) if self.ghosts else self.kernels.upload(table), out)
        return self.kernels.download(out).reshape(values.shape)

    def vector(self, values: np.ndarray) -> Array:
        """A copy of host `values` on the device, with room for the ghosts."""
        vector = self.kernels.zeros(self.rows + self.ghosts, values.shape[1])
        vector[: self.rows] = self.kernels.upload(values)
        return vector

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keep what the next solve on this graph can reuse. All ranks give the same key."""
        if key not in self._remembered:
            value = compute()
            if len(self._remembered) >= _REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
            self._remembered[key] = value
        return self._remembered[key]

    @cached_property
    def degrees(self) -> np.ndarray:
        """Row sums, in float64 on the host."""
        return self._row_sums()

    @cached_property
    def mean_degree(self) -> float:
        """The scale of the weights: 1 where there is none."""
        return float(self.ranks.sum(np.abs(self.degrees).sum())) / max(self.size, 1) or 1.0

    @cached_property
    def positive_degrees(self) -> np.ndarray:
        """Degrees that can be divided by: a row with no edge has the mean."""
        return np.where(self.degrees > 0, self.degrees, self.mean_degree)

    @cached_property
    def hierarchy(self) -> "Hierarchy":
        """Ever coarser groups of rows, and the connected components."""
        return self._coarsen()

    def flooded(self, seeds: np.ndarray) -> np.ndarray | None:
        """The rows that a path joins to `seeds`, or None if `hierarchy` tells that as cheaply."""
        return None

    def diagonal(self, excess: np.ndarray) -> Array:
        """What `apply` needs to stand for D − W + diag(excess)."""
        return self.kernels.upload(self.degrees + excess)

    def apply(
        self, diagonal: Array, inverse: Array, border: Array, p: Array, q: Array
    ) -> np.ndarray:
        """q = (D − W + diag(excess)) p, with the sums of `Kernels.apply`."""
        self.product(p, q)
        return self.kernels.apply(None, diagonal, inverse, border, p, q)

    @abstractmethod
    def product(self, x: Array, out: Array) -> None:
        """out = W x on the device, where x has room for the ghosts."""

    @abstractmethod
    def scaled(self, scale: np.ndarray) -> "Operator":
        """diag(scale) W diag(scale)."""

    @abstractmethod
    def _row_sums(self) -> np.ndarray: ...

    @abstractmethod
    def _coarsen(self) -> "Hierarchy": ...
