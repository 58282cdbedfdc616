"""Decide from a sample of a column's images how they are prepared for their backbone."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import numpy as np

from mdrl_scale.backbone.depth import Limits, fit_scale
from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.data.content.column import Content
from mdrl_scale.errors import Preempted
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_SAMPLE = 1000
_READERS = 4  # threads, each with one decoded image


def image_reading(content: Content, job: Job) -> Bundle:
    """A collective: return the `reading` of the column's `BackboneSpec`."""
    from mdrl_scale.backbone.pictures import READING, deep_limits

    rows = np.sort(content.draw_distinct(_SAMPLE))

    def measure_own() -> list[Limits]:
        cells, found = content.stream(rows[job.ranks.local_rows(len(rows))]), list[Limits]()
        with ThreadPoolExecutor(_READERS) as readers:
            while run := list(islice(cells, 4 * _READERS)):
                if job.stop.is_set():
                    raise Preempted
                found += filter(None, readers.map(deep_limits, run))
        return found

    limits = list(chain(*gather_or_raise(measure_own, job.ranks)))
    return READING | ({"scale": fit_scale(limits)} if limits else {})
