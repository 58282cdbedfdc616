"""Choose between the CPU and a GPU, and answer what other code needs to know of the device."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mdrl_scale.backend import faiss_probe
from mdrl_scale.backend.kernels import Kernels
from mdrl_scale.errors import InputError

T = TypeVar("T")

_LEAST_DRIVER = {12: 525, 13: 580}  # NVIDIA's driver, for each major release of CUDA


@dataclass(frozen=True)
class DeviceChoice:
    """The device on which all ranks have agreed, and this rank's GPUs."""

    device: str
    warning: tuple[str, str] | None = None  # the message and the advice, if a GPU is left idle
    gpus: Sequence[int] = ()  # this rank's, then any that it is the first to see and none took


def by_device(*, cpu: T, gpu: T) -> dict[str, T]:
    """Make a table of a value that differs by device, such as a block size, to index by device."""
    return {"cpu": cpu, "cuda": gpu}


def gpus_in_use(device: str) -> list[int]:
    """List the GPUs on which work on `device` runs: the current one, or none for the CPU."""
    if device == "cpu":
        return []
    import torch

    return [torch.cuda.current_device()]


def device_name(device: str) -> str:
    """Return "CPU", or the model of the current GPU."""
    if device == "cpu":
        return "CPU"
    import torch

    return torch.cuda.get_device_name()


def resolve_device(device: str) -> str:
    """Return the device that a job would run on, "cpu" or "cuda".

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
        "auto" takes a GPU if both cupy and torch can use one. "cuda" raises `InputError` if not.

    Examples
    --------
    >>> resolve_device("cpu")
    'cpu'
    """
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be auto, cpu or cuda, not {device!r}.")
    if device == "cpu":
        return "cpu"
    obstacle = why_no_cuda()
    if obstacle and device == "cuda":
        raise InputError(f"device=cuda needs a GPU, but {obstacle}. Or use device=cpu.")
    if obstacle:
        return "cpu"
    import cupy

    faiss_probe.run_if_exclusive(cupy.cuda.runtime.getDevice())
    return "cuda"


def why_no_cuda() -> str | None:
    """Return the reason why this process cannot use a GPU, or None if it can."""
    try:
        import cupy
    except ImportError as error:
        if error.name == "cupy":
            return "cupy is not installed: install mdrl-scale[gpu]"
        words = " ".join(str(error).replace("==", "").split())
        return f"cupy cannot be imported ({words}): install mdrl-scale[gpu] again"
    runtime = cupy.cuda.runtime
    try:
        if runtime.getDeviceCount() == 0:
            return "no GPU is visible: check CUDA_VISIBLE_DEVICES"
    except RuntimeError as error:
        return _driver_fault("cupy", runtime.runtimeGetVersion() // 1000) or (
            f"CUDA finds no GPU ({error}): check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    import torch

    with warnings.catch_warnings(action="ignore"):  # of an old driver, which is named below
        if torch.cuda.is_available():
            return None
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA: install its CUDA build"
    return _driver_fault("torch", int(torch.version.cuda.split(".")[0])) or (
        "torch cannot use the GPU: check torch.cuda.is_available()"
    )


def _driver_fault(library: str, cuda: int) -> str | None:
    """Return advice if the driver is absent or too old. CUDA gives the same error for both."""
    import cupy

    served = cupy.cuda.runtime.driverGetVersion()
    if served == 0:
        return "no NVIDIA driver is found: check nvidia-smi, and that a container is given the GPU"
    if served // 1000 >= cuda:
        return None
    needed = f"driver {_LEAST_DRIVER[cuda]} or later" if cuda in _LEAST_DRIVER else "a newer one"
    return (
        f"the NVIDIA driver serves CUDA {served // 1000}.{served % 1000 // 10}, and this {library} "
        f"is built for CUDA {cuda}, which needs {needed}: update the driver, or install cupy and "
        f"torch for CUDA {served // 1000}"
    )


def gpu_properties() -> list[Any]:
    """Return torch's description of each GPU that CUDA offers, without taking any."""
    import torch

    torch.cuda.init()  # before it, torch counts by NVML, which under MIG finds more than CUDA does
    return [torch.cuda.get_device_properties(gpu) for gpu in range(torch.cuda.device_count())]


def visible_gpus() -> list[str]:
    """Return the visible GPUs' UUIDs, which unlike their numbers are the same in every process."""
    return [str(about.uuid) for about in gpu_properties()]


def take_gpu(gpu: int) -> None:
    """Make `gpu` the current GPU of torch and of cupy."""
    import cupy
    import torch

    faiss_probe.run_if_exclusive(gpu)
    torch.cuda.set_device(gpu)
    cupy.cuda.Device(gpu).use()


def release_gpu_caches() -> None:
    """Free the GPU memory that torch and cupy keep for reuse, which no other library can use."""
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()
        cupy.get_default_pinned_memory_pool().free_all_blocks()


def kernels_for(device: str) -> Kernels:
    """Return the kernels of a resolved device. numba and cupy are imported only if needed."""
    if device == "cuda":
        from mdrl_scale.backend.cuda import CudaKernels

        return CudaKernels()
    from mdrl_scale.backend.cpu import CpuKernels

    return CpuKernels()
