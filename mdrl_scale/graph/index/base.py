"""What the indexes of a shard have in common, on CPU and GPU."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mdrl_scale.graph.index.scan import Tiles
from mdrl_scale.graph.index.tiles import nearest_in_tiles

# A *look* holds a query's squared distances to its region's centre, to its nearest cell's centre,
# to the furthest point that it still wants, and to the last centre that the look visited.
# *Limits* hold the squared distances below which it takes a region, a cell and a point.
REGION, CELL, BOUND, HOME = range(4)
_WHOLE_REGION = 8  # the effort at which a query takes cells as far away as its region's centre


class Lists(NamedTuple):
    """Each query's nearest, ascending. An id of -1, at infinity, fills a short list."""

    squared: np.ndarray
    ids: np.ndarray

    @classmethod
    def empty(cls, queries: int, k: int) -> "Lists":
        return cls(np.full((queries, k), np.inf, np.float32), np.full((queries, k), -1, np.int32))

    def absorb(self, rows: np.ndarray, more: "Lists") -> None:
        """Merge further results into these rows. What is here already wins a tie."""
        fresh = self.ids[rows, 0] < 0
        mixed = ~fresh & (more.squared[:, 0] < self.squared[rows, -1])
        both = [
            np.hstack([old[rows[mixed]], new[mixed]]) for old, new in zip(self, more, strict=True)
        ]
        best = np.argsort(both[0], axis=1, kind="stable")[:, : self.ids.shape[1]]
        for old, new, joined in zip(self, more, both, strict=True):
            old[rows[fresh]] = new[fresh]
            old[rows[mixed]] = np.take_along_axis(joined, best, 1)


class Pairs(NamedTuple):
    """All that lies within a radius, in no order."""

    query: np.ndarray
    ids: np.ndarray
    squared: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> "Pairs":
        none = cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))
        return cls(*(np.concatenate(column) for column in zip(none, *parts, strict=True)))


class Index(Protocol):
    """Searches one rank's shard. Ids are positions. An infinite effort is exact."""

    block_rows: int  # queries to hand over at once

    @property
    def name(self) -> str: ...

    def nearest(self, queries: np.ndarray, limits: np.ndarray, k: int, effort: float) -> Lists: ...

    def within(self, queries: np.ndarray, limits: np.ndarray, effort: float) -> Pairs: ...


def limits_for(look: np.ndarray, effort: float) -> np.ndarray:
    """With r² the bound, take regions below d² + effort·d·r, and cells below d² + effort·r².

    A border between two regions is crossed within r if their squared distances differ by less
    than 2r times their separation, which is about d. Cells are about r apart. Where r is far less
    than that, a high effort still opens whole regions, which spares a search of everything.
    """
    limits = look[:, :HOME].copy()
    if math.isinf(effort):
        limits[:, :BOUND] = np.inf
        return limits
    limits[:, REGION] += effort * np.sqrt(look[:, REGION]) * np.sqrt(look[:, BOUND])
    least = np.maximum(look[:, HOME], (effort / _WHOLE_REGION) ** 2 * look[:, REGION])
    limits[:, CELL] = np.maximum(least, look[:, CELL] + effort * look[:, BOUND])
    return limits


def reaching(queries: np.ndarray, limits: np.ndarray, centres: Tiles) -> np.ndarray:
    """The queries that have any of these regions' centres within their limit."""
    return np.flatnonzero(nearest_in_tiles(queries, centres, 1)[0][:, 0] < limits[:, REGION])
