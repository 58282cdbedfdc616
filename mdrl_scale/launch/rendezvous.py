"""Bring the ranks together, and let them part in order when one of them fails."""

import os
import re
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from mdrl_scale.errors import InputError
from mdrl_scale.launch import slurm
from mdrl_scale.launch.topology import RENDEZVOUS_FILE, Topology

_ARRIVAL = timedelta(minutes=10)
# A dead rank shows as a closed connection, so a slow one may take all the time it needs.
_COLLECTIVE = timedelta(hours=24)


class Rendezvous:
    """With one process there is nobody to meet, and torch is not imported."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self._store: Any = None

    def gather(self) -> None:
        """Open the small key-value store through which ranks find each other."""
        topology = self.topology
        if topology.size == 1:
            return
        os.environ.update(topology.variables())
        os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
        if topology.starter == "srun":
            os.environ.update(slurm.rendezvous_address())
        import torch.distributed as dist

        if topology.starter == "parent":
            self._store = dist.FileStore(os.environ[RENDEZVOUS_FILE], topology.size)
        else:
            self._store, _, _ = next(dist.rendezvous("env://", timeout=_ARRIVAL))

    def connect(self, device: str) -> None:
        """Take this rank's GPU, and start torch.distributed's default group."""
        if self.topology.size == 1:
            return
        import torch
        import torch.distributed as dist

        if device == "cuda":
            gpu = choose_gpu(self.topology, torch.cuda.device_count())
            torch.cuda.set_device(gpu)
            with suppress(ImportError):
                import cupy

                cupy.cuda.Device(gpu).use()
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo",
            store=dist.PrefixStore("ranks", self._store),
            rank=self.topology.rank,
            world_size=self.topology.size,
            timeout=_COLLECTIVE,
        )

    def first_to_fail(self, error: BaseException) -> bool:
        """True on one rank at most. The others' errors are the same one, or follow from it."""
        if self._store is None:
            return True
        if lost_contact(error):
            time.sleep(1)  # the cause, or the news that a rank was killed, goes first
        try:
            return bool(self._store.add("failures", 1) == 1)
        except RuntimeError:  # the store went with rank 0, which has said why or was killed
            return False

    def start_closing(self) -> None:
        """Rank 0 says that it has left the task, and is putting its files in order."""
        if self._store is not None:
            with suppress(RuntimeError):
                self._store.set("closing", "")

    def part(self, *, together: bool) -> None:
        """After a failure or a signal, let rank 0 finish closing: srun ends all when one exits."""
        if self._store is None:
            return
        started = time.monotonic()
        with suppress(RuntimeError):  # the store goes with rank 0
            if self.topology.rank == 0:
                self._store.set("closed", "")
            while not self._store.check(["closed"]):
                # If it is not closing soon, it is waiting for this rank, and must see it go.
                patience = 300 if together or self._store.check(["closing"]) else 3
                if time.monotonic() - started > patience:
                    return
                time.sleep(0.05)


def choose_gpu(topology: Topology, visible: int) -> int:
    if visible >= topology.local_size:
        return topology.local_rank
    bound = any(name in os.environ for name in ("SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND"))
    if topology.starter == "srun" and bound and visible == 1:
        return 0
    raise InputError(
        f"trainer.devices={topology.local_size} needs as many GPUs on each node, and {visible} "
        f"can be seen. Set trainer.devices={visible}, ask for more GPUs, or set device=cpu."
    )


def lost_contact(error: BaseException) -> bool:
    """Whether `error` only says that another rank has gone."""
    words = r"closed by peer|reset by peer|Broken pipe|Failed to recv|remote process exited"
    return isinstance(error, RuntimeError) and re.search(words, str(error)) is not None
