"""Real processes round a stand-in task: starting, failing, signals and dying together."""

import os
import signal

import psutil
import pytest
import yaml

from mdrl_scale.launch import failure
from tests.support.command import (
    QUIET,
    STAND_IN,
    begin,
    contents,
    finish,
    has_ended,
    metrics,
    run,
    until,
    waiting_ranks,
)

pytestmark = pytest.mark.slow

TWO = [*QUIET, "trainer.devices=2", "output=run"]


def test_a_job_writes_only_in_its_folder_and_a_refusal_changes_nothing(tmp_path):
    folder = tmp_path / "résultats [1], a=b"
    run(tmp_path, *QUIET, f"output={folder.name}", "seed=4", **STAND_IN)
    assert list(tmp_path.iterdir()) == [folder]
    assert yaml.safe_load((folder / "config.yaml").read_text())["seed"] == 4
    (seen,) = metrics(folder)["ranks"]
    assert (seen["folder"], seen["cache"]) == (str(tmp_path), f"{folder.name}/stages")
    before = contents(tmp_path)
    text = run(tmp_path, "device=cpu", f"output={folder}", "data.id=refuse", expect=2, **STAND_IN)
    assert text == "mdrl-scale: rows.csv has no labels.\n"
    assert contents(tmp_path) == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_a_plain_message(tmp_path):
    text = run(tmp_path, *QUIET, "data.id=fill_disk", expect=1, **STAND_IN)
    assert text.startswith("mdrl-scale: The disk is full")


def test_numpys_short_write_is_a_full_disk_too(capsys):
    failure.report(OSError("4000 requested and 112 written"))
    assert "The disk is full" in capsys.readouterr().err


def test_a_refusal_on_all_ranks_prints_once_and_leaves_nothing(tmp_path):
    text = run(tmp_path, *TWO, "data.id=refuse", expect=2, **STAND_IN)
    assert text == "mdrl-scale: rows.csv has no labels.\n"
    assert contents(tmp_path) == {}


def test_a_failing_rank_ends_the_job_with_its_own_error_alone(tmp_path):
    text = run(tmp_path, *TWO, "data.id=fail", expect=1, **STAND_IN)
    assert text.count("Traceback") == 1
    assert text.endswith("mdrl-scale: rank 1 failed: ZeroDivisionError: the real cause\n")


def test_a_killed_rank_ends_the_job(tmp_path):
    text = run(tmp_path, *TWO, "data.id=crash", expect=1, **STAND_IN)
    assert text.startswith("mdrl-scale: Rank 1 was killed by SIGKILL.")
    assert "Traceback" not in text


@pytest.fixture
def in_an_array(tmp_path):
    """The variables of task 3 of array 70, and an `scontrol` that notes what it is asked."""
    script = tmp_path / "scontrol"
    script.write_text(f'#!/bin/sh\necho "$@" >> "{tmp_path}/asked"\n')
    script.chmod(0o755)
    job = {"SLURM_JOB_ID": "70", "SLURM_ARRAY_JOB_ID": "70", "SLURM_ARRAY_TASK_ID": "3"}
    return job | STAND_IN | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGTERM"])
def test_a_warning_requeues_only_this_array_task_and_term_never_does(name, tmp_path, in_an_array):
    job = begin(tmp_path, *QUIET, "output=run", "data.id=wait", **in_an_array)
    waiting_ranks(tmp_path / "run", 1)
    job.send_signal(getattr(signal, name))
    assert "The same command resumes" in finish(job, expect=75)
    assert list(tmp_path.glob("run/stages/wait-*/unfinished-0/saved"))
    asked = [path.read_text() for path in tmp_path.glob("asked")]
    assert asked == ([] if name == "SIGTERM" else ["requeue 70_3\n"])


def test_workers_hear_the_parents_signal_and_the_same_command_resumes(tmp_path, in_an_array):
    job = begin(tmp_path, *TWO, "data.id=wait", **in_an_array)
    waiting_ranks(tmp_path / "run", 2)
    job.send_signal(signal.SIGUSR2)
    finish(job, expect=75)
    assert (tmp_path / "asked").read_text() == "requeue 70_3\n"
    run(tmp_path, *TWO, "data.id=wait", OMP_NUM_THREADS="", SLURM_CPUS_ON_NODE="2", **in_an_array)
    seen = metrics(tmp_path / "run")["ranks"]
    assert [(s["rank"], s["sum"], s["hydra"]) for s in seen] == [(0, 3, False), (1, 3, False)]
    assert {(s["threads"], s["waiting"]) for s in seen} == {("1", "PASSIVE")}


def test_workers_die_with_a_killed_parent(tmp_path):
    job = begin(tmp_path, *TWO, "data.id=wait", **STAND_IN)
    workers = waiting_ranks(tmp_path / "run", 2)
    job.kill()
    assert "No signal came" not in finish(job, expect=-signal.SIGKILL)
    until(lambda: all(map(has_ended, workers)), "the workers to end")


def test_a_signal_while_workers_start_is_not_fatal(tmp_path):
    job = begin(tmp_path, *TWO, "data.id=wait", **STAND_IN)
    until(psutil.Process(job.pid).children, "the first worker", pause=0.005)
    job.send_signal(signal.SIGUSR1)
    finish(job, expect=75)


def test_a_finished_job_does_not_fail_in_another_ranks_clean_up(tmp_path):
    job = "data.id=abort_at_exit", "trainer.devices=2", "output=run"
    assert "SIGABRT" not in run(tmp_path, *job, *QUIET, **STAND_IN)
    assert len(metrics(tmp_path / "run")["ranks"]) == 2
