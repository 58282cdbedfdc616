"""Wait for native code that cannot be interrupted, and still answer a stop signal."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

from mdrl_scale.errors import Preempted

T = TypeVar("T")
R = TypeVar("R")

_POLL_SECONDS = 0.1


def map_until_stopped(
    function: Callable[[T], R], tasks: Sequence[T], stop: threading.Event
) -> list[R]:
    """Return the result of each task, all run at once, or raise `Preempted` when `stop` is set.

    `function` must release the GIL, and write no file: a stopped job leaves it running.
    """

    def work(task: T, future: Future[R]) -> None:
        try:
            future.set_result(function(task))
        except BaseException as error:  # a panic in Rust is no Exception
            future.set_exception(error)

    futures = [Future[R]() for _ in tasks]
    for pair in zip(tasks, futures, strict=True):
        # A pool's threads would keep the process alive until they had finished.
        threading.Thread(target=work, args=pair, daemon=True).start()
    while wait(futures, _POLL_SECONDS).not_done:
        if stop.is_set():
            raise Preempted
    return [future.result() for future in futures]
