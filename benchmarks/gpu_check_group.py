"""Open a process group for `gpu_check`: NCCL with a rank for each GPU, or gloo on the CPU."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
import torch.multiprocessing as mp

from benchmarks.gpu_check_backbone import check_tuning
from mdrl_scale.backend.device import kernels_for, take_gpu, visible_gpus
from mdrl_scale.backend.exchange import Link
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.doctor.checks import Check, check_ranks
from mdrl_scale.runtime.job import Job

_BACKENDS = {"cpu": "gloo", "cuda": "cpu:gloo,cuda:nccl"}  # as a job's
_MOST_RANKS = 4
_ROWS = 1000  # that each rank sends to each


def group_size(device: str) -> int:
    """Return the number of ranks. NCCL refuses two on one GPU."""
    return min(len(visible_gpus()), _MOST_RANKS) if device == "cuda" else 2


def check_group(folder: Path, device: str, size: int, backbone: Path | None) -> list[Check]:
    """Return each check's worst result over the ranks. Several also tune the `backbone`, if any."""
    mp.spawn(_rank, (size, folder, device, backbone), nprocs=size)
    found = (json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(size))
    by_check = zip(*found, strict=True)
    return [tuple(min(results, key=lambda one: (one[2], -one[1]))) for results in by_check]


def check_collectives(device: str, ranks: Ranks) -> Iterator[Check]:
    """A collective: a sum of torch's memory, and the solver's exchange of cupy's.

    A job of one rank skips both. Here they are made in any case, so that one GPU starts NCCL too.
    """
    ramp = np.arange(_ROWS, dtype=np.float64)
    values = torch.tensor(ramp + ranks.rank, device=device)
    dist.all_reduce(values)
    gap = float(np.abs(values.cpu().numpy() - sum(ramp + n for n in range(ranks.size))).max())
    yield "sum", gap, gap == 0

    def message(sender: int, receiver: int) -> np.ndarray:
        return ramp[:, None] + _ROWS * (1 + sender * ranks.size + receiver)

    kernels, counts, everyone = kernels_for(device), [_ROWS] * ranks.size, range(ranks.size)
    sent = kernels.upload(np.vstack([message(ranks.rank, other) for other in everyone]))
    received = kernels.zeros(*sent.shape)
    Link(ranks, kernels).swap(sent, counts, received, counts)
    expected = np.vstack([message(other, ranks.rank) for other in everyone])
    gap = float(np.abs(kernels.download(received) - expected).max())
    yield "exchange", gap, gap == 0


def _rank(rank: int, size: int, folder: Path, device: str, backbone: Path | None) -> None:
    if device == "cuda":
        take_gpu(rank)
    store, ranks = dist.FileStore(str(folder / "meeting"), size), Ranks(rank, size)
    dist.init_process_group(_BACKENDS[device], store=store, rank=rank, world_size=size)
    checks = list(check_collectives(device, ranks))
    if size > 1:
        checks += check_ranks(device, ranks)
        checks += check_tuning(backbone, Job(device, ranks=ranks)) if backbone else []
    (folder / f"rank-{rank}.json").write_text(json.dumps(checks))
    dist.destroy_process_group()
