"""Progress bars on a terminal, and plain lines in a batch log. Nothing is read as markup."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from mdrl_scale.report.words import duration
from mdrl_scale.text import printable

_SECONDS_BETWEEN_LINES = 15.0


def write_line(stream: TextIO, line: str) -> None:
    """Print a line. Neither an ASCII locale nor a closed pipe makes the job fail."""
    with suppress(OSError):
        print(_encodable(line, stream), file=stream, flush=True)


class BatchLog(logging.Handler):
    """Writes time-stamped lines, and reports progress only after a while with no line."""

    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._stream, self._clock = stream, clock
        self._last_line = clock()
        self._titles: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        for line in _lines(self.format(record), record):
            self._say(line)

    @contextmanager
    def progress(self, title: str, total: int | None) -> Iterator[Callable[[int], None]]:
        self._titles.append(printable(title))
        path, start = " > ".join(self._titles), self._clock()
        done, announced = 0, False

        def advance(units: int) -> None:
            nonlocal done, announced
            done += units
            now = self._clock()
            if now - self._last_line < _SECONDS_BETWEEN_LINES:
                return
            announced = True
            if total and 0 < done <= total:
                left = duration((now - start) * (total - done) / done)
                self._say(f"{path}: {done:,} of {total:,}, about {left} left")
            else:
                self._say(f"{path}: {done:,}")

        try:
            yield advance
        finally:
            self._titles.pop()
        if announced:
            self._say(f"{path}: done in {duration(self._clock() - start)}")

    def _say(self, line: str) -> None:
        self._last_line = self._clock()
        write_line(self._stream, f"{time.strftime('%H:%M:%S')} {line}")


class Terminal(logging.Handler):
    """Shows one bar for each piece of work under way, below the messages."""

    def __init__(self, stream: TextIO) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self._stream = stream
        self._console = Console(file=stream, markup=False, emoji=False, highlight=False)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(text_format_no_percentage="{task.completed:,.0f}"),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else None
        with suppress(OSError):
            for line in _lines(self.format(record), record):
                self._console.print(_encodable(line, self._stream), style=style, soft_wrap=True)

    @contextmanager
    def progress(self, title: str, total: int | None) -> Iterator[Callable[[int], None]]:
        depth = len(self._bars.task_ids)
        description = "  " * depth + _encodable(printable(title, 60), self._stream)
        task = self._bars.add_task(description, total=total)
        try:
            self._bars.start()
            yield lambda units: self._bars.advance(task, units)
        finally:
            self._bars.remove_task(task)
            if not depth:
                self._bars.stop()


def _lines(message: str, record: logging.LogRecord) -> list[str]:
    """Split a traceback into lines. In any other message, a line break is part of a name."""
    if record.levelno >= logging.WARNING:
        message = f"{record.levelname.capitalize()}: {message}"
    return [printable(line) for line in (message.split("\n") if record.exc_info else [message])]


def _encodable(text: str, stream: TextIO) -> str:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
