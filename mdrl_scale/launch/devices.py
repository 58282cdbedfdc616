"""Settle one device for all ranks, give each a GPU of its own, and try the links between them."""

import platform
import threading
from collections.abc import Sequence

from mdrl_scale.backend import device as local
from mdrl_scale.backend.device import DeviceChoice
from mdrl_scale.backend.unused_gpu import running_on_cpu, unused_gpu
from mdrl_scale.config import Config
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.launch.rendezvous import Rendezvous, lost_contact

_LINK_ADVICE = {
    "cuda": (
        "Where SLURM binds a GPU to each task (--gpus-per-task, --tres-per-task, --gpu-bind), NCCL "
        "may be denied the others: add --gres-flags=allow-task-sharing to srun, or ask for "
        "--gpus-per-node with no binding. On nodes with several networks, name one in "
        "NCCL_SOCKET_IFNAME. NCCL_DEBUG=INFO shows more."
    ),
    "cpu": "On nodes with several networks, name one in GLOO_SOCKET_IFNAME.",
}


def join_on_device(config: Config, rendezvous: Rendezvous) -> DeviceChoice:
    """A collective: choose the device, start the process group on it, and test its links."""
    if rendezvous.topology.size == 1:
        device = local.resolve_device(config.device)
        gpus = range(len(local.visible_gpus()) if device == "cuda" else 0)
        return DeviceChoice(device, unused_gpu(config.device), gpus)
    choice = _agree(config.device, rendezvous)
    rendezvous.listen_for_losses()
    if choice.gpus:
        local.take_gpu(choice.gpus[0])
    rendezvous.connect(choice.device)
    _try_links(choice.device, rendezvous)
    return choice


def _agree(asked: str, rendezvous: Rendezvous) -> DeviceChoice:
    """Choose the device through the store, since the process group's backend depends on it."""
    obstacle = None if asked == "cpu" else local.why_no_cuda()
    gpus = [] if asked == "cpu" or obstacle else local.visible_gpus()
    own = {"node": platform.node(), "obstacle": obstacle, "gpus": gpus, "idle": unused_gpu(asked)}
    ranks = rendezvous.share("devices", own)
    if all(rank["gpus"] for rank in ranks):
        seen = [[(rank["node"], gpu) for gpu in rank["gpus"]] for rank in ranks]
        return DeviceChoice("cuda", gpus=assign_gpus(seen)[rendezvous.topology.rank])
    hindered = [number for number, rank in enumerate(ranks) if rank["obstacle"]]
    if not hindered:
        warning = next((tuple(rank["idle"]) for rank in ranks if rank["idle"]), None)
        return DeviceChoice("cpu", warning)
    first = min(hindered, key=lambda number: not ranks[number]["idle"])
    obstacle = f"on rank {first} ({ranks[first]['node']}) {ranks[first]['obstacle']}"
    if asked == "cuda":
        raise InputError(
            f"device=cuda needs a GPU for every rank, but {obstacle}. Or use device=cpu."
        )
    idle = any(rank["gpus"] or rank["idle"] for rank in ranks)
    return DeviceChoice("cpu", running_on_cpu(obstacle) if idle else None)


def assign_gpus(seen: Sequence[Sequence[tuple[str, str]]]) -> list[list[int]]:
    """Return each rank's `DeviceChoice.gpus`, given the node and UUID of each GPU that it sees.

    How a scheduler bound them does not matter, and SLURM's variables for that vary by release.
    """
    taken: set[tuple[str, str]] = set()
    chosen: list[list[int]] = [[] for _ in seen]
    for rank in sorted(range(len(seen)), key=lambda rank: len(seen[rank])):
        free = [number for number, gpu in enumerate(seen[rank]) if gpu not in taken]
        if not free:
            node = seen[rank][0][0]
            neighbours = [gpus for gpus in seen if gpus[0][0] == node]
            count = len({gpu for gpus in neighbours for gpu in gpus})
            raise InputError(
                f"Each rank needs a GPU of its own, but the {len(neighbours)} ranks on {node} see "
                f"{count} between them, and none is left for rank {rank}. Ask for more GPUs, start "
                f"fewer ranks (trainer.devices={count}), or set device=cpu."
            )
        chosen[rank].append(free[0])
        taken.add(seen[rank][free[0]])
    for rank, gpus in enumerate(seen):
        chosen[rank] += [number for number, gpu in enumerate(gpus) if gpu not in taken]
        taken.update(gpus)
    return chosen


def _try_links(device: str, rendezvous: Rendezvous) -> None:
    """Exchange data now. NCCL connects at first use, and might else hang hours into the job."""
    topology, seconds = rendezvous.topology, rendezvous.seconds

    def failed(how: str) -> MDRLError:
        between = "GPUs" if device == "cuda" else "processes"
        return MDRLError(
            f"The ranks' {between} cannot exchange data ({how}). {_LINK_ADVICE[device]}"
        )

    silence = failed(f"no answer in {seconds:g} s, which is trainer.heartbeat_seconds")
    timer = threading.Timer(seconds, rendezvous.abandon, [silence])
    timer.start()
    try:
        right = _exchange(device, topology.rank, topology.size)
    except RuntimeError as error:
        if device == "cpu" and lost_contact(error):
            raise
        raise failed(" ".join(str(error).split())) from None
    finally:
        timer.cancel()
    if not right:
        raise failed("the numbers arrived changed")


def _exchange(device: str, rank: int, size: int) -> bool:
    """Return whether both collectives that a job uses work. NCCL connects anew for each."""
    import torch
    import torch.distributed as dist

    total, sent = torch.ones(1, device=device), torch.full((size,), rank, device=device)
    received = torch.empty_like(sent)
    dist.all_reduce(total)
    dist.all_to_all_single(received, sent)
    return total.item() == size and received.tolist() == list(range(size))
