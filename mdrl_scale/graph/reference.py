"""The stored rows of a model, among which a new row finds its neighbours."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array
from mdrl_scale.graph.searcher import Searcher
from mdrl_scale.runtime.job import Job


@dataclass
class Reference:
    """Points to search among. An index is built for each device when it is first needed."""

    points: np.ndarray
    _searchers: dict[str, Searcher] = field(default_factory=dict, repr=False)

    def nearest(self, points: Array, k: int, job: Job) -> tuple[Array, Array]:
        if job.device not in self._searchers:
            self._searchers[job.device] = Searcher(self.points, Job(device=job.device))
        return self._searchers[job.device].nearest(points, min(k, len(self.points)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Reference, (self.points,)  # a copy builds its own index
