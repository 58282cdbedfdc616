"""Run a backbone on threads of its own, while the caller's thread prepares the next pieces."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor

_AHEAD = 2  # pieces that wait for a worker


def run_pieces(
    run: Callable[[Any], Tensor],
    pieces: Iterable[Any],
    device: str,
    is_small: Callable[[Any], bool] = lambda _: False,
) -> list[Tensor]:
    """Return the result of each piece, with no gradient.

    A GPU has one worker, which never waits for a result. On a CPU, each thread takes whole
    pieces, which stay in its core's cache. Too few pieces for that share all threads in turn.
    But a piece that `is_small` takes one, since waking the others would cost more than it saves.
    """
    threads, pieces = torch.get_num_threads(), iter(pieces)
    count, run = threads if device == "cpu" else 1, torch.no_grad()(run)
    first = list(islice(pieces, count))
    shares_threads = len(first) < count and not all(map(is_small, first))
    if device == "cpu" and (threads == 1 or shares_threads):
        return [run(piece) for piece in chain(first, pieces)]
    with ExitStack() as undo:
        if device == "cpu":
            start: tuple[Any, ...] = _use_one_thread, ()
            undo.callback(torch.set_num_threads, threads)  # threads that start later inherit it
            if len(first) < 2:
                _use_one_thread()
                return list(map(run, first))
        else:  # the stream, and with it the GPU, is each thread's own setting
            start = torch.cuda.set_stream, (torch.cuda.current_stream(),)
        workers = ThreadPoolExecutor(count, "backbone", *start)
        undo.callback(workers.shutdown, cancel_futures=True)
        results, running = [], deque[Future[Tensor]]()
        for piece in chain(first, pieces):
            running.append(workers.submit(run, piece))
            if len(running) > count + _AHEAD:
                results.append(running.popleft().result())
        return results + [one.result() for one in running]


def sent(tensor: Tensor, device: str) -> Tensor:
    """Return the tensor on the device. A copy from memory that is not pinned would wait for it."""
    return tensor if device == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def _use_one_thread() -> None:
    torch.get_num_threads()  # a thread's first call takes up the process's setting
    torch.set_num_threads(1)
