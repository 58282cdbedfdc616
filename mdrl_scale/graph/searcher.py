"""The nearest stored rows to new rows."""

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like, is_tensor
from mdrl_scale.errors import InputError
from mdrl_scale.graph import neighbours
from mdrl_scale.graph.index.exact import exact_search
from mdrl_scale.graph.index.shard import nearest_regions
from mdrl_scale.graph.index.sharded import ShardedIndex
from mdrl_scale.graph.points import checked_count, checked_on_gpu, checked_points
from mdrl_scale.runtime.job import Job

_SPARE = 4  # candidates beyond k, as products round and may misorder the last


class Searcher:
    """Keeps its index between calls. The other queries can change only how a near tie falls."""

    def __init__(self, reference: np.ndarray, job: Job | None = None, recall: float = 0.95) -> None:
        self.reference = checked_points(reference)
        if not len(self.reference):
            raise InputError("There are no rows to search among.")
        self.job, self.recall = (job or Job()).alone(), recall
        self._tuned: tuple[int, ShardedIndex, float] | None = None

    def search(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Euclidean distances, ascending, and row numbers: (queries, min(k, rows)) each.

        For a tensor on the GPU the search is exact, and the results stay there.
        """
        on_gpu, (rows, width) = (
            is_tensor(queries) and queries.device.type == "cuda",
            self.reference.shape,
        )
        if not on_gpu:
            queries = checked_points(queries)
        elif len(queries):
            queries = checked_on_gpu(queries)
        if queries.shape[1] != width:
            raise InputError(f"The queries have {queries.shape[1]} columns, the rows {width}.")
        k = min(checked_count(k), rows)
        if on_gpu:
            return self._on_gpu(queries, k)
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

    def _on_gpu(self, queries: Array, k: int) -> tuple[Array, Array]:
        from mdrl_scale.graph.index.gpu.distances import measured, nearest_by_products

        points = constant_like(self.reference, queries)
        origin = points[:: max(1, len(points) // 255)].median(0).values
        ids = nearest_by_products(queries, points, k + _SPARE, origin)[1]
        squared, ids = measured(queries, points, ids, 0)
        return squared[:, :k].sqrt(), ids[:, :k].long()

    def _index_for(self, k: int) -> tuple[ShardedIndex, float]:
        if self._tuned is None or self._tuned[0] != k:
            self._tuned = None
            index = ShardedIndex(self.reference, len(self.reference), k, self.job)
            self._tuned = k, index, neighbours.tune(index, k, self.recall)["effort"]
        return self._tuned[1:]


def search(
    queries: Array, reference: np.ndarray, k: int, job: Job | None = None
) -> tuple[Array, Array]:
    """Each query's k nearest rows of `reference`, in this process. See `Searcher.search`."""
    return Searcher(reference, job).search(queries, k)
