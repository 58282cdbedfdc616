"""Search points that the GPU holds a *part* at a time, with the parts as the outer loop.

Indexing a part costs as much as searching it. So each part meets all its visitors while it is on
the GPU: once for the search, and once to tune it. Every function here is a collective.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from mdrl_scale.graph.index.base import Lists
from mdrl_scale.graph.index.search_breadth import least_breadth, least_on_ladders
from mdrl_scale.graph.index.sharded import ShardedIndex
from mdrl_scale.store import Bundle

if TYPE_CHECKING:
    from mdrl_scale.graph.index.gpu.torch_index import TorchIndex

Search = Callable[[np.ndarray], Bundle]  # searches the rows at some positions


def goes_by_part(index: ShardedIndex, breadth: float) -> bool:
    """Return whether the search goes a part at a time. An exact one needs no index, so does not."""
    return index.parts > 1 and math.isfinite(breadth)


def tune_breadth(
    index: ShardedIndex,
    found_at: Callable[[float], np.ndarray],
    wanted: np.ndarray,
    target: float,
    own: int = 0,
) -> Bundle:
    """Find the least breadth that reaches the `target` recall on a sample.

    `wanted` is the number of true neighbours of each sampled row. `found_at` counts those found at
    a breadth, and `own` is 1 if that count includes the row itself.
    """

    def hits(found: np.ndarray) -> np.ndarray:
        return np.clip(found - own, 0, wanted)

    def in_one_pass(breadths: Sequence[float]) -> np.ndarray:
        found = np.zeros((len(breadths), len(wanted)), np.int64)
        for part in reversed(range(index.parts)):  # the last is then in place for the search
            index.job.stop_if_asked()
            with index.restricted_to(part):
                found += np.stack([found_at(breadth) for breadth in breadths])
        return hits(found)

    if index.parts > 1:
        return least_on_ladders(in_one_pass, wanted, target, index.job.ranks)
    return least_breadth(lambda breadth: hits(found_at(breadth)), wanted, target, index.job.ranks)


def blocks_by_part(
    index: ShardedIndex, search: Search, results: float, breadth: float
) -> Iterator[Bundle]:
    """Yield `index.in_blocks` for each part in turn. A block's "rows" are those that visit it."""
    local, parts = cast("TorchIndex", index.local), index.parts

    def route(positions: np.ndarray) -> Bundle:
        return {"visits": local.parts_visited(local.points_at(positions), breadth)}

    # The parts depend on the free memory, so a resumed job may have others.
    routes = index.in_blocks(route, results, f"routes-{parts}", "route")
    visits = np.concatenate([block["visits"] for block in routes])
    for part in range(parts):
        visitors = partial(_search_chosen, index, search, visits[:, part])
        name, title = f"part-{part}-of-{parts}", f"search {part + 1}/{parts}"
        with index.restricted_to(part):
            yield from index.in_blocks(visitors, results, name, title)


def nearest_by_part(index: ShardedIndex, k: int, breadth: float) -> Lists:
    """Return the k nearest to each of this rank's rows, merged over the parts."""

    def search(positions: np.ndarray, breadth: float = breadth) -> Bundle:
        return index.nearest(index.queries_at(positions, k), k, breadth)._asdict()

    lists = Lists.empty(len(index.shard.span), k, like=index.shard.rows)
    for block in blocks_by_part(index, search, k, breadth):
        lists.absorb(block["rows"], Lists(block["squared"], block["ids"]))
    short = lists.ids[:, -1] < 0
    if index.job.ranks.any(short.any()):
        exact = partial(_search_chosen, index, partial(search, breadth=math.inf), short)
        for block in index.in_blocks(exact, k, f"short-{index.parts}"):
            lists.squared[block["rows"]], lists.ids[block["rows"]] = block["squared"], block["ids"]
    return lists


def _search_chosen(
    index: ShardedIndex, search: Search, chosen: np.ndarray, positions: np.ndarray
) -> Bundle:
    """Search only those `positions` that `chosen`, a mask over this rank's rows, marks."""
    rows = positions - index.shard.span.start
    return search(positions[chosen[rows]]) | {"rows": rows[chosen[rows]]}
