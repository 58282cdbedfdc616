"""Find all pairs of rows nearer than ε, where ε is given or is derived from a mean degree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.errors import InputError
from mdrl_scale.graph.index.base import Pairs, Queries
from mdrl_scale.graph.index.in_parts import blocks_by_part, goes_by_part, tune_breadth
from mdrl_scale.graph.index.search_breadth import EXACT, search_facts
from mdrl_scale.graph.index.sharded import ShardedIndex, with_search_scratch
from mdrl_scale.graph.neighbours import EXACT_ROWS, TIE
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

DEFAULT_DEGREE = 15
_SAMPLE, _LEAST_SAMPLE, _SAMPLED_PAIRS = 2000, 128, 200_000
_FIRST_STRIDE = 32  # one sampled row in this many is counted first, to refuse a huge ε at once
_ROUGH = 8  # how far over the budget a rough count may go


@dataclass(frozen=True)
class RadiusPairs:
    """The pairs within the largest of `epsilons`, for this rank's rows. Columns are positions."""

    rows: np.ndarray
    bounds: np.ndarray
    squared: sp.csr_matrix  # copies are explicit zeros
    epsilons: list[float]
    facts: dict[str, Any]


def squared_radius(epsilon: float) -> np.float32:
    """Return ε² as a positive, finite float32. Squared distances below it are within ε."""
    single = np.finfo(np.float32)
    return np.float32(np.clip(min(epsilon, 1e20) ** 2, single.tiny, single.max))


def find_within_radius(
    points: np.ndarray, size: int, many: Sequence[GraphSettings], job: Job
) -> RadiusPairs:
    """A collective: search once for all these ε graphs. `points` are this rank's local rows."""
    job = with_search_scratch(job, points, list(many))
    index = ShardedIndex(points, size, None, job)
    budget = _Budget(min(settings.max_edges for settings in many) * job.ranks.size, size)
    plan = job.resumable("plan", lambda: _plan(index, many, budget))
    epsilon = max(plan["epsilons"])

    def search(positions: np.ndarray) -> Bundle:
        queries = _with_radius(index.queries_at(positions, 0), epsilon)
        query, ids, squared = _without_self(index.within(queries, plan["effort"]), positions)
        block = sp.csr_matrix((squared, (query, ids)), shape=(len(positions), size))
        return {"squared": block.data, "ids": block.indices, "counts": np.diff(block.indptr)}

    blocks, pairs, by_part = [], 0, goes_by_part(index, plan["effort"])
    if by_part:
        searched = blocks_by_part(index, search, plan["degree"], plan["effort"])
    else:
        searched = index.in_blocks(search, plan["degree"])
    for block in searched:
        blocks.append(block)
        pairs += int(job.ranks.sum(len(block["ids"])))
        budget.check(pairs / size, epsilon)  # the sample may have missed a dense spot
    squared, ids, counts = (
        np.concatenate([block.pop(name) for block in blocks])
        for name in ("squared", "ids", "counts")
    )
    shape = len(index.shard.span), size
    if by_part:  # a row comes once for each part that it visits
        rows = np.concatenate([block["rows"] for block in blocks]).astype(np.int32)
        matrix = sp.csr_matrix((squared, (np.repeat(rows, counts), ids)), shape)
    else:
        matrix = sp.csr_matrix((squared, ids, np.append(0, np.cumsum(counts))), shape)
    facts = search_facts(job, index.local.name, plan)
    return RadiusPairs(index.shard.rows, index.shard.bounds, matrix, plan["epsilons"], facts)


@dataclass(frozen=True)
class _Budget:
    """The most edges that a graph of so many rows may have."""

    edges: int
    rows: int

    def check(self, degree: float, epsilon: float | None, slack: float = 1) -> None:
        """Refuse a mean degree that gives more than `slack` times the allowed edges."""
        edges = degree * self.rows / 2
        if edges > self.edges * slack:
            asked = f"degree {degree:g}" if epsilon is None else f"radius {epsilon:.4g}"
            raise InputError(
                f"An ε graph of {asked} would have {edges:,.0f} edges or so, and "
                f"graph.max_edges allows {self.edges:,}. Lower graph.epsilon or graph.degree, or "
                "raise graph.max_edges. If many rows are identical, use graph=knn."
            )


