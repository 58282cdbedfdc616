"""The kernels on the CPU: numba passes, shared between threads when the work is large."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
from scipy import sparse

from mdrl_scale.backend import cpu_graph, cpu_passes
from mdrl_scale.backend.hierarchy import members_of
from mdrl_scale.backend.kernels import Array, Csr, Kernels, Matrix

_WORK_PER_THREAD = 400_000  # edges or numbers; with fewer, waking a thread costs more than it saves
_PIECES_PER_THREAD = 16
_CACHE_LINE = 64
_COUNTED_EDGES = 12  # in ordering, rows with more edges than this to those taken are all alike


def thread_count() -> int:
    """Return numba's number of threads, or OpenMP's if only that has been limited."""
    try:
        numba.threading_layer()  # asking for the count would start it, and reset OpenMP's
        count = numba.get_num_threads()
    except ValueError:
        count = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    openmp = os.environ.get("OMP_NUM_THREADS", "")
    if openmp.isdigit() and "NUMBA_NUM_THREADS" not in os.environ:
        count = min(count, int(openmp))
    return max(count, 1)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's pool, as threads do not survive a fork. Idle ones sleep, not spin."""
    return ThreadPoolExecutor(os.cpu_count(), "mdrl_scale")


def together(work: Callable[[], None], threads: int) -> None:
    """Call `work`, which takes tasks until none is left, on this thread and on others."""
    others = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        # One that has not started has nothing left to do, and may be queued behind this caller.
        for other in others:
            if not other.cancel():
                other.result()


def _run(function: Any, shape: tuple[int, ...], edges: int, *arguments: Any) -> np.ndarray:
    """Run a pass over all the rows, and return its sums."""
    rows, width = shape
    shares = (edges + rows * width) // _WORK_PER_THREAD
    if shares < 2 or (threads := min(shares, thread_count())) < 2:
        sums = np.zeros((3, width))
        function(0, rows, sums, *arguments)
        return sums
    # A faster thread takes more pieces. Each piece has its own sums, so rounding stays the same.
    count = threads * min(shares // threads, _PIECES_PER_THREAD)
    parts = np.zeros((count, 3, width))
    pieces = iter([(rows * i // count, rows * (i + 1) // count, parts[i]) for i in range(count)])

    def work() -> None:
        for piece in pieces:
            function(*piece, *arguments)

    together(work, threads)
    return parts.sum(axis=0)


def aligned(shape: tuple[int, ...], allocate: Any = np.empty) -> np.ndarray:
    """Allocate float32 that starts on a cache line, since a load across two lines costs double."""
    size = math.prod(shape)
    memory = allocate(size + _CACHE_LINE // 4, np.float32)
    skip = -memory.ctypes.data % _CACHE_LINE // 4
    return memory[skip : skip + size].reshape(shape)


def _read_only(values: np.ndarray, dtype: Any, seen_as: Any) -> np.ndarray:
    """Return a read-only view, so that numba compiles once for mapped and unmapped arrays.

    Indices are viewed as unsigned, which skips numba's check for a negative index.
    """
    view = np.ascontiguousarray(values, dtype).view(seen_as)
    view.flags.writeable = False
    return view


class CpuKernels(Kernels):
    xp: Any = np

    def __init__(self) -> None:
        self._no_matrix = self._arrays(*[np.empty(0)] * 3)

    def upload(self, values: np.ndarray, dtype: Any = np.float32) -> Array:
        return np.ascontiguousarray(values, dtype)

    def download(self, values: Array) -> np.ndarray:
        return values

    def zeros(self, rows: int, columns: int) -> Array:
        return aligned((rows, columns), np.zeros)

    def matrix(self, weights: Csr) -> Matrix:
        return self._arrays(weights.indptr, weights.indices, weights.data)

    def _arrays(self, starts: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> Matrix:
        return (
            _read_only(starts, np.int64, np.uint64),
            _read_only(columns, np.int32, np.uint32),
            _read_only(weights, np.float32, np.float32),
        )

    def multiply(self, matrix: Matrix, x: Array, out: Array) -> None:
        _run(cpu_passes.multiply, out.shape, len(matrix[1]), matrix, x, out)

    def add_rows(self, members: Matrix, x: Array, out: Array) -> None:
        _run(cpu_passes.multiply, out.shape, x.size, members, x, out)

    def apply(
        self,
        matrix: Matrix | None,
        diagonal: Array,
        inverse: Array,
        border: Array,
        p: Array,
        q: Array,
    ) -> np.ndarray:
        matrix = matrix or self._no_matrix
        edges = len(matrix[1])
        return _run(cpu_passes.apply, q.shape, edges, matrix, diagonal, inverse, border, p, q)

    def adopt(self, matrix: Matrix, groups: np.ndarray, share: float) -> np.ndarray:
        out = np.empty(len(matrix[0]) - 1, np.int32)
        _run(cpu_graph.adopt, (len(out), 1), len(matrix[1]), matrix, groups, share, out)
        return out

    def contract(self, matrix: Matrix, groups: np.ndarray, shape: tuple[int, int]) -> Csr:
        members = members_of(groups[: len(matrix[0]) - 1], shape[0])
        room = len(matrix[1]) + 1  # pages that stay unwritten take no memory
        out = np.zeros(shape[0] + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
        work = np.zeros(shape[1]), np.full(shape[1], -1, np.int32)
        filled = cpu_graph.contract(matrix, groups, self.matrix(members)[:2], work, out)
        return sparse.csr_array((out[2][:filled], out[1][:filled], _narrow(out[0])), shape)

    def reordered(self, weights: Csr) -> tuple[Csr, np.ndarray]:
        """Return W[order][:, order] in float32, and `order`, which puts neighbours together."""
        matrix, rows = self.matrix(weights), weights.shape[0]
        order, places = np.empty(rows, np.int32), np.empty(rows, np.int32)
        stacks = np.empty((_COUNTED_EDGES, rows), np.int32)
        cpu_graph.order_by_most_edges(matrix, np.zeros(rows, np.uint8), stacks, order)
        places[order] = np.arange(rows)
        starts = np.append(0, np.cumsum(np.diff(weights.indptr)[order], dtype=np.int64))
        out = starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        _run(cpu_graph.permute, (rows, 1), int(starts[-1]), matrix, order, places, out)
        return sparse.csr_array((out[2], out[1], _narrow(starts)), weights.shape), order

    def _launch(self, name: str, shape: tuple[int, ...], lines: int, *arguments: Any) -> np.ndarray:
        extra_work = 4 * shape[0] if name == "recur" else 0  # it divides in every row
        return _run(getattr(cpu_passes, name), shape, extra_work, *arguments)[:lines]


def _narrow(starts: np.ndarray) -> np.ndarray:
    """Return row starts as int32 if they fit, or scipy would widen the columns to match."""
    return starts.astype(np.int32) if starts[-1] < 2**31 else starts
