"""Keep each finished piece of a search, so that a stopped or killed job does not repeat it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mdrl_scale.job import Job
from mdrl_scale.store import Bundle, content_key, load_bundle, save_bundle


def own_scratch(job: Job, *inputs: Any) -> Job:
    """A collective: `job` with a scratch folder for these inputs, as a stage may search twice."""
    if job.scratch is None:
        return job
    key = content_key(job.ranks.gather(content_key(*inputs)), job.seed, job.device)
    return replace(job, scratch=job.scratch / f"search-{key}")


def kept(job: Job, name: str, compute: Callable[[], Bundle]) -> Bundle:
    """A collective: the piece stored under `name` if every rank has it, or else `compute`'s."""
    if job.scratch is not None and not job.ranks.any(not (job.scratch / name).exists()):
        return load_bundle(job.scratch / name)
    job.stop_if_asked()
    piece = compute()
    if job.scratch is not None:
        save_bundle(job.scratch / name, piece)
    return piece
