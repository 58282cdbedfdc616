"""One trial of a sweep. It runs in a process of its own, so that a crash ends only that trial."""

import json
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mdrl_scale.config import Config
from mdrl_scale.errors import InputError
from mdrl_scale.launch import failure
from mdrl_scale.launch.children import run_workers
from mdrl_scale.launch.request import Request
from mdrl_scale.launch.signals import WARNINGS, Signals, handled_by
from mdrl_scale.launch.topology import find_topology

RECORDS = ".trials"


@dataclass(frozen=True)
class Sweep:
    """A sweep's folder, which holds a numbered run folder and a record for each trial."""

    folder: Path
    name: str
    origin: str | None = None  # as in `Request`

    def run_trial(
        self, number: int, values: dict[str, Any], check: Callable[[dict[str, Any]], Config]
    ) -> float | None:
        """Run one trial in a worker. Return its `objective`, or None if it fails."""
        error_file = self.folder / RECORDS / f"{number}.error"
        places = {
            "output": str(self.folder / str(number)),
            "cache": values.get("cache") or str(self.folder / "stages"),
        }
        self._record(number, values, "unfinished")
        signals = Signals()
        try:
            request = Request(check(values | places), self.name, str(error_file), self.origin)
        except InputError as error:
            failure.report(error, error_file=str(error_file))
            status = failure.REFUSED
        else:
            with handled_by(signals):
                status = run_workers(request, [{}], signals)
        if status == failure.INTERRUPTED:
            raise KeyboardInterrupt
        words = {0: "done", failure.PREEMPTED: "unfinished", failure.REFUSED: "refused"}
        self._record(number, values, words.get(status, "failed"))
        if signals.received:
            _hand_on(signals)
        return objective(self.metrics(number)) if status == 0 else None

    def metrics(self, number: int) -> dict[str, Any]:
        path = self.folder / str(number) / "metrics.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    def records(self) -> list[dict[str, Any]]:
        """Return each trial's number, settings, status and error, in order."""
        records = []
        for path in (self.folder / RECORDS).glob("[0-9]*.json"):
            error = path.with_suffix(".error")
            message = error.read_text(encoding="utf-8") if error.exists() else None
            records.append(json.loads(path.read_bytes()) | {"error": message})
        return sorted(records, key=lambda record: record["trial"])

    def _record(self, number: int, values: dict[str, Any], status: str) -> None:
        from mdrl_scale.store import write_json

        if find_topology(os.environ).rank == 0:
            record = {"trial": number, "status": status, "settings": values}
            write_json(self.folder / RECORDS / f"{number}.json", record)


def objective(metrics: dict[str, Any]) -> float | None:
    """Return the score by which a trial is ranked.

    A class with too few labels to hold out is left out, as it is in every trial of the sweep.
    """
    measure = metrics.get("maximise", "accuracy")
    if measure != "accuracy":
        return metrics.get(f"estimated_{measure}")
    if metrics.get("estimate_from") == "audit":  # an audit that picks a trial cannot also judge it
        return metrics.get("held_out_accuracy")
    if partial := metrics.get("partial_estimate"):
        return partial["accuracy_of_others"]
    return metrics.get("estimated_accuracy")


def _hand_on(signals: Signals) -> None:
    """Raise the signal again once the trial has saved, for the sweep or submitit to requeue."""
    signal.raise_signal(next((n for n in signals.received if n in WARNINGS), signal.SIGTERM))
    # submitit requeues from rank 0. The other ranks must last until SLURM's TERM follows.
    deadline = time.monotonic() + 60
    with handled_by(signals):
        while signal.SIGTERM not in signals.received and time.monotonic() < deadline:
            time.sleep(0.1)
    raise SystemExit(failure.PREEMPTED)
