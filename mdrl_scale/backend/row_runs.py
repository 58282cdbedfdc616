"""Work through a block of rows in runs that suit the device, and keep idle threads asleep."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from mdrl_scale.backend.arrays import Array, is_tensor, namespace
from mdrl_scale.backend.precision import full_precision

_CACHED_VALUES = 1 << 16
_GPU_VALUES = 1 << 26
_FEWEST_ROWS = 256  # with fewer, a matrix product spends its time reading the other factor
_RUNS_PER_THREAD = 4
_SHARED_FROM = 1e8  # multiplications in one product
_limiting = threading.Lock()


@full_precision()
def map_rows(function: Callable[[Array], Array], block: Array, width: int) -> Array:
    """Return `function(block)`, computed in runs of rows.

    `function` treats each row alone, and holds `width` numbers for each. On the CPU a run stays in
    the cache from step to step, and the threads share out the runs.
    """
    values = _GPU_VALUES if is_tensor(block) else _CACHED_VALUES
    step = max(_FEWEST_ROWS, values // max(width, 1))
    if len(block) <= step:
        with blas_threads_for(0):
            return function(block)
    from mdrl_scale.backend.cpu import thread_count  # numba is slow to import

    runs = [block[start : start + step] for start in range(0, len(block), step)]
    threads = 1 if is_tensor(block) else min(thread_count(), len(runs) // _RUNS_PER_THREAD)
    with blas_threads_for(0):
        if threads > 1:
            with ThreadPoolExecutor(threads) as pool:
                results = list(pool.map(function, runs))
        else:
            results = [function(run) for run in runs]
    return namespace(block).concatenate(results)


@contextmanager
def blas_threads_for(multiplications: float) -> Iterator[None]:
    """Limit BLAS to one thread for small products, where more would spin longer than they work."""
    # The limit is the process's, so only the first to ask sets it, and restores it.
    if multiplications >= _SHARED_FROM or not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _limiting.release()


def one_thread() -> AbstractContextManager[Any]:
    """Limit every pool of BLAS and OpenMP to one thread, torch's and faiss's too."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    # A BLAS on OpenMP, as faiss's is, would change OpenMP's count for torch too.
    pools = ThreadpoolController().select(user_api="blas")
    own = [one["filepath"] for one in pools.info() if one.get("threading_layer") != "openmp"]
    return pools.select(filepath=own)
