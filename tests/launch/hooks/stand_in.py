"""A quick task in place of the pipeline, for tests of launching. `data.id` says how it behaves."""

import atexit
import json
import os
import signal
import sys
import time
from pathlib import Path

from mdrl_scale.errors import InputError
from mdrl_scale.report.outcome import Outcome


def run_task(config, job):
    output, ranks, behaviour = Path(config.output), job.ranks, config.data.id
    last = ranks.rank == ranks.size - 1
    if behaviour == "refuse":
        raise InputError("rows.csv has no labels.")
    if behaviour == "fail" and last:
        raise ZeroDivisionError("the real cause")
    if behaviour == "crash" and last:
        os.kill(os.getpid(), signal.SIGKILL)
    if behaviour == "abort_at_exit" and last:  # as a thread of the process group sometimes does
        atexit.register(os.abort)
    if behaviour == "stuck":  # as in a collective of NCCL's, which sees no connection close
        (output / f"waiting-{ranks.rank}-{os.getpid()}").touch()
        time.sleep(1000)
    if behaviour == "long" and ranks.first:
        (output / f"waiting-0-{os.getpid()}").touch()
        deadline = time.monotonic() + 2 * config.trainer.heartbeat_seconds
        while time.monotonic() < deadline:
            pass
    if behaviour == "fill_disk":
        Path("/dev/full").write_text("more")
    if behaviour == "wait":
        job.stage("wait", config.seed, lambda job: wait_for_a_signal(job, output))
    seen = {
        "rank": ranks.rank,
        "sum": int(ranks.sum(ranks.rank + 1)),
        "device": job.device,
        "gpu": os.environ.get("MDRL_TEST_TAKEN"),
        "backend": os.environ.get("MDRL_TEST_BACKEND"),
        "cache": str(job.cache),
        "hydra": "hydra" in sys.modules,
        "threads": os.environ["NUMBA_NUM_THREADS"],
        "waiting": os.environ["OMP_WAIT_POLICY"],
        "folder": os.getcwd(),
    }
    metrics = {
        "task": config.task,
        "estimated_accuracy": 0.9 - abs((config.graph.k or 10) - 10) / 100,
        "seconds": {"total": 1.0},
        "warnings": job.warnings,
        "ranks": ranks.gather(seen),
    }
    if ranks.first:
        (output / "metrics.json").write_text(json.dumps(metrics))
        if config.task == "label":
            (output / "model").mkdir(exist_ok=True)
    return Outcome(metrics)


def wait_for_a_signal(job, output):
    saved = job.scratch / "saved"

    def save():
        time.sleep(float(os.environ.get("MDRL_TEST_SAVE_SECONDS", 0)))
        saved.touch()

    if not saved.exists():
        (output / f"waiting-{job.ranks.rank}-{os.getpid()}").touch()
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            job.stop_if_asked(save)
            time.sleep(0.05)
        raise TimeoutError("No signal came.")
    return {}
