"""Keep each finished piece of a search, so that a stopped or killed job does not repeat it."""

from dataclasses import replace
from typing import Any

from mdrl_scale.backend.arrays import Array, is_tensor
from mdrl_scale.graph.index.engine import choose_engine
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key


def own_scratch(job: Job, points: Array, *settings: Any) -> Job:
    """A collective: `job` with a scratch folder for these inputs, as a stage may search twice.

    A search of points on a GPU keeps nothing, as its pieces would have to pass through the host.
    """
    if job.scratch is None or is_tensor(points):
        return replace(job, scratch=None)
    # A breadth that was tuned for one index says nothing of another.
    index = "cpu" if job.device == "cpu" else choose_engine(job)
    key = content_key(job.ranks.gather(content_key(points, *settings)), job.seed, index)
    return replace(job, scratch=job.scratch / f"search-{key}")
