"""Widen a search until its recall, measured on a sample, meets the target.

The *search breadth* is one number for every index. Stage files and metrics.json call it `effort`.
"""

import math
from collections.abc import Callable

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.graph.index.engine import choose_engine
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

EXACT = {"effort": math.inf, "recall": 1.0}
_FIRST, _LEAST, _MOST, _STEP = 0.7, 0.1, 50.0, 1.4
_BISECTIONS = 2
_STANDARD_ERRORS = 3
_SPARE = 0.1  # of the misses allowed: a check on other rows has a sampling error of its own


def least_breadth(
    hits_at: Callable[[float], np.ndarray], wanted: np.ndarray, target: float, ranks: Ranks
) -> Bundle:
    """A collective: the breadth and its recall, or `EXACT` if no finite breadth will do.

    `wanted` counts the true neighbours of this rank's sampled rows, and `hits_at` those found.
    """
    wanted = ranks.concatenate(wanted).astype(np.float64)
    recalls: dict[float, float] = {}

    def suffices(breadth: float) -> bool:
        hits = ranks.concatenate(hits_at(breadth))
        total = wanted.sum()
        recall = recalls[breadth] = float(hits.sum() / total) if total else 1.0
        # Whole rows are sampled, so this is the error of a ratio of two sums over rows.
        error = np.sqrt(np.square(hits - recall * wanted).sum()) / max(total, 1)
        return bool(recall - _STANDARD_ERRORS * error >= target + _SPARE * (1 - target))

    low, high = _FIRST / _STEP, _FIRST
    while not suffices(high):
        low, high = high, high * _STEP
        if high > _MOST:
            return EXACT
    # With no miss in the sample, nothing says how much less would do.
    while low not in recalls and low > _LEAST and recalls[high] < 1 and suffices(low):
        low, high = low / _STEP, low
    for _ in range(_BISECTIONS if low in recalls else 0):
        between = math.sqrt(low * high)
        low, high = (low, between) if suffices(between) else (between, high)
    return {"effort": high, "recall": recalls[high]}


def search_facts(job: Job, index: str = "exact", tuned: Bundle = EXACT) -> Bundle:
    """What a graph's diagnostics say of its search."""
    facts = {"engine": choose_engine(job), "index": "exact", "recall": tuned["recall"]}
    if math.isfinite(tuned["effort"]):
        facts |= {"index": index, "effort": tuned["effort"]}
    return facts


def probes_for(breadth: float) -> int:
    """The regions or inverted lists that a query visits on a GPU."""
    return math.ceil(16 * breadth**2)
