"""Interrupt the real pipeline at exact points, where a signal from outside would be a race.

MDRL_TEST_INTERRUPT holds JSON: {"notes": FOLDER, "points": [[STAGE, CHECK, HOW], ...]}. The points
act in turn, each once over all restarts, at that stage's CHECK-th `stop_if_asked`. The stage
"write" counts files written but not yet renamed. HOW is "scancel" or "kill".
Every stage that is computed, and each check in it, is noted in FOLDER/trace.
"""

import itertools
import json
import os
import signal
import subprocess
from pathlib import Path

PLAN = json.loads(os.environ["MDRL_TEST_INTERRUPT"])
NOTES = Path(PLAN["notes"])


def install(job_class):
    stage, stop_if_asked = job_class.stage, job_class.stop_if_asked
    running = []  # [name, checks so far] of each stage in progress, the innermost last

    def watched_stage(job, name, key, compute):
        def watched_compute(inner):
            running.append([name, 0])
            result = compute(inner)
            running.pop()
            note(job, f"finished {name}")
            return result

        return stage(job, name, key, compute if job.cache is None else watched_compute)

    def watched_stop_if_asked(job, save=None):
        if running and job.scratch is not None:
            running[-1][1] += 1
            name, checks = running[-1]
            note(job, f"check {name}")
            if job.ranks.first:
                interrupt_if_due(name, checks, job)
        stop_if_asked(job, save)

    def watched_fsync(descriptor):
        interrupt_if_due("write", next(writes), None)
        fsync(descriptor)

    fsync, writes, os.fsync = os.fsync, itertools.count(1), watched_fsync
    job_class.stage, job_class.stop_if_asked = watched_stage, watched_stop_if_asked


def note(job, line):
    if job.ranks.first:
        with (NOTES / "trace").open("a") as trace:
            trace.write(line + "\n")


def interrupt_if_due(name, checks, job):
    done = len(list(NOTES.glob("point-*")))
    if done == len(PLAN["points"]) or (job is not None and job.stop.is_set()):
        return
    stage, check, how = PLAN["points"][done]
    if (name, checks) != (stage, check):
        return
    (NOTES / f"point-{done}").touch()
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    subprocess.run(["scancel", "--signal=USR2", os.environ["SLURM_JOB_ID"]])  # it gets one too
    if not job.stop.wait(120):
        raise TimeoutError("The signal did not arrive.")
