"""Search across ranks: a query travels to the ranks whose regions it visits, and no others."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from mdrl_scale.backend.arrays import Array, is_tensor, namespace
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.graph.index.base import Lists, NeighbourIndex, Pairs, Queries
from mdrl_scale.graph.index.cpu.cells import CellIndex
from mdrl_scale.graph.index.engine import choose_engine
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key

if TYPE_CHECKING:
    from mdrl_scale.graph.index.gpu.torch_index import TorchIndex

_BLOCK_ENTRIES = {"cpu": 1 << 23, "cuda": 1 << 27}


class ShardedIndex:
    """Every rank's `NeighbourIndex` as one. Queries travel on the device of the points."""

    def __init__(self, points: Array, size: int, k: int | None, job: Job) -> None:
        """A collective. See `make_shard`."""
        self.local, self.job = _local_index(points, size, k, job), job
        self.shard = self.local.shard
        self.parts: int = getattr(self.local, "parts", 1)  # that take turns on each rank's GPU
        self._whole = True
        # On a GPU, a rank needs room for the queries of all.
        self._senders = job.ranks.size if is_tensor(points) else 1

    @contextmanager
    def kept_to(self, part: int) -> Iterator[None]:
        """Within this, a search looks in one part of each rank, and its lists may be short."""
        local = cast("TorchIndex", self.local)
        local.only, self._whole = part, False
        try:
            yield
        finally:
            local.only, self._whole = None, True

    def own(self, positions: np.ndarray, k: int) -> Queries:
        """This rank's rows at ascending positions, as queries for k neighbours."""
        points = self.local.points_at(positions)
        return self.local.prepare(points, self.shard.region_at(positions), k)

    def sample(self, count: int) -> np.ndarray:
        """This rank's share of `count` random positions."""
        drawn = draw_rows(int(self.shard.starts[-1]), count, [self.job.seed, 1])
        return drawn[(drawn >= self.shard.span.start) & (drawn < self.shard.span.stop)]

    def block_rows(self, results: float) -> int:
        """Queries to search at once, when each has about this many results."""
        fitting = int(_BLOCK_ENTRIES[self.job.device] / (self.shard.width + 4 * results))
        return max(256, min(self.local.block_rows, fitting // self._senders))

    def in_blocks(
        self,
        search: Callable[[np.ndarray], Bundle],
        results: float,
        name: str = "block",
        title: str = "search",
    ) -> Iterator[Bundle]:
        """A collective: `search` of each block of this rank's positions, stored as it finishes."""
        step, span = self.block_rows(results), self.shard.span
        most = int(np.diff(self.shard.bounds).max())  # every rank takes as many blocks
        with self.job.watcher.progress(title, len(span)) as advance:
            for number, start in enumerate(range(span.start, span.start + most, step)):
                positions = np.arange(start, min(start + step, span.stop))
                yield self.job.resumable(f"{name}-{number}", partial(search, positions))
                advance(len(positions))

    def nearest(self, queries: Queries, k: int, breadth: float) -> Lists:
        """A collective: full lists. An index may pad with -1, which must never pass for a row."""
        lists = self._nearest(queries, k, breadth)
        short = namespace(lists.ids).where(lists.ids[:, -1] < 0)[0]
        if self._whole and self.job.ranks.any(len(short) > 0):
            lists.squared[short], lists.ids[short] = self._nearest(queries.take(short), k, math.inf)
        return lists

    def within(self, queries: Queries, breadth: float) -> Pairs:
        """A collective: the points below each query's bound."""
        ranks = self.job.ranks
        if ranks.size == 1:
            return self.local.within(queries, breadth)
        sent, received, counts = self._send(queries, breadth)
        numbers = ranks.exchange([rows.astype(np.int32) for rows in sent])[0]
        pairs = self.local.within(received, breadth)
        sender = np.repeat(np.arange(ranks.size), counts)[pairs.query]
        returning = [np.flatnonzero(sender == rank) for rank in range(ranks.size)]
        columns = numbers[pairs.query], pairs.ids, pairs.squared
        return Pairs(*(ranks.exchange([part[i] for i in returning])[0] for part in columns))

    def count_within(self, queries: Queries) -> int:
        """A collective: the number of pairs that an exact `within` would give all the ranks."""
        everyone = Queries(*map(self.job.ranks.concatenate, queries))
        return int(self.job.ranks.sum(self.local.count_within(everyone)))

    def _nearest(self, queries: Queries, k: int, breadth: float) -> Lists:
        ranks = self.job.ranks
        if ranks.size == 1:
            return self.local.nearest(queries, k, breadth)
        sent, received, counts = self._send(queries, breadth)
        cuts = list(pairwise([0, *np.cumsum(counts).tolist()]))
        squared, ids = (
            ranks.exchange([part[start:stop] for start, stop in cuts])[0]
            for part in self.local.nearest(received, k, breadth)
        )
        lists, start = Lists.empty(len(queries.points), k, like=squared), 0
        for rows in sent:
            answers = slice(start, start + len(rows))
            lists.absorb(rows, Lists(squared[answers], ids[answers]))
            start = answers.stop
        return lists

    def _send(self, queries: Queries, breadth: float) -> tuple[list[Array], Queries, np.ndarray]:
        """The numbers of the queries sent to each rank, those received, and their counts."""
        sent = self.local.route(queries, breadth)
        arrived = [self.job.ranks.exchange([part[rows] for rows in sent]) for part in queries]
        return sent, Queries(*(part for part, _ in arrived)), arrived[0][1]


def own_scratch(job: Job, points: Array, *settings: Any) -> Job:
    """A collective: `job` with a scratch folder for these inputs, as a stage may search twice.

    A search of points on a GPU keeps nothing, as its pieces would have to pass through the host.
    """
    if job.scratch is None or is_tensor(points):
        return replace(job, scratch=None)
    # A breadth that was tuned for one index says nothing of another.
    index = "cells-2" if job.device == "cpu" else choose_engine(job)
    key = content_key(job.ranks.gather(content_key(points, *settings)), job.seed, index)
    return replace(job, scratch=job.scratch / f"search-{key}")


def _local_index(points: Array, size: int, k: int | None, job: Job) -> NeighbourIndex:
    if job.device == "cpu":
        return CellIndex(points, size, k, job)
    if choose_engine(job) == "torch":
        from mdrl_scale.graph.index.gpu.torch_index import TorchIndex

        return TorchIndex(points, size, k, job)
    from mdrl_scale.graph.index.gpu.faiss_index import FaissIndex

    return FaissIndex(points, size, k, job)
