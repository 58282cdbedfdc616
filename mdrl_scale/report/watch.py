"""Send a job's progress and results to the terminal or batch log, and to W&B."""

import logging
import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from mdrl_scale.config import Config
from mdrl_scale.config.addresses import by_address
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.summary import summary_lines
from mdrl_scale.report.terminal import BatchLog, Terminal, write_line
from mdrl_scale.report.tracking import Tracker, tracking
from mdrl_scale.runtime.job import Watcher, log
from mdrl_scale.text import as_list, printable

_HEADING_WIDTH = 10


class JobWatcher(Watcher):
    def __init__(self, screen: BatchLog | Terminal, tracker: Tracker, output: str) -> None:
        self._screen, self._tracker, self._output = screen, tracker, output

    @contextmanager
    def progress(self, title: str, total: int | None) -> Iterator[Callable[[int], None]]:
        with self._screen.progress(title, total) as advance:
            yield advance

    def record(self, series: str, values: Mapping[str, float]) -> None:
        self._tracker.record(series, values)

    def finish(self, outcome: Outcome) -> None:
        """Print the closing summary, and give the results to W&B."""
        for line in as_list(outcome.metrics.get("text")):
            for part in line.split("\n"):
                write_line(sys.stdout, printable(part))
        command = outcome.step and outcome.step.command
        for heading, line in summary_lines(outcome.metrics, self._output, outcome.step):
            # A command that is wrapped cannot be pasted.
            write_line(sys.stdout, _laid_out(heading, line, wrapped=line != command))
        self._tracker.results(outcome)


@contextmanager
def watching(config: Config, *, group: str | None = None) -> Iterator[JobWatcher]:
    """Watch one job, on its first rank only. `group` names the sweep that it is a trial of.

    Progress and messages go to standard error, and the summary to standard output.
    """
    live = sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
    screen = Terminal(sys.stderr) if live else BatchLog(sys.stderr)
    level, propagate = log.level, log.propagate
    screen.addFilter(_naming_addresses)
    log.addHandler(screen)
    log.setLevel(min(log.getEffectiveLevel() or logging.INFO, logging.INFO))
    log.propagate = False  # or a handler of the root logger would print each line again
    try:
        with tracking(config, group) as tracker:
            yield JobWatcher(screen, tracker, by_address(config.output))
    finally:
        log.removeHandler(screen)
        log.setLevel(level)
        log.propagate = propagate


def _naming_addresses(record: logging.LogRecord) -> bool:
    record.msg, record.args = by_address(record.getMessage()), ()
    return True


def _laid_out(heading: str, line: str, wrapped: bool) -> str:
    if not wrapped or not sys.stdout.isatty():
        return heading.ljust(_HEADING_WIDTH) + line
    return textwrap.fill(
        line,
        shutil.get_terminal_size().columns,
        initial_indent=heading.ljust(_HEADING_WIDTH),
        subsequent_indent=" " * _HEADING_WIDTH,
        break_long_words=False,
        break_on_hyphens=False,
    )
