"""Talk to the private SLURM that tests/slurm/with-cluster starts."""

import os
import re
import subprocess
import time

import pytest

from tests.support.command import ROOT, environment, until

needs_cluster = [
    pytest.mark.slurm,
    pytest.mark.skipif(
        "MDRL_TEST_CLUSTER" not in os.environ,
        reason="no SLURM of the tests' own: run them through tests/slurm/with-cluster",
    ),
]


def ask(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def sbatch(folder, script, *arguments, options=(), **variables):
    """Submit one of the shipped scripts, and return the job's id."""
    command = ["sbatch", "--parsable", *options, ROOT / "slurm" / script, *arguments]
    return ask(*command, cwd=folder, env=environment(**variables)).strip()


def tasks_of(job):
    lines = ask("scontrol", "--oneliner", "show", "job", job).splitlines()
    return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines if line]


def hurry_requeued():
    """A requeued job is held for two minutes. Start it sooner."""
    listing = ask("squeue", "--noheader", "--array", "--states=PENDING", "--format=%i %r")
    for job, reason in (line.split(maxsplit=1) for line in listing.splitlines()):
        if reason == "BeginTime":
            time.sleep(2)  # a node refuses a start in the second that it ended the last one
            subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"])


def wait(folder, job, expect="COMPLETED"):
    """The job's log and what SLURM knows of each of its tasks, once all have ended."""

    def ended():
        hurry_requeued()
        tasks = tasks_of(job)
        active = {"PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "REQUEUED"}
        return not active & {task["JobState"] for task in tasks} and tasks

    try:
        tasks = until(ended, f"job {job}", pause=0.5)
    finally:
        log = "".join(path.read_text() for path in sorted(folder.glob(f"slurm-{job}[._]*out")))
        print(log)
    assert {task["JobState"] for task in tasks} == {expect}
    return log, tasks
