"""One file for each value of `task`."""

import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from mdrl_scale.config import Config
from mdrl_scale.report.next_step import after_clustering
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import write_json

_PAGES = {"label": "mdrl_scale.report.page", "cluster": "mdrl_scale.report.clusters"}


def run_task(config: Config, job: Job) -> Outcome:
    """A collective. The first rank writes the results, and `metrics.json` last of all."""
    from mdrl_scale.metrics.facts import device_facts

    started, folder = time.perf_counter(), Path(config.output)
    with job.clock.watching_memory(), job.suspecting_unchecked():
        outcome: Outcome = import_module(f"{__name__}.{config.task}").run(config, job)
    metrics = outcome.metrics
    if config.task == "cluster":
        outcome = replace(outcome, step=after_clustering(metrics, config))
    metrics.update(device_facts(job), task=config.task, warnings=job.warnings)
    metrics["seconds"] = {**job.clock.seconds, "total": time.perf_counter() - started}
    by_rank = job.ranks.gather(job.clock.memory_mb)
    stages = dict.fromkeys(stage for peaks in by_rank for stage in peaks)
    metrics["memory_mb"] = {s: max(peaks.get(s, 0) for peaks in by_rank) for s in stages}
    metrics["files"] += ["report.html"] * (config.task in _PAGES) + ["metrics.json"]
    if job.ranks.first:
        if config.task in _PAGES:
            import_module(_PAGES[config.task]).write_page(folder / "report.html", outcome)
        write_json(folder / "metrics.json", metrics)
    return outcome
