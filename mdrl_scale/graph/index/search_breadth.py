"""Widen a search until its recall, measured on a sample, meets the target.

The *search breadth* is one number for every index. Stage files and metrics.json call it `effort`.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.graph.index.engine import choose_engine
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

EXACT = {"effort": math.inf, "recall": 1.0}
_FIRST, _LEAST, _MOST, _STEP = 0.7, 0.1, 50.0, 1.4
_BISECTIONS = 2
# In half steps from the first breadth. The first ladder, of 3 to 116 probes, nearly always serves.
_LADDERS = range(-4, 9), range(9, 16), range(16, 26, 2)
_STANDARD_ERRORS = 3
_SPARE = 0.1  # of the misses allowed: a check on other rows has a sampling error of its own


def least_breadth(
    hits_at: Callable[[float], np.ndarray], wanted: np.ndarray, target: float, ranks: Ranks
) -> Bundle:
    """A collective: return the least breadth that reaches `target`, and its recall, or `EXACT`.

    `wanted` counts the true neighbours of this rank's sampled rows, and `hits_at` those found.
    """
    wanted = ranks.concatenate(wanted).astype(np.float64)
    recalls: dict[float, float] = {}

    def suffices(breadth: float) -> bool:
        hits = ranks.concatenate(hits_at(breadth))
        recalls[breadth], enough = _measured_recall(hits, wanted, target)
        return enough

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


def least_on_ladders(
    hits_at_each: Callable[[Sequence[float]], Iterable[np.ndarray]],
    wanted: np.ndarray,
    target: float,
    ranks: Ranks,
) -> Bundle:
    """A collective: do as `least_breadth` does, but try a whole ladder of breadths in each pass."""
    wanted = ranks.concatenate(wanted).astype(np.float64)
    for ladder in _LADDERS:
        breadths = [_FIRST * _STEP ** (rung / 2) for rung in ladder]
        for breadth, hits in zip(breadths, hits_at_each(breadths), strict=True):
            recall, enough = _measured_recall(ranks.concatenate(hits), wanted, target)
            # A sample with no miss may hold too few neighbours to speak for a narrow search.
            if enough and (recall < 1 or breadth >= _FIRST):
                return {"effort": breadth, "recall": recall}
    return EXACT


def _measured_recall(hits: np.ndarray, wanted: np.ndarray, target: float) -> tuple[float, bool]:
    """Return the sample's recall, and whether it meets the target beyond its sampling error."""
    total = wanted.sum()
    recall = float(hits.sum() / total) if total else 1.0
    # Whole rows are sampled, so this is the error of a ratio of two sums over rows.
    error = np.sqrt(np.square(hits - recall * wanted).sum()) / max(total, 1)
    return recall, bool(recall - _STANDARD_ERRORS * error >= target + _SPARE * (1 - target))


def search_facts(job: Job, index: str = "exact", tuned: Bundle = EXACT) -> Bundle:
    """Return the engine, index, recall and breadth of a search, for the graph's diagnostics."""
    facts = {"engine": choose_engine(job), "index": "exact", "recall": tuned["recall"]}
    if math.isfinite(tuned["effort"]):
        facts |= {"index": index, "effort": tuned["effort"]}
    return facts


def probes_for(breadth: float) -> int:
    """Return how many regions or inverted lists a query visits on a GPU."""
    return math.ceil(16 * breadth**2)
