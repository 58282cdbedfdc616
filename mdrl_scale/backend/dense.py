"""Operators for complete graphs, held in full or as a low-rank factor. BLAS does the products."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mdrl_scale.backend.hierarchy import Hierarchy, from_components
from mdrl_scale.backend.kernels import Array
from mdrl_scale.backend.operator import WEAKEST_EDGE, LowRank, Operator
from mdrl_scale.backend.ranks import Ranks

_BLOCK_NUMBERS = 1 << 21


def _blocks(table: np.ndarray) -> Iterator[slice]:
    step = max(_BLOCK_NUMBERS // max(table.shape[1], 1), 1)
    return (slice(first, first + step) for first in range(0, len(table), step))


class DenseOperator(Operator):
    def __init__(self, weights: np.ndarray, ranks: Ranks, device: str) -> None:
        super().__init__(weights, len(weights), ranks, device)
        self.complete = bool(2 * ranks.sum(np.count_nonzero(weights)) > self.size * (self.size - 1))
        self._weights = self.kernels.upload(weights)

    def product(self, x: Array, out: Array) -> None:
        if self.ranks.size > 1:
            whole = self.kernels.zeros(self.size, x.shape[1])
            whole[self.start : self.start + self.rows] = x
            self.link.add_up(whole)
            x = whole
        out[:] = self.kernels.matmul(self._weights, x)

    def scaled(self, scale: np.ndarray) -> Operator:
        weights = self.weights * self.ranks.concatenate(scale).astype(np.float32)
        weights *= scale[:, None]
        return DenseOperator(weights, self.ranks, self.device)

    def _row_sums(self) -> np.ndarray:
        sums = self.weights.sum(axis=1, dtype=np.float64)
        return np.where(sums < WEAKEST_EDGE, 0, sums)

    def _coarsen(self) -> Hierarchy:
        ids = np.arange(self.size)
        for block in _blocks(self.weights):
            if ids.any():
                rows, columns = np.nonzero(self.weights[block] >= WEAKEST_EDGE)
                ids = _joined(ids, rows + self.start + block.start, columns)
        for theirs in self.ranks.gather(ids):
            ids = _joined(ids, np.arange(self.size), np.unique(theirs, True)[1][theirs])
        own = ids[self.start : self.start + self.rows]
        return from_components(self.kernels, own, int(ids.max()) + 1)


def _joined(ids: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the rows' component numbers after joining each of `left` to its row in `right`."""
    shape = (ids.max() + 1,) * 2
    pairs = sparse.coo_array((np.ones(len(left), bool), (ids[left], ids[right])), shape)
    return connected_components(pairs, directed=False)[1][ids]


class LowRankOperator(Operator):
    def __init__(self, weights: LowRank, ranks: Ranks, device: str) -> None:
        super().__init__(weights, len(weights.factor), ranks, device)
        self._factor = self.kernels.upload(weights.factor)
        self._diagonal = self.kernels.upload(weights.diagonal[:, None])

    def product(self, x: Array, out: Array) -> None:
        inner = self.kernels.xp.zeros((self._factor.shape[1], x.shape[1]), np.float64)
        for block in _blocks(self.weights.factor):  # float32 within a block, float64 across
            inner += self.kernels.matmul(self._factor[block].T, x[block])
        self.link.add_up(inner)
        out[:] = self.kernels.matmul(self._factor, inner.astype(np.float32))
        out -= self._diagonal * x

    def scaled(self, scale: np.ndarray) -> Operator:
        factor = self.weights.factor * scale[:, None].astype(np.float32)
        weights = LowRank(factor, self.weights.diagonal * scale**2)
        return LowRankOperator(weights, self.ranks, self.device)

    def _row_sums(self) -> np.ndarray:
        factor = self.weights.factor
        totals = self.ranks.sum(factor.sum(axis=0, dtype=np.float64))
        sums = np.concatenate([np.empty(0), *(factor[block] @ totals for block in _blocks(factor))])
        return sums - self.weights.diagonal

    def _coarsen(self) -> Hierarchy:
        return from_components(self.kernels, np.where(self.degrees > 0, 0, -1), 1)
