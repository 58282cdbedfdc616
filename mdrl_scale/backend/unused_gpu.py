"""Notice a GPU that the job has and does not use, without the libraries that may be at fault."""

import os
import subprocess
from pathlib import Path

from mdrl_scale.backend import device
from mdrl_scale.errors import warn_in_python

_DEVICE_FILES = Path("/dev")
_NONE_VISIBLE = ("", "-1", "NoDevFiles")  # the last is an older SLURM's, for a job with no GPU


def unused_gpu(asked: str) -> tuple[str, str] | None:
    """Return a message and advice if `device=asked` leaves this process's GPU idle."""
    if asked == "cpu":
        if _hidden() or not _allocated():
            return None
        return (
            "SLURM gave this job a GPU, but device=cpu leaves it idle.",
            "Use device=auto, or ask for no GPU.",
        )
    obstacle = device.why_no_cuda()
    if obstacle is None or _hidden() or not (_allocated() or _present()):
        return None
    return running_on_cpu(obstacle)


def resolve_and_warn(asked: str) -> str:
    """Resolve the device for a call from Python, with a Python warning if a GPU is left idle."""
    if asked == "auto" and (idle := unused_gpu(asked)):
        warn_in_python(*idle)
    return device.resolve_device(asked)


def running_on_cpu(obstacle: str) -> tuple[str, str]:
    return (
        f"There is a GPU, but the job runs on the CPU, as {obstacle}.",
        "`mdrl-scale task=doctor` shows more. device=cuda makes this an error, and device=cpu "
        "asks for the CPU.",
    )


def _hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "unset").strip() in _NONE_VISIBLE


def _allocated() -> bool:
    numbers = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS")
    return bool(numbers) or os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0"


def _present() -> bool:
    if "CUDA_VISIBLE_DEVICES" in os.environ:  # as other schedulers name what they give
        return True
    # A control group denies access to the GPUs of other jobs.
    if any(os.access(file, os.R_OK | os.W_OK) for file in _DEVICE_FILES.glob("nvidia[0-9]*")):
        return True
    try:  # there may be no such file before the first use, and WSL has none
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return b"GPU 0:" in listing.stdout
