"""Run a job from this process: as its only rank, as one of many, or as their parent."""

import os
import time
from dataclasses import replace
from pathlib import Path

from mdrl_scale.config.addresses import is_address
from mdrl_scale.errors import InputError
from mdrl_scale.launch import failure, output
from mdrl_scale.launch.children import run_local_ranks
from mdrl_scale.launch.rank import after_preemption, run_rank
from mdrl_scale.launch.request import Request
from mdrl_scale.launch.signals import Signals
from mdrl_scale.launch.threads import limit_threads
from mdrl_scale.launch.topology import find_topology


def start(request: Request, signals: Signals) -> int:
    """Run the job, and return its exit status."""
    topology, trainer = find_topology(os.environ), request.config.trainer
    if request.config.task == "fetch":
        from mdrl_scale.fetch import fetch

        return fetch(request.config) if topology.rank == 0 else 0
    if request.config.task == "serve":
        from mdrl_scale.launch.server import start_server

        return start_server(request.config, topology, signals)
    is_job = request.config.task != "doctor"  # which tests whatever was started, and writes nothing
    if is_job:
        topology.check(trainer)
    is_parent = topology.size == 1 and trainer.devices > 1
    if not is_parent:
        limit_threads(topology)
    if is_job:
        request = replace(request, config=output.settle_output(request.config))
    # Before anything slow. Among ranks, the first looks once they have met.
    if is_job and topology.size == 1 and not is_address(request.config.output):
        output.check_folder(Path(request.config.output))
    if not is_parent:
        return run_rank(request, topology, signals)
    status = run_local_ranks(request, signals)
    if status == failure.PREEMPTED and request.sweep is None:
        after_preemption(signals)
    return status


def end_early(error: BaseException, error_file: str | None = None) -> int:
    """Report an error from before the ranks met. All of them see a refusal, so one speaks."""
    topology = find_topology(os.environ)
    if topology.rank == 0 or not isinstance(error, InputError):
        failure.report(error, error_file=error_file)
    else:
        time.sleep(10)  # the first task to fail ends the others, and rank 0 has yet to speak
    return failure.status_of(error)
