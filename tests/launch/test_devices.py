"""Real processes settle on a device, with a stand-in for their GPUs."""

import sys

import pytest

from tests.support.command import ROOT, STAND_IN, metrics, run

pytestmark = pytest.mark.slow


def on_two_gpus(folder, how, *settings, expect=0):
    job = "wandb.mode=disabled", "trainer.devices=2", "output=run", *settings
    gpus = {"MDRL_TEST_GPUS": how, "CUDA_VISIBLE_DEVICES": "4,5"}
    return run(folder, *job, expect=expect, **gpus, **STAND_IN)


def settled(folder):
    ranks = metrics(folder / "run")["ranks"]
    return [(seen["device"], seen["gpu"], seen["backend"]) for seen in ranks]


def test_ranks_with_gpus_take_one_each(tmp_path):
    on_two_gpus(tmp_path, "working")
    assert settled(tmp_path) == [("cuda", gpu, "cpu:gloo,cuda:nccl") for gpu in "45"]
    assert metrics(tmp_path / "run")["warnings"] == []


def test_one_rank_with_no_gpu_takes_all_to_the_cpu_and_is_named(tmp_path):
    text = on_two_gpus(tmp_path, "no driver on rank 1")
    assert settled(tmp_path) == [("cpu", None, "gloo")] * 2
    (warning,) = metrics(tmp_path / "run")["warnings"]
    assert "on rank 1" in warning["message"] and "no NVIDIA driver" in warning["message"]
    assert warning["message"] in text


def test_one_rank_with_no_gpu_refuses_a_job_that_needs_them(tmp_path):
    text = on_two_gpus(tmp_path, "no driver on rank 1", "device=cuda", expect=2)
    assert text.startswith("mdrl-scale: device=cuda needs a GPU for every rank, but on rank 1")
    assert text.count("\n") == 1


@pytest.mark.parametrize(
    ("how", "cause"), [("refusing", "invalid device ordinal"), ("hanging", "no answer in 10 s")]
)
def test_gpus_that_cannot_talk_end_the_job_before_any_work(tmp_path, how, cause):
    text = on_two_gpus(tmp_path, how, "trainer.heartbeat_seconds=10", expect=1)
    assert cause in text and "--gres-flags=allow-task-sharing" in text
    assert "Traceback" not in text
    assert list(tmp_path.iterdir()) == []


def test_a_lone_process_warns_of_an_idle_gpu(tmp_path):
    job = "wandb.mode=disabled", "device=cpu", "output=run"
    text = run(tmp_path, *job, SLURM_JOB_GPUS="0", CUDA_VISIBLE_DEVICES="0", **STAND_IN)
    (warning,) = metrics(tmp_path / "run")["warnings"]
    assert "leaves it idle" in warning["message"] and warning["message"] in text


def test_a_job_on_the_cpu_does_not_load_the_rest_of_cupy():
    pytest.importorskip("cupy")
    script = (
        "import cupy, inspect, sys\n"
        "from mdrl_scale.launch.interpreter import drop_lazy_cupy\n"
        "drop_lazy_cupy()\n"
        "inspect.getmodule(sys._getframe())\n"
        "print([name for name in sys.modules if name.startswith(('cupyx.', 'cupy.testing.'))])"
    )
    assert run(ROOT, "-c", script, command=[sys.executable]).strip() == "[]"
