"""Keep each finished piece of a search, so that a stopped or killed job does not repeat it."""

from dataclasses import replace
from typing import Any

from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key


def own_scratch(job: Job, *inputs: Any) -> Job:
    """A collective: `job` with a scratch folder for these inputs, as a stage may search twice."""
    if job.scratch is None:
        return job
    key = content_key(job.ranks.gather(content_key(*inputs)), job.seed, job.device)
    return replace(job, scratch=job.scratch / f"search-{key}")
