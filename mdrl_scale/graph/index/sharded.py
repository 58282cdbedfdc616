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
from mdrl_scale.data.rows import draw_rows, in_span
from mdrl_scale.graph.index.base import Lists, NeighbourIndex, Pairs, Queries
from mdrl_scale.graph.index.cpu.cells import CellIndex
from mdrl_scale.graph.index.engine import choose_engine, on_gpu
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key

if TYPE_CHECKING:
    from mdrl_scale.graph.index.gpu.torch_index import TorchIndex


class ShardedIndex:
    """Searches every rank's `NeighbourIndex` as one. Queries travel on the device of the points."""

    def __init__(self, points: Array, size: int, k: int | None, job: Job) -> None:
        """A collective: index the rows of all ranks. See `make_shard` for the arguments."""
        self.local, self.job = _index_class(job)(points, size, k, job), job
        self.shard = self.local.shard
        self.parts: int = getattr(self.local, "parts", 1)  # that take turns on each rank's GPU
        self._fills_short_lists = True
        # On a GPU, a rank needs room for the queries of all.
        self._senders = job.ranks.size if is_tensor(points) else 1

    @contextmanager
    def restricted_to(self, part: int) -> Iterator[None]:
        """Make searches look in only one part of each rank, so that their lists may be short."""
        local = cast("TorchIndex", self.local)
        local.only, self._fills_short_lists = part, False
        try:
            yield
        finally:
            local.only, self._fills_short_lists = None, True

    def queries_at(self, positions: np.ndarray, k: int) -> Queries:
        """Make queries for k neighbours from this rank's rows at these ascending positions."""
        points = self.local.points_at(positions)
        return self.local.prepare(points, self.shard.region_at(positions), k)

    def sample(self, count: int) -> np.ndarray:
        """Draw `count` positions among all ranks, and return those that are this rank's."""
        drawn = draw_rows(int(self.shard.starts[-1]), count, [self.job.seed, 1])
        return drawn[in_span(drawn, self.shard.span)]

    def block_rows(self, results: float) -> int:
        """Return how many queries to search at once, when each has about this many results."""
        fitting = int(self.local.block_entries / (self.shard.width + 4 * results))
        return max(256, min(self.local.block_rows, fitting // self._senders))

    def in_blocks(
        self,
        search: Callable[[np.ndarray], Bundle],
        results: float,
        name: str = "block",
        title: str = "search",
    ) -> Iterator[Bundle]:
        """A collective: yield `search` of each block of this rank's positions, and store each."""
        step, span = self.block_rows(results), self.shard.span
        most = int(np.diff(self.shard.bounds).max())  # every rank takes as many blocks
        with self.job.watcher.progress(title, len(span)) as advance:
            for number, start in enumerate(range(span.start, span.start + most, step)):
                positions = np.arange(start, min(start + step, span.stop))
                yield self.job.resumable(f"{name}-{number}", partial(search, positions))
                advance(len(positions))

    def nearest(self, queries: Queries, k: int, breadth: float) -> Lists:
        """A collective: return each query's k nearest. A list left short is searched exactly."""
        lists = self._nearest(queries, k, breadth)
        short = namespace(lists.ids).where(lists.ids[:, -1] < 0)[0]
        if self._fills_short_lists and self.job.ranks.any(len(short) > 0):
            lists.squared[short], lists.ids[short] = self._nearest(queries.take(short), k, math.inf)
        return lists

    def within(self, queries: Queries, breadth: float) -> Pairs:
        """A collective: return the points nearer than each query's bound."""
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
        """A collective: count the pairs that an exact `within` would give all the ranks."""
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
        """A collective: send each query to the ranks that it visits.

        Return the numbers of those sent to each rank, those received, and their count by sender.
        """
        sent = self.local.route(queries, breadth)
        arrived = [self.job.ranks.exchange([part[rows] for rows in sent]) for part in queries]
        return sent, Queries(*(part for part, _ in arrived)), arrived[0][1]


def with_search_scratch(job: Job, points: Array, *settings: Any) -> Job:
    """A collective: give `job` a scratch folder for these inputs, as a stage may search twice.

    A search of points on a GPU keeps nothing, as its pieces would have to pass through the host.
    """
    if job.scratch is None or is_tensor(points):
        return replace(job, scratch=None)
    inputs = job.ranks.gather(content_key(points, *settings))
    key = content_key(inputs, job.seed, _index_class(job).version)
    return replace(job, scratch=job.scratch / f"search-{key}")


def _index_class(job: Job) -> type[NeighbourIndex]:
    if not on_gpu(job):
        return CellIndex
    if choose_engine(job) == "torch":
        from mdrl_scale.graph.index.gpu.torch_index import TorchIndex

        return TorchIndex
    from mdrl_scale.graph.index.gpu.faiss_index import FaissIndex

    return FaissIndex
