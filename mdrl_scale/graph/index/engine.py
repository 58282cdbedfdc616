"""Choose what searches: faiss where it is installed and can use the device, else torch."""

import importlib
import logging
from typing import Literal

from mdrl_scale.backend import faiss_probe
from mdrl_scale.runtime.job import Job

Engine = Literal["faiss", "faiss-gpu", "torch"]

log = logging.getLogger("mdrl_scale")


def on_gpu(job: Job) -> bool:
    return job.device == "cuda"


def choose_engine(job: Job) -> Engine:
    try:
        faiss = importlib.import_module("faiss")
    except ImportError:
        reason = "faiss is not installed"
    else:
        if not on_gpu(job):
            return "faiss"
        # StandardGpuResources exists in a GPU build whether or not there is a GPU.
        if faiss.get_num_gpus() == 0:
            reason = "this faiss has no GPU support"
        elif failure := faiss_probe.failure(current_gpu()):
            reason = f"this faiss cannot run on the GPU ({failure})"
        else:
            return "faiss-gpu"
    _say_once(reason, "gpu" if on_gpu(job) else "cpu", job.ranks.first)
    return "torch"


def current_gpu() -> int:
    import torch

    return torch.cuda.current_device()


def usable_gpus(job: Job) -> list[int]:
    """List the GPUs to search on: all that work for a lone process, and its own for a rank."""
    import faiss
    import torch.distributed as dist

    if job.ranks.size > 1 or (dist.is_initialized() and dist.get_world_size() > 1):
        return [current_gpu()]
    return [gpu for gpu in range(faiss.get_num_gpus()) if not faiss_probe.failure(gpu)]


_said: set[str] = set()


def _say_once(reason: str, extra: str, first_rank: bool) -> None:
    if first_rank and reason not in _said:
        log.warning("Search runs on torch: %s. The extra mdrl-scale[%s] has one.", reason, extra)
    _said.add(reason)


def free_bytes(gpu: int) -> int:
    import torch

    return int(torch.cuda.mem_get_info(gpu)[0])
