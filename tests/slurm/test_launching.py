"""The shipped scripts, srun, submitit and torchrun, round a stand-in task."""

import os
import re
import signal
import sys

import pytest

from mdrl_scale.backend.device import why_no_cuda
from tests.support.cluster import ask, hurry_requeued, needs_cluster, sbatch, tasks_of, wait
from tests.support.command import (
    COMMAND,
    QUIET,
    STAND_IN,
    begin,
    finish,
    metrics,
    run,
    until,
    waiting_ranks,
)

pytestmark = needs_cluster


def test_the_one_node_and_one_gpu_scripts_run(tmp_path):
    ranks = sbatch(tmp_path, "one_node.sbatch", *QUIET, **STAND_IN)
    smaller = ["--gpus-per-node=0", "--cpus-per-task=2"]
    alone = sbatch(tmp_path, "one_gpu.sbatch", *QUIET, options=smaller, **STAND_IN)
    for job, sums in ((ranks, [3, 3]), (alone, [1])):
        wait(tmp_path, job)
        assert [seen["sum"] for seen in metrics(tmp_path / "runs" / job)["ranks"]] == sums


def test_a_mismatch_fails_at_once_with_the_line_to_use(tmp_path):
    job = sbatch(tmp_path, "many_nodes.sbatch", "trainer.devices=2", **STAND_IN)
    log, (task,) = wait(tmp_path, job, "FAILED")
    assert log.count("Use: srun --kill-on-bad-exit --nodes=2 --ntasks-per-node=2 mdrl-scale") == 1
    assert task["Restarts"] == "0"
    assert not (tmp_path / "runs").exists()


def test_a_failing_rank_ends_the_job_with_its_own_error_alone(tmp_path):
    job = sbatch(tmp_path, "many_nodes.sbatch", *QUIET, "data.id=fail", **STAND_IN)
    log, _ = wait(tmp_path, job, "FAILED")
    assert log.count("Traceback") == 1
    assert "mdrl-scale: rank 1 failed: ZeroDivisionError: the real cause" in log


def test_a_refusal_on_two_nodes_prints_once_and_leaves_nothing(tmp_path):
    job = sbatch(tmp_path, "many_nodes.sbatch", *QUIET, "data.id=refuse", **STAND_IN)
    log, _ = wait(tmp_path, job, "FAILED")
    assert (log.count("has no labels"), log.count("Traceback")) == (1, 0)
    assert not (tmp_path / "runs").exists()


def test_only_the_signalled_task_of_an_array_is_requeued(tmp_path):
    arguments = "seeds", *QUIET, "data.id=wait"
    slow = STAND_IN | {"MDRL_TEST_SAVE_SECONDS": "2"}  # SLURM must leave it the time to save
    job = sbatch(tmp_path, "array.sbatch", *arguments, options=["--array=0-1"], **slow)
    for task in "01":
        waiting_ranks(tmp_path / "seeds" / task, 1)

    def state(task):
        (found,) = (t for t in tasks_of(job) if t["ArrayTaskId"] == task)
        return found["JobState"], found["Restarts"]

    ask("scancel", "--signal=USR1", f"{job}_1")  # the last task has the array's own id
    until(lambda: hurry_requeued() or state("1") == ("COMPLETED", "1"), "task 1", pause=0.5)
    assert state("0") == ("RUNNING", "0")
    ask("scancel", f"{job}_0")
    until(lambda: state("0") == ("CANCELLED", "0"), "task 0 to end for good", pause=0.5)
    assert list(tmp_path.glob("seeds/stages/wait-*/unfinished-0/saved"))


def test_a_submitit_trial_on_two_nodes_is_requeued_and_another_may_crash(tmp_path):
    shape = "hydra.launcher.nodes=2", "trainer.num_nodes=2", "hydra.launcher.name=trial"
    arguments = "-m", *QUIET, "hydra/launcher=submitit_slurm", *shape, "data.id=wait,crash"
    sweep = begin(tmp_path, *arguments, "output=s", **STAND_IN)
    try:
        waiting_ranks(tmp_path / "s/0", 2)
        array = ask("squeue", "--noheader", "--name=trial", "--format=%F").split()[0]
        ask("scancel", "--signal=USR2", f"{array}_0")
        until(lambda: hurry_requeued() or sweep.poll() is not None, "the sweep", pause=0.5)
    finally:
        sweep.kill()
    assert "Trial 1:" in finish(sweep, expect=1)
    assert [seen["sum"] for seen in metrics(tmp_path / "s/0")["ranks"]] == [3, 3]
    assert {t["ArrayTaskId"]: t["Restarts"] for t in tasks_of(array)} == {"0": "1", "1": "0"}
    scripts = [path.read_text() for path in tmp_path.glob("s/.submitit/*/*_submission.sh")]
    assert scripts and all(re.search("^srun .*--kill-on-bad-exit", text, re.M) for text in scripts)


