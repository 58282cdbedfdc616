"""Run `mdrl-scale` as a user does, in a process of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
PATIENCE = 400  # seconds; only a hang should ever reach it
COMMAND = [sys.executable, "-m", "mdrl_scale"]
QUIET = ["device=cpu", "wandb.mode=disabled"]
STAND_IN = {"MDRL_TEST_STAND_IN": "1"}  # see tests/launch/hooks


def environment(**variables):
    """Ours, less any SLURM job that the tests themselves may be running in."""
    kept = {k: v for k, v in os.environ.items() if k == "SLURM_CONF" or not k.startswith("SLURM_")}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of many processes compiles all it imports
    paths = {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "tests/launch/hooks"), str(ROOT)]),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    return kept | paths | {"OMP_NUM_THREADS": "1"} | variables


def begin(folder, *arguments, command=COMMAND, **variables):
    return subprocess.Popen(
        [*command, *map(str, arguments)],
        cwd=folder,
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, expect=0):
    """All that `process` printed, once it has ended with status `expect`."""
    try:
        text, _ = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == expect, text
    return text


def run(folder, *arguments, expect=0, **options):
    return finish(begin(folder, *arguments, **options), expect)


def until(condition, what, pause=0.05):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(pause)
    return result


def waiting_ranks(output, count):
    """The process ids of the stand-in task's ranks, once they all wait for a signal."""
    until(lambda: len(list(output.glob("waiting-*"))) >= count, "the ranks to start")
    return [int(path.name.split("-")[-1]) for path in sorted(output.glob("waiting-*"))]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def metrics(output):
    return json.loads((output / "metrics.json").read_text())


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
