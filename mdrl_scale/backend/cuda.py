"""The kernels on the current GPU: cuSPARSE for W X, and `cuda_passes.cu` for the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mdrl_scale.backend.kernels import Array, Csr, Kernels, Matrix
from mdrl_scale.backend.precision import cupy_product

SOURCE = Path(__file__).with_name("cuda_passes.cu")
OPTIONS = ("--std=c++17",)
# cupy's sparse indices are int32, and wrap silently. Far fewer also keeps the temporaries small.
BLOCK_ENTRIES = 1 << 27
RESIDENT_SHARE = 0.5  # of the GPU's free memory; blocks past it are sent again for each pass
SOLVED_COLUMNS = 16  # at once, where the rows are many
_BLOCK_THREADS = 256
_MOST_THREADS = 1 << 18  # about as many as a large GPU runs at once


@dataclass(frozen=True)
class _Block:
    """A run of a matrix's rows, with int32 indices of its own."""

    rows: slice
    shape: tuple[int, int]
    arrays: tuple[Any, ...]  # starts, columns, weights: on the GPU, or else on the host


class CudaKernels(Kernels):
    """The kernels on a GPU, where a `Matrix` is a list of row blocks."""

    def __init__(self) -> None:
        import cupy
        import cupyx.scipy.sparse

        self.xp = cupy
        self._csr = cupyx.scipy.sparse.csr_matrix
        self._module = cupy.RawModule(code=SOURCE.read_text(encoding="utf-8"), options=OPTIONS)
        self._no_sums = cupy.empty(0, np.float64)

    def upload(self, values: np.ndarray, dtype: Any = np.float32) -> Array:
        # Not `asarray`, which goes through a pinned copy on the host that cupy then keeps.
        values = np.ascontiguousarray(values, dtype)
        on_gpu = self.xp.empty(values.shape, dtype)
        if values.size:
            on_gpu.set(values)
            self.xp.cuda.get_current_stream().synchronize()
        return on_gpu

    def download(self, values: Array) -> np.ndarray:
        return values.get()

    def zeros(self, rows: int, columns: int) -> Array:
        return self.xp.zeros((rows, columns), np.float32)

    def matmul(self, left: Array, right: Array) -> Array:
        return cupy_product(self.xp, left, right)

    def matrix(self, weights: Csr) -> Matrix:
        free = self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes()
        kept_free = solve_bytes(weights.shape[0], SOLVED_COLUMNS) + streamed_bytes(8 * weights.nnz)
        room = min(RESIDENT_SHARE * free, free - kept_free)
        blocks = []
        for first, stop in _row_blocks(weights):
            part = weights[first:stop].copy()
            part.sum_duplicates()  # cuSPARSE wants sorted columns
            arrays: tuple[Any, ...] = (
                part.indptr.astype(np.int32, copy=False),
                part.indices.astype(np.int32, copy=False),
                part.data.astype(np.float32, copy=False),
            )
            room -= sum(array.nbytes for array in arrays)
            if room > 0:
                arrays = tuple(self.upload(array, array.dtype) for array in arrays)
            blocks.append(_Block(slice(first, stop), part.shape, arrays))
        return blocks

    def shared_matrix(
        self, weights: Csr, on_gpu: tuple[Any, ...], renumber: Callable[[Array], Array] | None
    ) -> Matrix:
        """Build the same as `matrix`, from cupy arrays that hold `weights` with sorted columns.

        It shares their memory, unless `renumber` has to turn their columns into those of `weights`.
        """
        starts, columns, values = on_gpu
        if renumber:
            local = self._csr((values.copy(), renumber(columns), starts), shape=weights.shape)
            local.sort_indices()
            columns, values = local.indices, local.data
        blocks = []
        for first, stop in _row_blocks(weights):
            low, high = map(int, weights.indptr[[first, stop]])
            parts = starts[first : stop + 1] - low, columns[low:high], values[low:high]
            # cuSPARSE is used to whole allocations, and may count on their alignment.
            arrays = tuple(part.copy() for part in parts) if first else parts
            blocks.append(_Block(slice(first, stop), (stop - first, weights.shape[1]), arrays))
        return blocks

    def multiply(self, matrix: Matrix, x: Array, out: Array) -> None:
        x = self.xp.asfortranarray(x)  # as cuSPARSE takes it: once, not for each block
        for block, (starts, columns, weights) in self._blocks(matrix):
            if len(weights):
                out[block.rows] = self._csr((weights, columns, starts), shape=block.shape) @ x
            else:
                out[block.rows] = 0

    def add_rows(self, members: Matrix, x: Array, out: Array) -> None:
        for block, (starts, columns, _) in self._blocks(members):
            part = out[block.rows]
            self._launch("add_rows", part.shape, 0, starts, columns, x, part)

    def apply(
        self,
        matrix: Matrix | None,
        diagonal: Array,
        inverse: Array,
        border: Array,
        p: Array,
        q: Array,
    ) -> np.ndarray:
        no_edges = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32)
        whole = [_Block(slice(0, len(q)), (len(q), len(q)), no_edges)]
        sums = np.zeros((3, q.shape[1]))
        for block, edges in self._blocks(whole if matrix is None else matrix):
            rows = block.rows
            terms = diagonal[rows], inverse[rows], *self._border(border[rows])
            arguments = np.int32(matrix is not None), *edges, *terms, p, p[rows], q[rows]
            sums += self._launch("apply", q[rows].shape, 3, *arguments)
        return sums

    def adopt(self, matrix: Matrix, groups: np.ndarray, share: float) -> np.ndarray:
        given, parts = self.upload(groups, np.int32), [np.empty(0, np.int32)]
        for block, edges in self._blocks(matrix):
            out = self.xp.empty(block.shape[0], np.int32)
            arguments = *edges, np.int32(block.rows.start), given, np.float32(share), out
            self._launch("adopt", (len(out), 1), 0, *arguments)
            parts.append(out.get())
        return np.concatenate(parts)

    def contract(self, matrix: Matrix, groups: np.ndarray, shape: tuple[int, int]) -> Csr:
        given, total = self.upload(groups, np.int32), sparse.csr_array(shape, dtype=np.float32)
        for block, (starts, columns, weights) in self._blocks(matrix):
            if len(weights) == 0:
                continue
            pairs = self.xp.empty(len(weights), np.int64)
            place = np.int32(block.rows.start), given, np.int64(shape[1])
            self._launch("pair_groups", (block.shape[0], 1), 0, starts, columns, *place, pairs)
            pairs, which = self.xp.unique(pairs, return_inverse=True)
            sums = self.xp.bincount(which, weights).astype(np.float32).get()
            pairs = pairs.get()
            ends = tuple(end.astype(np.int32) for end in np.divmod(pairs[pairs >= 0], shape[1]))
            total = total + sparse.csr_array((sums[pairs >= 0], ends), shape)
        return total

    def _blocks(self, matrix: Matrix) -> Iterator[tuple[_Block, list[Array]]]:
        for block in matrix:
            if isinstance(block.arrays[0], np.ndarray):
                yield block, [self.upload(array, array.dtype) for array in block.arrays]
            else:
                yield block, list(block.arrays)

    def _border(self, border: Array) -> tuple[Any, ...]:
        return np.int32(len(border) > 0), border

    def _launch(self, name: str, shape: tuple[int, ...], lines: int, *arguments: Any) -> np.ndarray:
        """Run one kernel of `cuda_passes.cu`. Only its sums leave the GPU."""
        rows, width = shape
        if rows == 0:
            return np.zeros((lines, width))
        slots = min(rows, max(_MOST_THREADS // width, 1))
        sums = self.xp.empty((lines, width, slots), np.float64) if lines else self._no_sums
        grid = -(-slots * width // _BLOCK_THREADS)
        sizes = np.int64(rows), np.int32(width), np.int32(slots)
        self._module.get_function(name)((grid,), (_BLOCK_THREADS,), (*sizes, sums, *arguments))
        return sums.sum(axis=2).get() if lines else np.zeros((0, width))


def solve_bytes(rows: float, columns: int) -> float:
    """Return the bytes that a solve holds on the GPU beside the weights.

    That is four tables, half of one for the coarse levels, and nine numbers for each row.
    """
    return 4 * rows * (4.5 * columns + 9)


def streamed_bytes(whole: float) -> float:
    """Return the GPU bytes for streaming weights of `whole` bytes: this block and the next."""
    return min(whole, 2 * 8 * BLOCK_ENTRIES)


def _row_blocks(weights: Csr) -> Iterator[tuple[int, int]]:
    marks = np.searchsorted(weights.indptr, np.arange(0, weights.nnz, BLOCK_ENTRIES)[1:])
    return pairwise(np.unique([0, *marks, weights.shape[0]]).tolist())
