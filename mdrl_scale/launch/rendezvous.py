"""Bring the ranks together, and let them part in order when one of them fails."""

import json
import os
import re
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from mdrl_scale.errors import MDRLError
from mdrl_scale.launch import failure, slurm
from mdrl_scale.launch.heartbeat import OVER, Heartbeat
from mdrl_scale.launch.request import Request
from mdrl_scale.launch.topology import RENDEZVOUS_FILE, Topology

_ARRIVAL = timedelta(minutes=10)
# The heartbeat finds a dead rank, so a slow one may take all the time it needs.
_COLLECTIVE = timedelta(hours=24)


class Rendezvous:
    """The ranks' meeting point, a key-value store. A lone process needs neither it nor torch."""

    def __init__(self, topology: Topology, request: Request) -> None:
        self.topology = topology
        self.seconds = request.config.trainer.heartbeat_seconds
        self._error_file = request.error_file
        self._store: Any = None
        self._heartbeat: Heartbeat | None = None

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
            return
        try:
            store, _, _ = next(dist.rendezvous("env://", timeout=_ARRIVAL))
        except dist.DistError as error:
            raise MDRLError(
                f"The ranks did not meet at {os.environ['MASTER_ADDR']}, port "
                f"{os.environ['MASTER_PORT']} ({str(error).splitlines()[0]}). Check that every "
                "task started, or export another MASTER_ADDR or MASTER_PORT."
            ) from None
        # torchrun keeps its store when it starts the ranks again.
        self._store = dist.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), store)

    def share(self, name: str, value: Any) -> list[Any]:
        """A collective that needs no process group: return every rank's JSON `value`."""
        keys = [f"{name}/{rank}" for rank in range(self.topology.size)]
        self._store.set(keys[self.topology.rank], json.dumps(value))
        deadline = time.monotonic() + max(_ARRIVAL.total_seconds(), self.seconds)
        while not self._store.check(keys):
            if time.monotonic() > deadline or self._store.check([OVER]):
                absent = next((n for n, key in enumerate(keys) if not self._store.check([key])), 0)
                raise MDRLError(f"Rank {absent} did not join the job. Look at its node.")
            time.sleep(0.05)
        return [json.loads(text) for text in self._store.multi_get(keys)]

    def listen_for_losses(self) -> None:
        """From now until `stop_listening`, this process ends if another rank falls silent."""
        store = self._store.clone()  # a connection of its own: a call that waits blocks the others
        store.set_timeout(_COLLECTIVE)
        self._heartbeat = Heartbeat(store, self.topology, self.seconds, self._lose)

    def stop_listening(self) -> None:
        if self._heartbeat is not None:
            self._heartbeat.stop()

    def abandon(self, error: MDRLError) -> None:
        """Report `error` and end this process, from any thread. Stage files stay whole."""
        try:
            failure.report(error, error_file=self._error_file)
        finally:
            os._exit(failure.FAILED)

    def _lose(self, silent: int | None) -> None:
        if silent is None:
            self._error_file = None  # which holds the cause
            self.abandon(MDRLError(f"Rank {self.topology.rank} stops, as another rank has ended."))
        self.abandon(
            MDRLError(
                f"Rank {silent} has given no sign of life for {self.seconds:g} s: it was killed or "
                "is frozen, or its node is lost. The same command goes on from the last finished "
                "stage. If it was only slow, raise trainer.heartbeat_seconds."
            )
        )

    def connect(self, device: str) -> None:
        """Start torch.distributed's default group."""
        import torch.distributed as dist

        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo",
            store=dist.PrefixStore("ranks", self._store),
            rank=self.topology.rank,
            world_size=self.topology.size,
            timeout=_COLLECTIVE,
        )

    def first_to_fail(self, error: BaseException) -> bool:
        """Return True on at most one rank, whose error is reported. The others' follow from it."""
        if self._store is None:
            return True
        if lost_contact(error):
            time.sleep(1)  # the cause, or the news that a rank was killed, goes first
        try:
            return bool(self._store.add("failures", 1) == 1)
        except RuntimeError:  # the store went with rank 0, which has said why or was killed
            return False

    def start_closing(self) -> None:
        """Announce that rank 0 has left the task, and is putting its files in order."""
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
                    break
                time.sleep(0.05)
            self._store.set(OVER, "")


def lost_contact(error: BaseException) -> bool:
    """Return whether `error` says only that another rank has gone."""
    words = r"closed by peer|reset by peer|Broken pipe|Failed to recv|remote process exited"
    return isinstance(error, RuntimeError) and re.search(words, str(error)) is not None
