"""Each row's k nearest other rows: exactly when they are few, else to a measured recall."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mdrl_scale.graph.copies import link_copies
from mdrl_scale.graph.index.effort import least_effort
from mdrl_scale.graph.index.engine import choose_engine
from mdrl_scale.graph.index.exact import exact_search
from mdrl_scale.graph.index.resume import own_scratch
from mdrl_scale.graph.index.shard import make_shard
from mdrl_scale.graph.index.sharded import ShardedIndex
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

EXACT_ROWS = 8192
SAMPLE = 1000
TIE = 1 + 1e-5  # devices round a distance differently


@dataclass(frozen=True)
class Neighbours:
    """This rank's rows of the lists. Ids are positions. Lists found on a card are its tensors."""

    rows: np.ndarray  # the input's row at each of this rank's positions
    bounds: np.ndarray  # each rank's first position, and the end
    squared: Any  # (rows, k) float32, ascending
    ids: Any  # (rows, k)
    facts: dict[str, Any]


def find_neighbours(points: np.ndarray, size: int, k: int, recall: float, job: Job) -> Neighbours:
    """A collective. `points` are this rank's local rows, of `size` in all. k is below `size`."""
    facts = {"engine": choose_engine(job), "index": "exact", "recall": 1.0}
    if size <= EXACT_ROWS and job.ranks.size == 1:
        rows = np.arange(size)
        squared, ids = _without_self(*exact_search(points, points, k + 1, job), rows)
        copies = np.flatnonzero(~squared.any(axis=1))
        link_copies(ids, copies, points[copies])
        return Neighbours(rows, np.array([0, size]), squared, ids, facts)

    job = own_scratch(job, points, k, recall)
    shard = make_shard(points, size, k, job)
    index = ShardedIndex(shard, k + 1, job)
    tuned = job.resumable("effort", lambda: tune(index, k, recall))

    def search(positions: np.ndarray) -> Bundle:
        lists = index.nearest(index.own(positions, k + 1), k + 1, tuned["effort"])
        return dict(zip(("squared", "ids"), _without_self(*lists, positions), strict=True))

    first, shape = shard.span.start, (len(shard.span), k)
    squared, ids = np.empty(shape, np.float32), np.empty(shape, np.int32)
    for number, positions in enumerate(index.blocks(k)):
        block = job.resumable(f"block-{number}", partial(search, positions))
        squared[positions - first], ids[positions - first] = block["squared"], block["ids"]
    copies = np.flatnonzero(squared[:, -1] == 0)
    link_copies(ids, copies, shard.points_at(first + copies), first)
    if math.isfinite(tuned["effort"]):
        facts |= {"index": index.local.name, **tuned}
    return Neighbours(shard.rows, shard.bounds, squared, ids, facts)


def tune(index: ShardedIndex, k: int, recall: float) -> Bundle:
    """A collective: the effort at which the index's own rows find their k nearest others."""
    if recall >= 1:
        return {"effort": math.inf, "recall": 1.0}
    sample = index.own(index.sample(SAMPLE), k + 1)
    # A row as near as the true k-th is as good a neighbour.
    furthest = index.nearest(sample, k + 1, math.inf, truth=True).squared[:, -1:] * TIE

    def hits_at(effort: float) -> np.ndarray:
        return np.maximum((index.nearest(sample, k + 1, effort).squared <= furthest).sum(1) - 1, 0)

    effort, measured = least_effort(hits_at, np.full(len(furthest), k), recall, index.job.ranks)
    return {"effort": effort, "recall": measured}


def _without_self(
    squared: np.ndarray, ids: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Drop each row from its own list. Among copies it may come anywhere, or not at all."""
    shorter = squared[:, 1:].copy(), ids[:, 1:].copy()
    odd = np.flatnonzero(ids[:, 0] != own)
    keep = np.argsort(ids[odd] == own[odd, None], axis=1, kind="stable")[:, :-1]
    for short, long in zip(shorter, (squared, ids), strict=True):
        short[odd] = np.take_along_axis(long[odd], keep, 1)
    return shorter
