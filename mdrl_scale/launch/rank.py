"""Run one rank: meet the others, run the task, and end with the right status."""

import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from mdrl_scale.config.addresses import is_address
from mdrl_scale.errors import Preempted
from mdrl_scale.launch import failure, output, slurm
from mdrl_scale.launch.interpreter import collect_less, drop_lazy_cupy
from mdrl_scale.launch.rendezvous import Rendezvous, lost_contact
from mdrl_scale.launch.request import Request
from mdrl_scale.launch.signals import Signals
from mdrl_scale.launch.topology import Topology

_READ_THE_RUN = ("explain", "answers")  # tasks that need the files beside the model


def run_rank(request: Request, topology: Topology, signals: Signals) -> int:
    collect_less()
    rendezvous = Rendezvous(topology, request)
    try:
        rendezvous.gather()
        if request.config.task == "doctor":
            status = _run_doctor(request, rendezvous)
        else:
            _run_task(request, rendezvous, signals)
            status = 0
    except Preempted:
        status = failure.PREEMPTED
        # A parent or a sweep hears the same signal, and speaks for the whole job.
        if topology.rank == 0 and topology.starter != "parent" and request.sweep is None:
            after_preemption(signals)
    except (Exception, KeyboardInterrupt) as error:
        status = failure.status_of(error)
        if rendezvous.first_to_fail(error):
            _report(error, request, topology)
    if topology.size > 1:
        _leave(rendezvous, status)
    return status


def after_preemption(signals: Signals) -> None:
    """Tell the user that the job can resume, and requeue it if the scheduler had warned it."""
    failure.say("Stopped by a signal, with the work so far saved. The same command resumes it.")
    if signals.warned:
        slurm.requeue()


def _run_doctor(request: Request, rendezvous: Rendezvous) -> int:
    from mdrl_scale.backend.ranks import Ranks
    from mdrl_scale.doctor import examine
    from mdrl_scale.launch.devices import join_on_device

    ranks = Ranks(rendezvous.topology.rank, rendezvous.topology.size)
    ready = examine(ranks, lambda: join_on_device(request.config, rendezvous))
    rendezvous.stop_listening()
    return 0 if ready else failure.FAILED


def _run_task(request: Request, rendezvous: Rendezvous, signals: Signals) -> None:
    from mdrl_scale.backend.ranks import Ranks
    from mdrl_scale.launch import remote_output
    from mdrl_scale.launch.devices import join_on_device
    from mdrl_scale.remote.downloads import local_model
    from mdrl_scale.runtime.job import Job, Watcher

    config, address = request.config, None
    if is_address(config.output):
        config, address = remote_output.working_locally(config), config.output
    cache = output.cache_folder(config)
    ranks = Ranks(rendezvous.topology.rank, rendezvous.topology.size)
    choice = join_on_device(config, rendezvous)
    if choice.device == "cpu":
        drop_lazy_cupy()
    with ExitStack() as stack:
        audience = copy = None
        if ranks.first:
            from mdrl_scale.launch.earlier_results import replacing_results
            from mdrl_scale.launch.inheritance import inheriting
            from mdrl_scale.report.watch import watching

            if address:
                copy = stack.enter_context(remote_output.claim(Path(config.output), address))
            else:
                stack.enter_context(output.claim(Path(config.output)))
            replacing = stack.enter_context(ExitStack())
            replacing.enter_context(replacing_results(config))
            output.remove_partial_stages(cache)
            # An earlier config.yaml describes the earlier results until new ones replace them.
            if not Path(config.output, "config.yaml").exists():
                output.write_config(config)
            audience = stack.enter_context(watching(config, group=request.sweep))
            stack.enter_context(inheriting(config, request.origin))
            stack.callback(rendezvous.start_closing)
        ranks.barrier()
        from mdrl_scale.tasks import run_task

        watcher = audience or Watcher()
        job = Job(choice.device, config.seed, ranks, cache, watcher=watcher, stop=signals.stop)
        if choice.warning:
            job.warn(*choice.warning)
        if config.task in _READ_THE_RUN and is_address(config.model):
            run = stack.enter_context(local_model(str(config.model), with_run=True))
            config = replace(config, model=str(run))
        outcome = run_task(config, job)
        ranks.barrier()
        rendezvous.stop_listening()  # the others may leave while the first uploads
        if audience is not None:
            output.write_config(config)
            if copy is not None:
                replacing.close()
                copy.push()
            audience.finish(outcome)


def _report(error: BaseException, request: Request, topology: Topology) -> None:
    if topology.size > 1 and lost_contact(error):
        if topology.starter != "parent":  # which knows how its worker ended, and says so
            failure.say(f"mdrl-scale: rank {topology.rank} lost another rank, which was killed.")
        return
    where = f"rank {topology.rank} failed: " if topology.size > 1 else ""
    failure.report(error, where=where, error_file=request.error_file)


def _leave(rendezvous: Rendezvous, status: int) -> None:
    """End without the interpreter's clean-up, in which a process group can hang or abort.

    Only the first rank of a finished job returns, as W&B closes in that clean-up.
    """
    import torch.distributed as dist

    if status == 0:
        dist.destroy_process_group()
        if rendezvous.topology.rank == 0:
            return
    else:
        rendezvous.part(together=status == failure.PREEMPTED)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
