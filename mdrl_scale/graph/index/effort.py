"""Raise the effort of a search until its recall, measured on a sample, meets the target."""

import math
from collections.abc import Callable

import numpy as np

from mdrl_scale.backend.ranks import Ranks

_FIRST, _LEAST, _MOST, _STEP = 0.7, 0.1, 50.0, 1.4
_BISECTIONS = 2
_STANDARD_ERRORS = 3
_SPARE = 0.1  # of the misses allowed: a check on other rows has a sampling error of its own


def least_effort(
    hits_at: Callable[[float], np.ndarray], wanted: np.ndarray, target: float, ranks: Ranks
) -> tuple[float, float]:
    """A collective: the effort and its recall. Infinity, which is exact, if no other will do.

    `wanted` counts the true neighbours of this rank's sampled rows, and `hits_at` those found.
    """
    wanted = ranks.concatenate(wanted).astype(np.float64)
    recalls = {math.inf: 1.0}

    def suffices(effort: float) -> bool:
        hits = ranks.concatenate(hits_at(effort))
        total = wanted.sum()
        recall = recalls[effort] = float(hits.sum() / total) if total else 1.0
        # Whole rows are sampled, so this is the error of a ratio of two sums over rows.
        error = np.sqrt(np.square(hits - recall * wanted).sum()) / max(total, 1)
        return bool(recall - _STANDARD_ERRORS * error >= target + _SPARE * (1 - target))

    low, high = _FIRST / _STEP, _FIRST
    while not suffices(high):
        low, high = high, high * _STEP
        if high > _MOST:
            return math.inf, 1.0
    # With no miss in the sample, nothing says how much less would do.
    while low not in recalls and low > _LEAST and recalls[high] < 1 and suffices(low):
        low, high = low / _STEP, low
    for _ in range(_BISECTIONS if low in recalls else 0):
        between = math.sqrt(low * high)
        low, high = (low, between) if suffices(between) else (between, high)
    return high, recalls[high]


def probes_for(effort: float) -> int:
    """The regions or inverted lists that a query visits on a GPU."""
    return math.ceil(16 * effort**2)
