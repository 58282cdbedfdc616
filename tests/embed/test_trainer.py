"""What the job assumes of Lightning. These must pass before its version's bound is raised."""

import logging
import os
import signal
import sys

import numpy as np
import pytest
import torch
from pytorch_lightning.accelerators import CPUAccelerator, CUDAAccelerator

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.embed.module import Siamese
from mdrl_scale.runtime.job import Job
from tests.support.embedding import blobs, fit
from tests.support.ranks import on_ranks

X, Y = blobs()
SIGNALS = [signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT]
HOOKS = ["setup", "on_fit_start", "on_train_start", "on_train_batch_start", "on_fit_end"]
STEPS = 3
STARTS_A_PROCESS = {"subprocess.Popen", "os.fork", "os.posix_spawn", "os.system", "os.exec"}
SMALLEST = float(np.finfo(np.float32).smallest_subnormal)


def signalled_fit(ranks, under_slurm):
    """Every signal is raised in each hook and after the fit: what the job's handler received."""
    received = []

    def handler(number, frame):
        received.append(number)

    def raise_all(*_, **__):
        for number in SIGNALS:
            assert signal.getsignal(number) is handler
            signal.raise_signal(number)

    earlier = {number: signal.signal(number, handler) for number in SIGNALS}
    try:
        with pytest.MonkeyPatch.context() as patch:
            slurm = {"NTASKS": ranks.size, "PROCID": ranks.rank, "LOCALID": ranks.rank, "NODEID": 0}
            for name, value in {**slurm, "JOB_NAME": "job"}.items() if under_slurm else ():
                patch.setenv(f"SLURM_{name}", str(value))
            for hook in HOOKS:
                patch.setattr(Siamese, hook, raise_all)
            fit(X, Y, Job(ranks=ranks), steps=STEPS)
        raise_all()
    finally:
        for number, before in earlier.items():
            signal.signal(number, before)
    return received


def mean_of_the_smallest_gradients(ranks):
    """DDP's own mean halves each rank's gradient in float32, which turns these into zeros."""
    seen = []

    def replace_gradients(module):
        for weights in module.parameters():
            weights.register_hook(lambda gradient: torch.full_like(gradient, SMALLEST))

    def look(module, optimiser):
        seen.extend(value for p in module.parameters() for value in p.grad.unique().tolist())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Siamese, "on_train_start", replace_gradients)
        patch.setattr(Siamese, "on_before_optimizer_step", look)
        fit(X, Y, Job(ranks=ranks), steps=STEPS)
    return set(seen)


def everything(ranks):
    fit(X, Y, Job(), steps=1)  # first imports may ask the system about itself
    started = []
    sys.addaudithook(lambda event, _: started.append(event) if event in STARTS_A_PROCESS else None)
    os.environ.pop("OMP_NUM_THREADS", None)  # or Lightning's launcher would leave threads alone
    environment = dict(os.environ)
    return {
        "received": [signalled_fit(ranks, under_slurm) for under_slurm in (False, True)],
        "means": mean_of_the_smallest_gradients(ranks),
        "started": started,
        "environment changed": sorted(os.environ.items() ^ environment.items()),
    }


@pytest.fixture(scope="module")
def two_ranks():
    return on_ranks(2, everything)


EXPECTED = SIGNALS * (len(HOOKS) + STEPS)  # one hook runs at each step, and one raise follows


@pytest.mark.parametrize("under_slurm", [False, True])
def test_the_jobs_handlers_receive_every_signal(under_slurm):
    assert signalled_fit(Ranks(), under_slurm) == EXPECTED


def test_setting_up_a_gpu_prints_nothing_and_keeps_the_gpus_order(monkeypatch, caplog):
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    monkeypatch.setattr(CPUAccelerator, "setup", CUDAAccelerator.setup)
    flags = staticmethod(CUDAAccelerator.set_nvidia_flags)
    monkeypatch.setattr(CPUAccelerator, "set_nvidia_flags", flags, raising=False)
    monkeypatch.setattr(logging.getLogger("pytorch_lightning"), "handlers", [caplog.handler])
    fit(X, Y, Job(), steps=1)
    assert (caplog.text, os.environ.get("CUDA_DEVICE_ORDER")) == ("", None)
    CUDAAccelerator.set_nvidia_flags(0)
    assert "LOCAL_RANK" in caplog.text and os.environ.pop("CUDA_DEVICE_ORDER")


def test_the_jobs_handlers_receive_every_signal_under_ddp(two_ranks):
    assert [rank["received"] for rank in two_ranks] == [[EXPECTED, EXPECTED]] * 2


def test_ddp_starts_no_process_and_leaves_the_environment_alone(two_ranks):
    assert [(rank["started"], rank["environment changed"]) for rank in two_ranks] == [([], [])] * 2


def test_cpu_ranks_average_their_gradients_in_float64(two_ranks):
    assert [rank["means"] for rank in two_ranks] == [{SMALLEST}] * 2
