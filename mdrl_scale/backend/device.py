"""Choose between the CPU and a GPU."""

import sys

from mdrl_scale.backend.kernels import Kernels
from mdrl_scale.errors import InputError


def resolve_device(device: str) -> str:
    """`cpu` or `cuda`. `auto` takes a GPU where both cupy and torch can use one."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be auto, cpu or cuda, not {device!r}.")
    if device == "cpu":
        return "cpu"
    obstacle = why_no_cuda()
    if obstacle and device == "cuda":
        raise InputError(f"device=cuda needs a GPU, but {obstacle}. Or use device=cpu.")
    return "cpu" if obstacle else "cuda"


def why_no_cuda() -> str | None:
    """What keeps this process off a GPU, or None if nothing does."""
    try:
        import cupy
    except ImportError:
        return "cupy cannot be imported: install mdrl-scale[gpu]"
    try:
        if cupy.cuda.runtime.getDeviceCount() == 0:
            return "none is visible: check CUDA_VISIBLE_DEVICES"
    except RuntimeError as error:
        return f"CUDA finds none ({error}): check nvidia-smi and CUDA_VISIBLE_DEVICES"
    import torch

    return None if torch.cuda.is_available() else "torch cannot use it: install its CUDA build"


def release_gpu_caches() -> None:
    """torch, cupy and faiss share the GPU, and none can use what another has freed but keeps."""
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    if cupy := sys.modules.get("cupy"):
        cupy.get_default_memory_pool().free_all_blocks()


def kernels_for(device: str) -> Kernels:
    """The kernels of a resolved device. numba and cupy are each imported only if needed."""
    if device == "cuda":
        from mdrl_scale.backend.cuda import CudaKernels

        return CudaKernels()
    from mdrl_scale.backend.cpu import CpuKernels

    return CpuKernels()
