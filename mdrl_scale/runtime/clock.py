"""Measure the seconds and the peak memory of each stage."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """Times the stages. A nested stage's time counts only for itself, so the seconds add up."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.memory_mb: dict[str, float] = {}
        self._open: list[str] = []
        self._since = time.perf_counter()

    @contextmanager
    def measure(self, stage: str) -> Iterator[None]:
        self._charge()
        self._open.append(stage)
        try:
            yield
        finally:
            self._charge()
            self._open.pop()

    @contextmanager
    def watching_memory(self) -> Iterator[None]:
        """Sample this process's resident memory twenty times a second."""
        import psutil

        process, finished = psutil.Process(), threading.Event()

        def watch() -> None:
            while not finished.wait(0.05):
                for stage in self._open[-1:]:
                    resident = round(process.memory_info().rss / 1e6)
                    self.memory_mb[stage] = max(self.memory_mb.get(stage, 0), resident)

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()

    def _charge(self) -> None:
        """Add the time since the last call to the innermost open stage."""
        now = time.perf_counter()
        for stage in self._open[-1:]:
            self.seconds[stage] = self.seconds.get(stage, 0.0) + now - self._since
        self._since = now
