"""`NeighbourIndex`, which each engine implements, and its queries and results."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mdrl_scale.backend.arrays import Array, namespace
from mdrl_scale.graph.index.shard import RegionPlan, Shard
from mdrl_scale.runtime.job import Job


class Queries(NamedTuple):
    points: Array
    bounds: Array  # only points below these squared distances are wanted
    hints: Array  # a row for each query: what the index noted when it prepared them

    def take(self, rows: Array | slice) -> "Queries":
        return Queries(*(column[rows] for column in self))


class Lists(NamedTuple):
    """Each query's nearest neighbours, ascending. An id of -1, at infinity, pads a short list."""

    squared: Array
    ids: Array

    @classmethod
    def empty(cls, queries: int, k: int, like: Array) -> "Lists":
        """Return lists that hold only padding, on the device of `like`."""
        xp, shape, device = namespace(like), (queries, k), like.device
        squared = xp.full(shape, xp.inf, dtype=xp.float32, device=device)
        return cls(squared, xp.full(shape, -1, dtype=xp.int32, device=device))

    def absorb(self, rows: Array, more: "Lists") -> None:
        """Merge further results into these rows. What is here already wins a tie."""
        xp, fresh = namespace(self.ids), self.ids[rows, 0] < 0
        mixed = ~fresh & (more.squared[:, 0] < self.squared[rows, -1])
        both = [
            xp.hstack([old[rows[mixed]], new[mixed]]) for old, new in zip(self, more, strict=True)
        ]
        best = xp.argsort(both[0], stable=True)[:, : self.ids.shape[1]]
        each = xp.arange(len(best), device=best.device)[:, None]
        for old, new, joined in zip(self, more, both, strict=True):
            old[rows[fresh]] = new[fresh]
            old[rows[mixed]] = joined[each, best]


class Pairs(NamedTuple):
    """The pairs of a query and a point within its radius, in no order."""

    query: np.ndarray
    ids: np.ndarray
    squared: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> "Pairs":
        none = cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))
        return cls(*(np.concatenate(column) for column in zip(none, *parts, strict=True)))


class NeighbourIndex(Protocol):
    """Holds and searches one rank's shard. Ids are positions.

    Points stay on the device on which they came. A larger `breadth` finds more and takes longer,
    and an infinite one is exact.
    """

    name: str  # as the diagnostics give it
    version: str  # keys the stored blocks, as a tuned breadth suits only its own index
    block_rows: int  # the most queries in a block
    block_entries: int  # the most numbers in a block's queries and results
    plan: RegionPlan
    shard: Shard

    def __init__(self, points: Array, size: int, k: int | None, job: Job) -> None:
        """A collective: index this rank's shard. See `make_shard` for the arguments."""

    def points_at(self, positions: np.ndarray) -> Array: ...

    def prepare(self, points: Array, regions: np.ndarray, k: int) -> Queries:
        """Make queries for the k nearest to `points`, which lie in these ascending `regions`."""

    def route(self, queries: Queries, breadth: float) -> list[Array]:
        """List, for each rank, the queries that visit any of its regions, on their own device."""

    def nearest(self, queries: Queries, k: int, breadth: float) -> Lists:
        """Return each query's k nearest points in this shard, on the device of the queries."""

    def within(self, queries: Queries, breadth: float) -> Pairs:
        """Return the points nearer than each query's bound. The queries must be on the host."""

    def count_within(self, queries: Queries) -> int:
        """Count the pairs that an exact `within` would return, without storing them."""