def _plan(index: ShardedIndex, many: Sequence[GraphSettings], budget: _Budget) -> Bundle:
    """Choose each ε, check the budget and tune the breadth, all on a sample."""
    ranks, size = index.job.ranks, budget.rows
    degrees = [settings.degree or DEFAULT_DEGREE for settings in many if settings.epsilon is None]
    most = min(max(degrees, default=0), size - 1)
    budget.check(most, None)
    sampled = min(size, _SAMPLE, max(_LEAST_SAMPLE, int(_SAMPLED_PAIRS / (most + 1))))
    positions = index.sample(sampled)
    sample = index.queries_at(positions, 0)

    def true_pairs(epsilon: float, slack: float) -> Pairs:
        queries = _with_radius(sample, epsilon)
        for stride, allowed in ((_FIRST_STRIDE, _ROUGH * slack), (1, slack)):
            some = queries.take(np.arange(0, len(positions), stride))
            degree = index.count_within(some) / int(ranks.sum(len(some.points))) - 1
            budget.check(degree, epsilon, allowed)
            # Far enough below the budget, the first count is proof enough that the sample fits.
            if degree * size * _ROUGH < budget.edges:
                break
        return _without_self(index.within(queries, math.inf), positions)

    given = max((settings.epsilon or 0.0 for settings in many), default=0.0)
    if degrees:
        # Lists miss neighbours and are cut short, so the radius that they give is too large.
        k = min(size, math.ceil(4 * most) + 2)
        breadth = 1.0 if index.parts == 1 else math.inf  # an exact search indexes no part
        lists = index.nearest(index.queries_at(positions, k), k, breadth).squared[:, 1:]
        ample = _radius_holding(ranks.concatenate(lists.ravel()), most * sampled)
        truth = true_pairs(max(given, ample), _ROUGH)
    else:
        truth = true_pairs(given, 1)
    squared = ranks.concatenate(truth.squared)
    epsilons = [
        settings.epsilon or _radius_holding(squared, (settings.degree or DEFAULT_DEGREE) * sampled)
        for settings in many
    ]
    epsilon, target = max(epsilons), max(settings.recall for settings in many)
    degree = float(np.sum(squared < squared_radius(epsilon)) / sampled)
    budget.check(degree, epsilon)
    tuned = EXACT
    if size > EXACT_ROWS and target < 1:
        inside = truth.query[truth.squared < squared_radius(epsilon)]
        wanted = np.bincount(inside, minlength=len(positions))
        queries = _with_radius(sample, epsilon)

        def found_at(breadth: float) -> np.ndarray:
            found = _without_self(index.within(queries, breadth), positions)
            return np.bincount(found.query, minlength=len(positions))

        tuned = tune_breadth(index, found_at, wanted, target)
    return {"epsilons": epsilons, "degree": degree, **tuned}


def _radius_holding(squared: np.ndarray, count: float) -> float:
    """Return the least radius that holds `count` of these squared distances.

    Pairs at distance 0 count towards at most half of `count`.
    """
    positive = np.sort(squared[squared > 0])
    if not len(positive):
        return 1.0
    count = max(count - (len(squared) - len(positive)), count / 2)
    return math.sqrt(float(positive[min(math.ceil(count), len(positive)) - 1]) * TIE)


def _with_radius(queries: Queries, epsilon: float) -> Queries:
    return queries._replace(bounds=np.full_like(queries.bounds, squared_radius(epsilon)))


def _without_self(pairs: Pairs, positions: np.ndarray) -> Pairs:
    others = pairs.ids != positions[pairs.query]
    return Pairs(*(column[others] for column in pairs))
