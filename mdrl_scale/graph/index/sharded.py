"""Search across ranks: a query travels to the ranks whose regions it visits, and no others."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdrl_scale.data.rows import draw_rows
from mdrl_scale.graph.index.base import Index, Lists, Pairs, limits_for, reaching
from mdrl_scale.graph.index.cells import CellIndex
from mdrl_scale.graph.index.engine import choose_engine
from mdrl_scale.graph.index.shard import Shard
from mdrl_scale.graph.index.tiles import to_tiles
from mdrl_scale.runtime.job import Job

_BLOCK_ENTRIES = 1 << 23


class Queries(NamedTuple):
    points: np.ndarray
    look: np.ndarray


class ShardedIndex:
    """Every rank's shard as one index. `k` is the longest list to be asked for, None for radii."""

    def __init__(self, shard: Shard, k: int | None, job: Job) -> None:
        self.shard, self.job = shard, job
        self.cells = CellIndex(shard, k)
        self.local = _index_on_device(self.cells, job)
        self._centres = [to_tiles(shard.centres[a:b]) for a, b in itertools.pairwise(shard.owners)]

    def own(self, positions: np.ndarray, k: int) -> Queries:
        """This rank's rows at ascending positions, as queries for k neighbours."""
        points = self.shard.points_at(positions)
        return Queries(points, self.cells.look(points, self.shard.region_at(positions), k))

    def sample(self, count: int) -> np.ndarray:
        """This rank's share of `count` random positions."""
        drawn, span = (
            draw_rows(int(self.shard.starts[-1]), count, [self.job.seed, 1]),
            self.shard.span,
        )
        return drawn[(drawn >= span.start) & (drawn < span.stop)]

    def block_rows(self, results: float) -> int:
        """Queries to search at once, when each has about this many results."""
        scale = self.local.block_rows // CellIndex.block_rows
        fitting = int(_BLOCK_ENTRIES * scale / (self.shard.width + 4 * results))
        return max(256, min(self.local.block_rows, fitting))

    def blocks(self, results: float) -> Iterator[np.ndarray]:
        """This rank's positions, in as many blocks as on any other rank, with progress shown."""
        step, span = self.block_rows(results), self.shard.span
        most = int(np.diff(self.shard.bounds).max())
        with self.job.watcher.progress("search", len(span)) as advance:
            for start in range(span.start, span.start + most, step):
                positions = np.arange(start, min(start + step, span.stop))
                yield positions
                advance(len(positions))

    def nearest(self, queries: Queries, k: int, effort: float, *, truth: bool = False) -> Lists:
        """A collective. `truth` keeps to the CPU's arithmetic, against which a GPU is measured."""
        index = self.cells if truth else self.local
        lists = self._nearest(index, queries, k, effort)
        # A GPU index may pad its lists with -1, which must never pass for a row.
        short = np.flatnonzero(lists.ids[:, -1] < 0)
        if self.job.ranks.any(len(short) > 0):
            again = Queries(queries.points[short], queries.look[short])
            lists.squared[short], lists.ids[short] = self._nearest(self.cells, again, k, math.inf)
        return lists

    def within(self, queries: Queries, effort: float, *, truth: bool = False) -> Pairs:
        """A collective: the points below each query's bound."""
        index, ranks = self.cells if truth else self.local, self.job.ranks
        limits = limits_for(queries.look, effort)
        if ranks.size == 1:
            return index.within(queries.points, limits, effort)
        sent, points, limits, counts = self._send(queries.points, limits)
        numbers = ranks.exchange([rows.astype(np.int32) for rows in sent])[0]
        pairs = index.within(points, limits, effort)
        sender = np.repeat(np.arange(ranks.size), counts)[pairs.query]
        returning = [np.flatnonzero(sender == rank) for rank in range(ranks.size)]
        columns = numbers[pairs.query], pairs.ids, pairs.squared
        return Pairs(*(ranks.exchange([part[i] for i in returning])[0] for part in columns))

    def count_within(self, queries: Queries) -> int:
        """A collective: the exact number of pairs that `within` would give all the ranks."""
        points, look = map(self.job.ranks.concatenate, queries)
        return int(self.job.ranks.sum(self.cells.count_within(points, limits_for(look, math.inf))))

    def _nearest(self, index: Index, queries: Queries, k: int, effort: float) -> Lists:
        ranks, limits = self.job.ranks, limits_for(queries.look, effort)
        if ranks.size == 1:
            return index.nearest(queries.points, limits, k, effort)
        sent, points, limits, counts = self._send(queries.points, limits)
        squared, ids = (
            ranks.exchange(np.split(part, np.cumsum(counts)[:-1]))[0]
            for part in index.nearest(points, limits, k, effort)
        )
        lists, start = Lists.empty(len(queries.points), k), 0
        for rows in sent:
            answers = slice(start, start + len(rows))
            lists.absorb(rows, Lists(squared[answers], ids[answers]))
            start = answers.stop
        return lists

    def _send(
        self, points: np.ndarray, limits: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
        """The queries sent to each rank; then the points, limits and counts received."""
        ranks = self.job.ranks
        sent = [reaching(points, limits, centres) for centres in self._centres]
        received, counts = ranks.exchange([points[rows] for rows in sent])
        return sent, received, ranks.exchange([limits[rows] for rows in sent])[0], counts


def _index_on_device(cells: CellIndex, job: Job) -> Index:
    if job.device == "cpu":
        return cells
    if choose_engine(job) == "torch":
        from mdrl_scale.graph.index.torch_index import TorchIndex

        return TorchIndex(cells, job.device)
    from mdrl_scale.graph.index.faiss_gpu import FaissGpuIndex

    return FaissGpuIndex(cells, job)
