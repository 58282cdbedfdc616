"""Handle the signals that ask a job to stop. Stages only look at `job.stop`."""

import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

# A scheduler warns with USR1 or USR2. TERM may be `scancel`, so it never leads to a requeue.
WARNINGS = tuple(getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name))
STOPS = (*WARNINGS, signal.SIGTERM)


class Signals:
    """A handler that notes each stop signal, and passes it on to this process's children."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.received: list[int] = []
        self.children: list[subprocess.Popen[bytes]] = []

    @property
    def warned(self) -> bool:
        """Whether the scheduler has warned of the time limit, so that the job should requeue."""
        return any(number in WARNINGS for number in self.received)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        first = not self.received
        self.received.append(number)
        if first:  # `set` takes a lock, and one handler can interrupt another
            self.stop.set()
        for child in self.children:
            child.send_signal(number)

    def adopt(self, child: "subprocess.Popen[bytes]") -> None:
        """Pass signals on to `child`, including those that came before it started."""
        self.children.append(child)
        for number in self.received:
            child.send_signal(number)


def handle(handler: Callable[[int, FrameType | None], None]) -> dict[int, Any]:
    """Send the stop signals to `handler`, and return the handlers that it replaces."""
    replaced = {int(number): signal.signal(number, handler) for number in STOPS}
    _mask(block=False)
    return replaced


@contextmanager
def handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    replaced = handle(handler)
    try:
        yield
    finally:
        for number, earlier in replaced.items():
            signal.signal(number, earlier)


@contextmanager
def held_back() -> Iterator[None]:
    """Block the stop signals, so that none kills a new child before it has called `handle`."""
    _mask(block=True)
    try:
        yield
    finally:
        _mask(block=False)


def _mask(*, block: bool) -> None:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK if block else signal.SIG_UNBLOCK, STOPS)
