"""Find the stored rows that are nearest to new rows."""

from functools import cached_property

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like, is_tensor
from mdrl_scale.errors import InputError
from mdrl_scale.graph import neighbours
from mdrl_scale.graph.index.cpu.tiles import nearest_in_tiles
from mdrl_scale.graph.index.exact import ExactRows, middle, suits_tiles
from mdrl_scale.graph.index.sharded import ShardedIndex
from mdrl_scale.graph.points import checked_count, checked_on_gpu, checked_points
from mdrl_scale.runtime.job import Job

_SPARE = 4  # candidates beyond k, as products round and may misorder the last
_NARROW = 64  # up to this many columns, the CPU's kernels search for any k


class Searcher:
    """Finds the nearest rows of `reference` to new rows, and keeps its index between calls.

    A query's result does not depend on the other queries, except in how a near tie falls.

    Parameters
    ----------
    reference : array-like of shape (rows, columns)
        The rows to search among.
    job : Job, optional
        Gives the device and the seed. By default, the CPU and 0.
    recall : float, default=0.95
        The share of true neighbours to find. Search is exact at 1, and for up to 8,192 rows.

    Examples
    --------
    >>> distances, ids = Searcher([[0], [1], [3]]).search([[4]], k=2)
    >>> distances.tolist(), ids.tolist()
    ([[1.0, 3.0]], [[2, 1]])
    """

    def __init__(self, reference: np.ndarray, job: Job | None = None, recall: float = 0.95) -> None:
        self.reference = checked_points(reference)
        if not len(self.reference):
            raise InputError("There are no rows to search among.")
        self.job, self.recall = (job or Job()).alone(), recall
        self._tuned: tuple[int, ShardedIndex, float] | None = None

    def search(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the Euclidean distances, ascending, and row numbers of each query's nearest.

        Parameters
        ----------
        queries : array-like of shape (queries, columns)
            The new rows.
        k : int
            The number of neighbours. Both results have the shape (queries, min(k, rows)).
        """
        queries = checked_points(queries)
        rows, width = self.reference.shape
        if queries.shape[1] != width:
            raise InputError(f"The queries have {queries.shape[1]} columns, the rows {width}.")
        k = min(checked_count(k), rows)
        distances, ids = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), int)
        if not len(queries):
            return distances, ids
        if rows <= neighbours.EXACT_ROWS or k == rows:
            distances[:], ids[:] = _nearest_among(self._exact, queries, k, self.job)
            return np.sqrt(distances), ids
        index, breadth = self._index_for(k)
        shard, step = index.shard, index.block_rows(k)
        regions = index.local.plan.assign(queries, shard.rotation, shard.centres).astype(np.int64)
        order = np.argsort(regions, kind="stable")
        for some in np.split(order, range(step, len(order), step)):
            prepared = index.local.prepare(shard.rotation(queries[some]), regions[some], k + 1)
            lists = index.nearest(prepared, k, breadth)
            distances[some], ids[some] = np.sqrt(lists.squared), shard.rows[lists.ids]
        return distances, ids

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Do as `search` does, but search a tensor exactly, and leave its results on the GPU."""
        if not is_tensor(queries):
            return self.search(queries, k)
        from mdrl_scale.graph.index.gpu.distances import nearest_by_products, true_distances

        queries = checked_on_gpu(queries) if len(queries) else queries
        points, origin = (constant_like(one, queries) for one in (self.reference, self._origin))
        ids = nearest_by_products(queries, points, k + _SPARE, origin)[1]
        squared, ids = true_distances(queries, points, ids, 0)
        return squared[:, :k].sqrt(), ids[:, :k].long()

    @cached_property
    def _exact(self) -> ExactRows:
        return ExactRows(self.reference)

    @cached_property
    def _origin(self) -> np.ndarray:
        return middle(self.reference)

    def _index_for(self, k: int) -> tuple[ShardedIndex, float]:
        """Return the index and its tuned breadth. Both are built again when k changes."""
        if self._tuned is None or self._tuned[0] != k:
            self._tuned = None
            index = ShardedIndex(self.reference, len(self.reference), k, self.job)
            self._tuned = k, index, neighbours.tune(index, k, self.recall)["effort"]
        return self._tuned[1:]


def exact_nearest(
    queries: np.ndarray, reference: np.ndarray, k: int, job: Job
) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared distances, ascending, and ids of the k nearest, without an index."""
    return _nearest_among(ExactRows(reference), queries, k, job)


def _nearest_among(
    rows: ExactRows, queries: np.ndarray, k: int, job: Job
) -> tuple[np.ndarray, np.ndarray]:
    if suits_tiles(rows.reference, job, _NARROW):
        return nearest_in_tiles(queries, rows.tiles, k)
    return rows.search(queries, k, job)


def search(
    queries: np.ndarray, reference: np.ndarray, k: int, job: Job | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Search `reference` once, in this process. See `Searcher.search`."""
    return Searcher(reference, job).search(queries, k)
