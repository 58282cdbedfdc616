"""Find each row's k nearest others: exactly among few rows, else to a measured recall."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array, namespace, placed_like, to_host
from mdrl_scale.graph.copies import link_copies
from mdrl_scale.graph.index.base import Lists
from mdrl_scale.graph.index.exact import exact_search
from mdrl_scale.graph.index.in_parts import goes_by_part, nearest_by_part, tune_breadth
from mdrl_scale.graph.index.search_breadth import EXACT, search_facts
from mdrl_scale.graph.index.sharded import ShardedIndex, with_search_scratch
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

EXACT_ROWS = 8192
TIE = 1 + 1e-5  # distances within this ratio count as equal, as devices round differently
_SAMPLE = 1000


@dataclass(frozen=True)
class Neighbours:
    """The neighbours of this rank's rows, on the device of the points. Ids are positions."""

    rows: np.ndarray  # the input's row at each of this rank's positions
    bounds: np.ndarray  # each rank's first position, and the end
    squared: Array  # (rows, k) float32, ascending
    ids: Array  # (rows, k)
    facts: dict[str, Any]


def find_neighbours(points: Array, size: int, k: int, recall: float, job: Job) -> Neighbours:
    """A collective: find the k nearest others of each row, where k is below `size`.

    `points` are this rank's local rows, of `size` in all.
    """
    if size <= EXACT_ROWS and job.ranks.size == 1:
        rows = np.arange(size)
        squared, ids = _without_self(Lists(*exact_search(points, points, k + 1, job)), rows)
        copies = np.flatnonzero(~squared.any(axis=1))
        link_copies(ids, copies, points[copies])
        return Neighbours(rows, np.array([0, size]), squared, ids, search_facts(job))

    job = with_search_scratch(job, points, k, recall)
    index = ShardedIndex(points, size, k, job)
    shard = index.shard
    tuned = job.resumable("effort", lambda: tune(index, k, recall))
    squared, ids = _search_own_rows(index, k, tuned["effort"])
    first, copies = shard.span.start, to_host(namespace(ids).where(squared[:, -1] == 0)[0])
    link_copies(ids, copies, to_host(index.local.points_at(first + copies)), first)
    facts = search_facts(job, index.local.name, tuned)
    return Neighbours(shard.rows, shard.bounds, squared, ids, facts)


def tune(index: ShardedIndex, k: int, recall: float) -> Bundle:
    """A collective: find the least search breadth at which a sample of rows reaches `recall`."""
    if recall >= 1:
        return EXACT
    sample = index.queries_at(index.sample(_SAMPLE), k + 1)
    # A row as near as the true k-th is as good a neighbour.
    furthest = index.nearest(sample, k + 1, math.inf).squared[:, -1:] * TIE

    def found_at(breadth: float) -> np.ndarray:
        return to_host((index.nearest(sample, k + 1, breadth).squared <= furthest).sum(1))

    return tune_breadth(index, found_at, np.full(len(furthest), k), recall, own=1)


def _search_own_rows(index: ShardedIndex, k: int, breadth: float) -> Lists:
    """A collective: search for all of this rank's rows. The lists stay on the points' device."""
    span = index.shard.span
    if goes_by_part(index, breadth):
        lists = nearest_by_part(index, k + 1, breadth)
        return _without_self(lists, np.arange(span.start, span.stop))

    def search(positions: np.ndarray) -> Bundle:
        lists = index.nearest(index.queries_at(positions, k + 1), k + 1, breadth)
        return _without_self(lists, positions)._asdict()

    lists, done = Lists.empty(len(span), k, like=index.local.points_at(np.arange(0))), 0
    for block in index.in_blocks(search, k):
        run = slice(done, done + len(block["ids"]))
        lists.squared[run], lists.ids[run], done = block["squared"], block["ids"], run.stop
    return lists


def _without_self(lists: Lists, own: np.ndarray) -> Lists:
    """Drop each row from its own list. Among copies it may come anywhere, or not at all."""
    xp, own = namespace(lists.ids), placed_like(own, lists.ids)
    shorter = Lists(*(xp.asarray(column[:, 1:], copy=True) for column in lists))
    odd = xp.where(lists.ids[:, 0] != own)[0]
    before = (lists.ids[odd, :-1] == own[odd, None]).cumsum(1) == 0
    for short, long in zip(shorter, lists, strict=True):
        short[odd] = xp.where(before, long[odd, :-1], long[odd, 1:])
    return shorter
