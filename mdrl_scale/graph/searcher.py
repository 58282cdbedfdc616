"""The nearest stored rows to new rows."""

import numpy as np

from mdrl_scale.errors import InputError
from mdrl_scale.graph import neighbours
from mdrl_scale.graph.index.exact import exact_search
from mdrl_scale.graph.index.shard import nearest_regions
from mdrl_scale.graph.index.sharded import ShardedIndex
from mdrl_scale.graph.points import checked_count, checked_points
from mdrl_scale.runtime.job import Job


class Searcher:
    """Keeps its index between calls. The other queries can change only how a near tie falls."""

    def __init__(self, reference: np.ndarray, job: Job | None = None, recall: float = 0.95) -> None:
        self.reference = checked_points(reference)
        if not len(self.reference):
            raise InputError("There are no rows to search among.")
        self.job, self.recall = (job or Job()).alone(), recall
        self._tuned: tuple[int, ShardedIndex, float] | None = None

    def search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Euclidean distances, ascending, and row numbers: (queries, min(k, rows)) each."""
        queries, (rows, width) = checked_points(queries), self.reference.shape
        if queries.shape[1] != width:
            raise InputError(f"The queries have {queries.shape[1]} columns, the rows {width}.")
        k = min(checked_count(k), rows)
        distances, ids = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), int)
        if not len(queries):
            return distances, ids
        if rows <= neighbours.EXACT_ROWS or k == rows:
            distances[:], ids[:] = exact_search(queries, self.reference, k, self.job)
            return np.sqrt(distances), ids
        index, breadth = self._index_for(k)
        shard, step = index.shard, index.block_rows(k)
        regions = nearest_regions(queries, shard.rotation, shard.centres, self.job).astype(np.int64)
        order = np.argsort(regions, kind="stable")
        for some in np.split(order, range(step, len(order), step)):
            prepared = index.local.prepare(shard.rotation(queries[some]), regions[some], k + 1)
            lists = index.nearest(prepared, k, breadth)
            distances[some], ids[some] = np.sqrt(lists.squared), shard.rows[lists.ids]
        return distances, ids

    def _index_for(self, k: int) -> tuple[ShardedIndex, float]:
        if self._tuned is None or self._tuned[0] != k:
            self._tuned = None
            index = ShardedIndex(self.reference, len(self.reference), k, self.job)
            self._tuned = k, index, neighbours.tune(index, k, self.recall)["effort"]
        return self._tuned[1:]


def search(
    queries: np.ndarray, reference: np.ndarray, k: int, job: Job | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k nearest rows of `reference`, in this process. See `Searcher.search`."""
    return Searcher(reference, job).search(queries, k)
