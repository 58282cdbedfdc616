"""Why a GPU is not used, when that is worth a warning, and the trial of faiss on it."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mdrl_scale.backend import device, faiss_probe, unused_gpu
from mdrl_scale.graph import knn_graph
from mdrl_scale.propagate import harmonic
from mdrl_scale.propagate.boosted import boosted
from tests.support.cupy_double import pretend_gpu


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    """No GPU, no nvidia-smi and no job. `tmp_path` stands for both /dev and the PATH."""
    for name in [name for name in os.environ if name.startswith(("SLURM_", "CUDA_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(unused_gpu, "_DEVICE_FILES", tmp_path)
    faiss_probe.failure.cache_clear()
    yield
    faiss_probe.failure.cache_clear()


def cupy_with(monkeypatch, driver, built=13000):
    def count():
        if driver // 1000 < built // 1000:
            raise RuntimeError("cudaErrorInsufficientDriver")
        return 1

    runtime = SimpleNamespace(
        getDeviceCount=count, driverGetVersion=lambda: driver, runtimeGetVersion=lambda: built
    )
    cupy = SimpleNamespace(cuda=SimpleNamespace(runtime=runtime))
    monkeypatch.setitem(sys.modules, "cupy", cupy)


@pytest.mark.parametrize(
    ("driver", "cupy_cuda", "torch_cuda", "cause"),
    [
        (12040, 13000, "13.0", "serves CUDA 12.4, and this cupy .* driver 580 or later"),
        (12080, 12090, "13.0", "serves CUDA 12.8, and this torch .* driver 580 or later"),
        (0, 13000, "13.0", "no NVIDIA driver"),
        (13000, 13000, None, "built without CUDA"),
        (13000, None, "13.0", r"cupy is not installed: install mdrl-scale\[gpu\]"),
    ],
)
def test_the_cause_is_named(monkeypatch, driver, cupy_cuda, torch_cuda, cause):
    if cupy_cuda:
        cupy_with(monkeypatch, driver, cupy_cuda)
    else:
        monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(torch.version, "cuda", torch_cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    assert device.resolve_device("auto") == "cpu"
    with pytest.raises(ValueError, match=cause) as refusal:
        device.resolve_device("cuda")
    assert device.why_no_cuda() in str(refusal.value)
    assert device.why_no_cuda() in unused_gpu.unused_gpu("auto")[0]


@pytest.mark.parametrize(
    ("variables", "on_auto", "on_cpu"),
    [
        ({}, False, False),
        ({"SLURM_JOB_ID": "7", "SLURM_GPUS_ON_NODE": "0"}, False, False),
        ({"SLURM_JOB_GPUS": "0"}, True, True),
        ({"SLURM_STEP_GPUS": "2,3"}, True, True),
        ({"SLURM_GPUS_ON_NODE": "1"}, True, True),
        ({"CUDA_VISIBLE_DEVICES": "1"}, True, False),
        ({"SLURM_JOB_GPUS": "0", "CUDA_VISIBLE_DEVICES": ""}, False, False),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, False, False),
    ],
)
def test_only_a_gpu_that_the_job_has_is_missed(monkeypatch, variables, on_auto, on_cpu):
    cupy_with(monkeypatch, driver=12040)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    warned = [unused_gpu.unused_gpu(asked) is not None for asked in ("auto", "cpu")]
    assert warned == [on_auto, on_cpu]


@pytest.mark.parametrize(
    ("file", "says", "present"),
    [
        ("nvidia3", "", True),
        ("nvidiactl", "", False),
        ("nvidia-smi", "GPU 0: NVIDIA A100 (UUID: GPU-1)", True),
        ("nvidia-smi", "No devices found.", False),
    ],
)
def test_a_gpu_is_found_with_no_cupy(monkeypatch, tmp_path, file, says, present):
    monkeypatch.setitem(sys.modules, "cupy", None)
    (tmp_path / file).write_text(f"#!/bin/sh\necho '{says}'\n")
    (tmp_path / file).chmod(0o755)
    assert (unused_gpu.unused_gpu("auto") is not None) == present
    assert unused_gpu.unused_gpu("cpu") is None


def test_a_gpu_in_use_is_no_warning(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pretend_gpu():
        assert unused_gpu.unused_gpu("auto") is None


@pytest.mark.parametrize(
    ("probe", "words"),
    [
        ("pass", None),
        ("import os; os._exit(134)", "exit status 134"),
        ("raise RuntimeError('no kernel image')", "RuntimeError: no kernel image"),
    ],
)
def test_the_probes_error_is_kept(monkeypatch, probe, words):
    monkeypatch.setattr(faiss_probe, "_PROBE", probe)
    assert faiss_probe.failure(0) == words


@pytest.mark.parametrize(("visible", "seen"), [(None, "1"), ("4,6", "6"), ("GPU-a,GPU-b", "GPU-b")])
def test_the_probe_sees_only_its_gpu(monkeypatch, visible, seen):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    probe = "import os, sys; sys.exit(os.environ['CUDA_VISIBLE_DEVICES'])"
    monkeypatch.setattr(faiss_probe, "_PROBE", probe)
    assert faiss_probe.failure(1) == seen


@pytest.mark.parametrize("gpu", [0, 1])
def test_an_exclusive_gpu_is_probed_before_it_is_held(monkeypatch, tmp_path, gpu):
    held = tmp_path / "held"
    probe = f"import os; assert not os.path.exists({str(held)!r}), 'busy or unavailable'"
    monkeypatch.setattr(faiss_probe, "_PROBE", probe)
    monkeypatch.setattr(torch.cuda, "set_device", lambda gpu: held.touch())
    with pretend_gpu(exclusive=True):
        if gpu:  # as a rank does
            device.take_gpu(gpu)
        else:
            device.resolve_device("auto")
            held.touch()
    assert faiss_probe.failure(gpu) is None
    assert "exclusive-process mode" in faiss_probe.failure(2)


def test_a_shared_gpu_is_not_probed_until_search_needs_it():
    with pretend_gpu():
        device.resolve_device("auto")
    assert faiss_probe.failure.cache_info().currsize == 0


def test_gpus_are_counted_by_cuda_and_not_by_nvml(monkeypatch):
    """Under MIG, NVML counts every card, and CUDA offers one instance."""
    count, offered = [4], [SimpleNamespace(uuid="instance")]
    monkeypatch.setattr(torch.cuda, "init", lambda: count.append(1))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count[-1])
    monkeypatch.setattr(torch.cuda, "get_device_properties", offered.__getitem__)
    assert device.visible_gpus() == ["instance"]


@pytest.mark.parametrize(
    "call",
    [
        lambda X, W, y, **device: knn_graph(X, 3, **device),
        lambda X, W, y, **device: harmonic(W, y, **device),
        lambda X, W, y, **device: boosted(W, y, X, 0.5, trees=2, **device),
    ],
)
def test_the_functions_warn_of_an_idle_gpu(monkeypatch, recwarn, call):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    arguments = np.arange(24.0).reshape(12, 2), 1 - np.eye(12), np.arange(12) % 3 - 1
    call(*arguments, device="cpu")
    assert not recwarn
    with pytest.warns(UserWarning, match="runs on the CPU, as cupy is not installed"):
        call(*arguments)
