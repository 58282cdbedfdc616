"""The CPU search kernels. Each tile is read once for all the queries that visit it.

A query's result depends on that query alone, and ties go to the lower position, so threads,
blocks and ranks change nothing. Callers own all memory, which spares the kernels numba's
reference counts.
"""

from typing import Any, NamedTuple

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.graph.index.cpu.lanes import (
    GROUP,
    LANES,
    RUN,
    measure_below,
    shift_in,
    squared_gap,
    trailing_zeros,
)

# Comparisons are strict. x * ABOVE + TINY lets x itself pass.
ABOVE, TINY = np.float32(1 + 1e-6), np.finfo(np.float32).tiny

# Kernels that only other kernels call compile faster with no entry from Python.
INNER: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class Tiles(NamedTuple):
    """Points in tiles. Spare lanes hold infinity. The tails stay row by row."""

    values: np.ndarray  # (tiles, head, LANES)
    tails: np.ndarray  # (tiles × LANES, width − head)
    first: np.ndarray  # int32: the id of each tile's first lane
    whole_tails: bool = False  # a tail gives the whole distance, not just what the head leaves


class Directory(NamedTuple):
    """The centres of regions and cells, by which a query chooses the cells to visit."""

    regions: np.ndarray  # the regions' centres, in tiles
    starts: np.ndarray  # where each region's tiles start in `centres`
    centres: np.ndarray  # the cells' centres, in tiles
    cells: np.ndarray  # the cell of each lane of `centres`


class Found(NamedTuple):
    """Each query's `k` nearest so far. With k = 0, all within its bound go to `pairs` instead."""

    k: int
    squared: np.ndarray  # (queries, a multiple of RUN), ascending; starts as the query's bound
    ids: np.ndarray
    limits: np.ndarray  # (queries,): a point is passed over unless its head is nearer than this
    pairs: np.ndarray  # int32 (2, room): query, id
    pair_squared: np.ndarray
    met: np.ndarray  # one number: the pairs met, which may be more than there was room for


class Work(NamedTuple):
    """The scratch arrays of one thread."""

    distances: np.ndarray  # (GROUP, LANES)
    visitors: np.ndarray  # int32 (2 LANES + 1, queries): by cell, by region, then all in order
    counts: np.ndarray


EVERYONE = 2 * LANES
Turn = tuple[int, int]  # a tile, and the one that comes next


def new_work(queries: int) -> Work:
    visitors = np.empty((EVERYONE + 1, queries), np.int32)
    visitors[EVERYONE] = np.arange(queries)
    return Work(np.empty((GROUP, LANES), np.float32), visitors, np.zeros(EVERYONE, np.int64))


