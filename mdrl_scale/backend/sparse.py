"""The operator for sparse weights. Ranks exchange only the rows that crossing edges reach."""

from typing import Any

import numpy as np
from scipy import sparse

from mdrl_scale.backend.cuda import CudaKernels
from mdrl_scale.backend.device import release_gpu_caches
from mdrl_scale.backend.exchange import Halo
from mdrl_scale.backend.hierarchy import Hierarchy, coarsen, row_sums
from mdrl_scale.backend.kernels import Array, Csr
from mdrl_scale.backend.operator import WEAKEST_EDGE, Operator
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.errors import InputError


class SparseOperator(Operator):
    def __init__(
        self, weights: Any, ranks: Ranks, device: str, on_gpu: tuple[Any, ...] | None = None
    ) -> None:
        weights = _without_empty_edges(weights)
        super().__init__(weights, weights.shape[0], ranks, device)
        if weights.shape[1] != self.size:
            raise InputError(f"The graph has {self.size} rows but {weights.shape[1]} columns.")
        self.complete = bool(2 * ranks.sum(weights.nnz) > self.size * (self.size - 1))
        self.halo = Halo(weights.indices, self.bounds, self.link) if ranks.size > 1 else None
        self.local = weights  # with columns that number the rows of a vector
        if self.halo:
            self.ghosts = len(self.halo.ghosts)
            arrays = weights.data, self.halo.renumber(weights.indices), weights.indptr
            self.local = sparse.csr_array(arrays, (self.rows, self.rows + self.ghosts))
        if on_gpu and weights.nnz and isinstance(self.kernels, CudaKernels):
            release_gpu_caches()  # what building `on_gpu` left behind
            renumber = self.halo.renumber if self.halo else None
            self.matrix = self.kernels.shared_matrix(self.local, on_gpu, renumber)
        else:
            self.matrix = self.kernels.matrix(self.local)

    def product(self, x: Array, out: Array) -> None:
        if self.halo:
            self.halo.fill(x)
        self.kernels.multiply(self.matrix, x, out)

    def flooded(self, seeds: np.ndarray) -> np.ndarray | None:
        if self.halo or self.device != "cpu" or "hierarchy" in vars(self):
            return None
        from mdrl_scale.backend.cpu_graph import flood

        reached, queue = seeds.copy(), np.empty(self.rows + 1, np.int32)
        queue[: seeds.sum()] = np.flatnonzero(seeds)
        flood(self.matrix, reached, queue, int(seeds.sum()))
        return reached

    def diagonal(self, excess: np.ndarray) -> Array:
        return self.kernels.upload(excess)

    def apply(
        self, diagonal: Array, inverse: Array, border: Array, p: Array, q: Array
    ) -> np.ndarray:
        if self.halo:
            self.halo.fill(p)
        return self.kernels.apply(self.matrix, diagonal, inverse, border, p, q)

    def scaled(self, scale: np.ndarray) -> Operator:
        by_column = np.concatenate([scale, self.halo.fetch(scale)]) if self.halo else scale
        data = np.repeat(scale, np.diff(self.local.indptr))
        data *= by_column[self.local.indices]
        data *= self.local.data
        arrays = data.astype(np.float32), self.weights.indices, self.weights.indptr
        return SparseOperator(sparse.csr_array(arrays, self.weights.shape), self.ranks, self.device)

    def _row_sums(self) -> np.ndarray:
        return row_sums(self.local)

    def _coarsen(self) -> Hierarchy:
        return coarsen(self.kernels, self.matrix, self.degrees, self.size, self.halo)


def _without_empty_edges(weights: Any) -> Csr:
    """Return float32 CSR with no stored zeros, which would join rows. Copy only if needed."""
    weights = sparse.csr_array(weights)
    if weights.dtype != np.float32:  # astype would also sort and copy the columns
        arrays = weights.data.astype(np.float32), weights.indices, weights.indptr
        weights = sparse.csr_array(arrays, weights.shape)
    if weights.nnz and weights.data.min() < WEAKEST_EDGE:
        weights = weights.copy()
        weights.data[np.abs(weights.data) < WEAKEST_EDGE] = 0
        weights.eliminate_zeros()
    return weights
