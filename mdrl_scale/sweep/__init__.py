"""Sweeps: claim a folder, run each trial as a job in it, and compare the trials."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from types import FrameType

from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.launch import failure, output
from mdrl_scale.launch.rank import after_preemption
from mdrl_scale.launch.signals import Signals, handled_by
from mdrl_scale.launch.topology import find_topology
from mdrl_scale.sweep.trial import RECORDS, Sweep


def run_sweep(
    folder: Path, run_trials: Callable[[Sweep], None], signals: Signals, origin: str | None = None
) -> int:
    """Run a sweep in `folder`. Return the exit status, which is 0 only if every trial finished.

    New trials start with the answers that the run folder `origin` remembers, or else `folder`.
    """
    from mdrl_scale.store import content_key
    from mdrl_scale.sweep.comparison import compare

    if find_topology(os.environ).size > 1:
        raise InputError(
            "Start a sweep from one process, not from several tasks. To give each trial a SLURM "
            "job of its own, add hydra/launcher=submitit_slurm."
        )

    def stop_now(number: int, frame: FrameType | None) -> None:
        already_stopping = signals.stop.is_set()
        signals(number, frame)
        if not already_stopping:
            raise Preempted

    # The same name after a requeue, and another for a namesake elsewhere.
    whole_path = folder.resolve()
    name = f"{whole_path.name}-{content_key(str(whole_path))[:6]}"
    sweep = Sweep(folder, name, origin or str(folder))
    try:
        with output.claim(folder):
            shutil.rmtree(folder / RECORDS, ignore_errors=True)
            try:
                with handled_by(stop_now):
                    if signals.stop.is_set():
                        raise Preempted
                    run_trials(sweep)
            finally:
                compare(sweep)
    except Preempted:
        after_preemption(signals)
        return failure.PREEMPTED
    statuses = {record["status"] for record in sweep.records()}
    if statuses == {"refused"}:
        return failure.REFUSED
    return 0 if statuses == {"done"} else failure.FAILED
