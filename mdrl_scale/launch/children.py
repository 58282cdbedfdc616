"""Start worker processes on this machine, and wait until all of them have ended."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from mdrl_scale.errors import MDRLError
from mdrl_scale.launch import failure
from mdrl_scale.launch.request import Request
from mdrl_scale.launch.signals import Signals, held_back
from mdrl_scale.launch.topology import RENDEZVOUS_FILE, Topology

_GRACE = 5  # seconds for the other ranks to close their files once one has failed


def run_local_ranks(request: Request, signals: Signals) -> int:
    """Run a worker for each of `trainer.devices`. They meet in a file and talk on loopback."""
    size = request.config.trainer.devices
    loopback = next((name for _, name in socket.if_nameindex() if name in ("lo", "lo0")), None)
    shared = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback} if loopback else {}
    with tempfile.TemporaryDirectory(prefix="mdrl-scale-") as folder:
        shared[RENDEZVOUS_FILE] = os.path.join(folder, "rendezvous")
        topologies = (Topology("parent", rank, size, rank, (size,)) for rank in range(size))
        return run_workers(request, [shared | one.variables() for one in topologies], signals)


def run_workers(request: Request, variables: Sequence[Mapping[str, str]], signals: Signals) -> int:
    """Run `request` in one worker for each set of environment variables, and return the status."""
    workers: list[subprocess.Popen[bytes]] = []
    try:
        for own in variables:
            workers.append(_start(request, own))
            signals.adopt(workers[-1])
        return _wait(workers, request)
    finally:
        signals.children.clear()
        for worker in workers:
            worker.kill()
            worker.wait()
            with suppress(OSError):
                worker.stdin.close()  # type: ignore[union-attr]


def _start(request: Request, variables: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    # -P: a file such as random.py in the working folder must not stand in for a library.
    command = [sys.executable, "-P", "-m", "mdrl_scale.launch.worker"]
    inherited = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with held_back():
        worker = subprocess.Popen(
            command, stdin=subprocess.PIPE, env={**os.environ, **inherited, **variables}
        )
    with suppress(BrokenPipeError):  # it has died, and `_wait` reports that
        worker.stdin.write(request.to_line())  # type: ignore[union-attr]
        worker.stdin.flush()  # type: ignore[union-attr]
    return worker


def _wait(workers: "list[subprocess.Popen[bytes]]", request: Request) -> int:
    """Wait until all workers end or one fails, and return the status of the whole job."""

    def statuses() -> list[int | None]:
        return [worker.poll() for worker in workers]

    now = statuses()
    while None in now and set(now) <= {None, 0, failure.PREEMPTED}:
        time.sleep(0.05)
        now = statuses()
    for rank, status in enumerate(now):
        if status is not None and status < 0:
            who = f"Rank {rank}" if len(workers) > 1 else "The job"
            hint = " The usual cause is too little memory." if status == -9 else ""
            error = MDRLError(f"{who} was killed by {signal.Signals(-status).name}.{hint}")
            failure.report(error, error_file=request.error_file)
    deadline = time.monotonic() + _GRACE
    while None in statuses() and time.monotonic() < deadline:
        time.sleep(0.05)
    ended = {status for status in statuses() if status is not None}
    faults = ended - {0, failure.PREEMPTED}
    # Ranks that only lost contact end with 1, so a higher status names the cause.
    return max(failure.FAILED, *faults) if faults else max(ended)