def new_found(bounds: np.ndarray, k: int, room: int = 0) -> Found:
    squared = np.repeat(bounds[:, None], -(-k // RUN) * RUN or 1, axis=1)
    pairs = np.empty((2, room), np.int32), np.empty(room, np.float32), np.zeros(1, np.int64)
    return Found(k, squared, np.full(squared.shape, -1, np.int32), bounds.copy(), *pairs)


@kernel(inline="always", **INNER)
def with_tail(tiles: Tiles, row: int, queries: np.ndarray, query: int, head: Any) -> Any:
    """Return the whole squared distance to a row of the tiles, given the head's part of it."""
    tail = squared_gap(tiles.tails, row, queries, query)
    # Whatever the rounding, no distance is below the head's, by which others were passed over.
    return max(head, tail) if tiles.whole_tails else head + tail


@kernel(**INNER)
def _query(who: np.ndarray, at: int) -> Any:
    return np.uint32(who[np.uint32(at)])  # unsigned: no check for a negative index


@kernel(inline="always", **INNER)
def _measure(
    tiles: np.ndarray,
    turn: Turn,
    queries: np.ndarray,
    who: np.ndarray,
    at: int,
    limits: np.ndarray,
    out: np.ndarray,
) -> tuple[int, int]:
    """Call `measure_below` for the next group of `who`. A short group repeats its last query."""
    last, none = len(who) - 1, np.float32(0)
    a, b = _query(who, at), _query(who, min(at + 1, last))
    c, d = _query(who, min(at + 2, last)), _query(who, min(at + 3, last))
    below = limits[a], limits[b], limits[c], limits[d]
    if at + GROUP > len(who):
        below = below[0], none if b == a else below[1], none if c == b else below[2], none
    turn = turn if at == 0 else (turn[0], turn[0])  # the next tile is fetched once
    return measure_below(tiles, turn, queries, (a, b, c, d), out, below)


@kernel(inline="always", **INNER)
def _next_place(low: int, high: int) -> tuple[Any, Any, int, int]:
    """Pop the first bit of two words. Return its query within the group, its lane and the words."""
    place = np.uint32(trailing_zeros(low) if low else 64 + trailing_zeros(high))
    rest = low & (low - 1), high if low else high & (high - 1)
    return place // np.uint32(LANES), place % np.uint32(LANES), rest[0], rest[1]


@kernel(**INNER)
def _visit(
    tiles: Tiles, turn: Turn, queries: np.ndarray, who: np.ndarray, found: Found, out: np.ndarray
) -> None:
    """Measure one tile against the queries in `who`, and add the near points to `found`."""
    squared, ids, limits = found.squared, found.ids, found.limits
    tile, last = turn[0], max(found.k - 1, 0)
    first = tiles.first[tile]
    for at in range(0, len(who), GROUP):
        low, high = _measure(tiles.values, turn, queries, who, at, limits, out)
        while low | high:
            g, lane, low, high = _next_place(low, high)
            query, distance = _query(who, at + g), out[g, lane]
            if tiles.tails.shape[1]:
                distance = with_tail(tiles, tile * LANES + lane, queries, query, distance)
            new = distance, np.int32(first + lane)
            if found.k == 0:
                count = found.met[0]
                found.met[0] += distance < squared[query, 0]
                if count < len(found.pair_squared):
                    found.pairs[0, count] = query
                    found.pair_squared[count], found.pairs[1, count] = new
                continue
            for start in range(last - last % RUN, 0, -RUN):
                previous = squared[query, start - 1], ids[query, start - 1]
                shift_in(squared, ids, query, start, new, previous)
                if previous[0] <= new[0]:
                    break
            else:
                shift_in(squared, ids, query, 0, new, (np.float32(-1), np.int32(-1)))
            limits[query] = min(limits[query], squared[query, np.uint32(last)])


@kernel(**INNER)
def _enlist(
    centres: np.ndarray,
    tile: int,
    queries: np.ndarray,
    who: np.ndarray,
    limits: np.ndarray,
    work: Work,
    first_list: int,
) -> None:
    """For each centre of a tile, list the queries that have it within their limit."""
    for lane in range(LANES):
        work.counts[first_list + lane] = 0
    turn = tile, min(tile + 1, len(centres) - 1)
    for at in range(0, len(who), GROUP):
        low, high = _measure(centres, turn, queries, who, at, limits, work.distances)
        while low | high:
            g, lane, low, high = _next_place(low, high)
            row = np.uint32(first_list + lane)
            work.visitors[row, np.uint32(work.counts[row])] = _query(who, at + g)
            work.counts[row] += 1


@kernel(**INNER)
def _visit_region(
    directory: Directory,
    cells: Tiles,
    region: int,
    queries: np.ndarray,
    who: np.ndarray,
    limits: np.ndarray,
    found: Found,
    work: Work,
) -> None:
    for tile in range(directory.starts[region], directory.starts[region + 1]):
        _enlist(directory.centres, tile, queries, who, limits, work, np.int64(0))
        lanes, listed = 0, directory.cells[tile * LANES :]
        for lane in range(LANES):
            lanes |= (work.counts[lane] > 0) << lane
        while lanes:
            lane = trailing_zeros(lanes)
            lanes &= lanes - 1
            turn = listed[lane], listed[trailing_zeros(lanes) if lanes else lane]
            visitors = work.visitors[lane, : work.counts[lane]]
            _visit(cells, turn, queries, visitors, found, work.distances)


@kernel(_nrt=False)
def scan_all(
    tiles: Tiles, queries: np.ndarray, who: np.ndarray, found: Found, out: np.ndarray
) -> None:
    """Search every tile exactly."""
    count = len(tiles.first)
    for tile in range(count):
        _visit(tiles, (tile, min(tile + 1, count - 1)), queries, who, found, out)


@kernel(_nrt=False)
def scan_near(
    directory: Directory,
    cells: Tiles,
    queries: np.ndarray,
    region_limits: np.ndarray,
    cell_limits: np.ndarray,
    found: Found,
    work: Work,
) -> None:
    """Search each cell whose centre, and whose region's centre, is within the query's limits."""
    everyone = work.visitors[EVERYONE]
    for tile in range(len(directory.regions)):
        _enlist(directory.regions, tile, queries, everyone, region_limits, work, np.int64(LANES))
        for lane in range(LANES):
            count = work.counts[LANES + lane]
            if count:
                who, region = work.visitors[LANES + lane, :count], tile * LANES + lane
                _visit_region(directory, cells, region, queries, who, cell_limits, found, work)
