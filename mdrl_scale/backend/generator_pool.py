"""A pool of threads that a generator can safely hold while it yields."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def generator_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool that is shut down afterwards, with no wait for its threads to end."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        # The garbage collector closes an abandoned generator at any point of any thread, even one
        # that holds the lock which joining a thread needs.
        pool.shutdown(wait=False, cancel_futures=True)
