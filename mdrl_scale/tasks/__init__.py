"""One file for each value of `task`."""

import shlex
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from mdrl_scale.config import Config
from mdrl_scale.config.addresses import by_address
from mdrl_scale.metrics.facts import device_facts
from mdrl_scale.report import clusters, page
from mdrl_scale.report.outcome import Outcome, Step
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import write_json

_PAGE_WRITERS = {"label": page.write_page, "cluster": clusters.write_page}


def run_task(config: Config, job: Job) -> Outcome:
    """A collective: run the task. The first rank writes the results, and `metrics.json` last."""
    started, folder = time.perf_counter(), Path(config.output)
    with job.clock.watching_memory(), job.suspecting_unchecked():
        outcome: Outcome = import_module(f"{__name__}.{config.task}").run(config, job)
    metrics, write_page = outcome.metrics, _PAGE_WRITERS.get(config.task)
    metrics.update(device_facts(job), task=config.task, warnings=job.warnings)
    metrics["seconds"] = {**job.clock.seconds, "total": time.perf_counter() - started}
    by_rank = job.ranks.gather(job.clock.memory_mb)
    stages = dict.fromkeys(stage for peaks in by_rank for stage in peaks)
    metrics["memory_mb"] = {s: max(peaks.get(s, 0) for peaks in by_rank) for s in stages}
    metrics["files"] += ["report.html", "metrics.json"] if write_page else ["metrics.json"]
    outcome = _naming_addresses(outcome)
    if job.ranks.first:
        if write_page:
            write_page(folder / "report.html", outcome)
        write_json(folder / "metrics.json", outcome.metrics)
    return outcome


def _naming_addresses(outcome: Outcome) -> Outcome:
    """Return the outcome with a remote output's address in place of its working folder."""
    if step := outcome.step:
        command = step.command and shlex.join(by_address(shlex.split(step.command)))
        step = Step(by_address(step.text), command)
    return replace(outcome, metrics=by_address(outcome.metrics), step=step)