def test_a_slow_save_on_two_nodes_is_not_cut_short_by_the_first_exit(tmp_path):
    slow = STAND_IN | {"MDRL_TEST_SAVE_SECONDS": "5"}
    job = sbatch(tmp_path, "many_nodes.sbatch", "device=cpu", "data.id=wait", "output=run", **slow)
    waiting_ranks(tmp_path / "run", 2)
    ask("scancel", "--signal=USR1", job)
    _, (task,) = wait(tmp_path, job)
    assert task["Restarts"] == "1"
    assert len(list(tmp_path.glob("run/waiting-*"))) == 2  # both found their saved work


@pytest.mark.parametrize("frozen", [0, 1])  # the first holds the store
def test_a_frozen_rank_ends_the_job(tmp_path, frozen):
    arguments = *QUIET, "data.id=wait", "trainer.heartbeat_seconds=10", "output=run"
    job = sbatch(tmp_path, "many_nodes.sbatch", *arguments, **STAND_IN)
    os.kill(waiting_ranks(tmp_path / "run", 2)[frozen], signal.SIGSTOP)
    log, _ = wait(tmp_path, job, "FAILED")
    assert f"Rank {frozen} has given no sign of life" in log


def srun(folder, *options_and_settings, **variables):
    """Two tasks on one node."""
    options = [word for word in options_and_settings if word.startswith("--")]
    settings = [word for word in options_and_settings if word not in options]
    command = ["srun", "--kill-on-bad-exit", "--nodes=1", "--ntasks=2", *options, *COMMAND]
    return run(folder, *settings, "wandb.mode=disabled", command=command, **variables)


ON_GPUS = "trainer.devices=2", "output=run"


@pytest.mark.parametrize(
    "options", ["--gres=gpu:2", "--gpus-per-task=1", "--gres=gpu:2 --gpu-bind=map_gpu:1,0"]
)
def test_each_task_takes_its_own_gpu_however_they_are_bound(tmp_path, options):
    srun(tmp_path, *options.split(), *ON_GPUS, MDRL_TEST_GPUS="working", **STAND_IN)
    taken = [seen["gpu"] for seen in metrics(tmp_path / "run")["ranks"]]
    assert taken == (["1", "0"] if "map_gpu" in options else ["0", "1"])


def test_tasks_bound_to_the_same_gpu_are_refused(tmp_path):
    options = "--gres=gpu:2", "--gpu-bind=map_gpu:0,0"
    text = srun(tmp_path, *options, *ON_GPUS, expect=2, MDRL_TEST_GPUS="working", **STAND_IN)
    assert text.count("Each rank needs a GPU of its own") == 1


@pytest.mark.skipif(why_no_cuda() is None, reason="there is a GPU")
def test_an_allocated_gpu_that_cannot_be_used_is_named_once(tmp_path):
    text = srun(tmp_path, "--gpus-per-task=1", *ON_GPUS, **STAND_IN)
    assert "There is a GPU, but the job runs on the CPU, as on rank 0" in text
    assert len(metrics(tmp_path / "run")["warnings"]) == 1


def test_the_doctor_tests_the_tasks_that_were_started(tmp_path):
    command = ["srun", "--kill-on-bad-exit", "--nodes=2", "--ntasks-per-node=1", *COMMAND]
    text = run(tmp_path, "task=doctor", "device=cpu", command=command)
    assert len(re.findall(r"^rank [01]:   DDP training .* ok", text, re.M)) == 2
    assert "ready, on cpu, with 2 ranks" in text


def test_torchrun_starts_the_ranks(tmp_path):
    # Here because torchrun listens on every address, and this network has only loopback.
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "mdrl_scale"]
    run(tmp_path, *QUIET, "trainer.devices=2", "output=run", command=command, **STAND_IN)
    assert [seen["sum"] for seen in metrics(tmp_path / "run")["ranks"]] == [3, 3]
