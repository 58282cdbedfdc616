"""Predict concurrent requests together, on one thread beside the event loop."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

from mdrl_scale.errors import InputError

Request = list[dict[str, Any]]  # its rows
Work = Callable[[Sequence[Request]], list[bytes]]


@dataclass
class Batches:
    """A batch is whatever came while the last was predicted, so a lone request never waits."""

    work: Work
    worker: Executor
    most_rows: int = 4096  # a batch takes no further request once it has so many
    _waiting: deque[tuple[Request, asyncio.Future[bytes]]] = field(default_factory=deque)
    _running: asyncio.Task[None] | None = None

    async def answer(self, request: Request) -> bytes:
        """Return the work's result for this request, or raise what it raises for it alone."""
        self._waiting.append((request, asyncio.get_running_loop().create_future()))
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        # With a name, the future would form a cycle with its error, and keep the rows alive.
        return await self._waiting[-1][1]

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            requests, futures = zip(*self._next_batch(), strict=True)
            results = await loop.run_in_executor(self.worker, _isolating, self.work, requests)
            for future, result in zip(futures, results, strict=True):
                if not future.cancelled():
                    is_error = isinstance(result, Exception)
                    (future.set_exception if is_error else future.set_result)(result)

    def _next_batch(self) -> list[tuple[Request, asyncio.Future[bytes]]]:
        batch, rows = [], 0
        while self._waiting and rows < self.most_rows:
            batch.append(self._waiting.popleft())
            rows += len(batch[-1][0])
        return batch


def _isolating(work: Work, requests: Sequence[Request]) -> Sequence[Any]:
    """Return each request's result or error. A batch that fails is halved, to spare the others."""
    try:
        return work(requests)
    except Exception as error:
        if len(requests) == 1:  # a refusal needs no traceback, which would hold the whole batch
            return [InputError(str(error)) if isinstance(error, InputError) else error]
    half = len(requests) // 2
    return [*_isolating(work, requests[:half]), *_isolating(work, requests[half:])]
