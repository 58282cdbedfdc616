"""The nearest stored rows to new rows."""

from functools import cached_property

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like, is_tensor
from mdrl_scale.errors import InputError
from mdrl_scale.graph import neighbours
from mdrl_scale.graph.index.cpu.tiles import nearest_in_tiles, to_tiles
from mdrl_scale.graph.index.exact import exact_search, middle
from mdrl_scale.graph.index.shard import nearest_regions
from mdrl_scale.graph.index.sharded import ShardedIndex
from mdrl_scale.graph.points import checked_count, checked_on_gpu, checked_points
from mdrl_scale.runtime.job import Job

_SPARE = 4  # candidates beyond k, as products round and may misorder the last
_NARROW = 64  # up to this many columns, the CPU is quicker with differences than with products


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
            distances[:], ids[:] = exact_nearest(queries, self.reference, k, self.job)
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

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        """As `search`, but for a tensor on the GPU it is exact, and the results stay there."""
        if not is_tensor(queries):
            return self.search(queries, k)
        from mdrl_scale.graph.index.gpu.distances import measured, nearest_by_products

        queries = checked_on_gpu(queries) if len(queries) else queries
        points, origin = (constant_like(one, queries) for one in (self.reference, self._origin))
        ids = nearest_by_products(queries, points, k + _SPARE, origin)[1]
        squared, ids = measured(queries, points, ids, 0)
        return squared[:, :k].sqrt(), ids[:, :k].long()

    @cached_property
    def _origin(self) -> np.ndarray:
        return middle(self.reference)

    def _index_for(self, k: int) -> tuple[ShardedIndex, float]:
        if self._tuned is None or self._tuned[0] != k:
            self._tuned = None
            index = ShardedIndex(self.reference, len(self.reference), k, self.job)
            self._tuned = k, index, neighbours.tune(index, k, self.recall)["effort"]
        return self._tuned[1:]


def exact_nearest(
    queries: np.ndarray, reference: np.ndarray, k: int, job: Job
) -> tuple[np.ndarray, np.ndarray]:
    """Squared distances and ids of the k nearest, ascending, with no index to build."""
    if job.device == "cpu" and reference.shape[1] <= _NARROW:
        return nearest_in_tiles(queries, to_tiles(reference), k)
    return exact_search(queries, reference, k, job)


def search(
    queries: np.ndarray, reference: np.ndarray, k: int, job: Job | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's k nearest rows of `reference`, in this process. See `Searcher.search`."""
    return Searcher(reference, job).search(queries, k)
