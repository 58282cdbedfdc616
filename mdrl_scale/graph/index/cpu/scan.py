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
    below,
    measure,
    shift_in,
    trailing_zeros,
)

# Comparisons are strict. x * ABOVE + TINY lets x itself pass.
ABOVE, TINY = np.float32(1 + 1e-6), np.finfo(np.float32).tiny

# Kernels that only other kernels call compile faster with no entry from Python.
INNER: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_leaf, _inner = kernel(_nrt=False), kernel(**INNER)


class Tiles(NamedTuple):
    """Points in tiles. Spare lanes hold infinity. Columns past the head stay row by row."""

    values: np.ndarray  # (tiles, head, LANES)
    tails: np.ndarray  # (tiles, LANES, width − head)
    first: np.ndarray  # int32: the id of each tile's first lane


class Directory(NamedTuple):
    """The way from a query to the cells worth visiting."""

    regions: np.ndarray  # the regions' centres, in tiles
    starts: np.ndarray  # where each region's tiles start in `centres`
    centres: Tiles  # the cells' centres
    cells: np.ndarray  # the cell of each id of `centres`


class Found(NamedTuple):
    """Each query's `k` nearest so far. With k = 0, all within its bound go to `pairs` instead."""

    k: int
    squared: np.ndarray  # (queries, a multiple of RUN), ascending; starts as the query's bound
    ids: np.ndarray
    pairs: np.ndarray  # int32 (2, room): query, id
    pair_squared: np.ndarray
    met: np.ndarray  # one number: the pairs met, which may be more than there was room for


class Work(NamedTuple):
    """Space for one thread."""

    distances: np.ndarray  # (GROUP, LANES)
    visitors: np.ndarray  # int32 (2 LANES + 1, queries): by cell, by region, then all in order
    counts: np.ndarray


_SHORT_LIST = 4  # its bound falls so fast that a second comparison spares most insertions
EVERYONE = 2 * LANES
Turn = tuple[int, int]  # a tile, and the one that comes next


def new_work(queries: int) -> Work:
    visitors = np.empty((EVERYONE + 1, queries), np.int32)
    visitors[EVERYONE] = np.arange(queries)
    return Work(np.empty((GROUP, LANES), np.float32), visitors, np.zeros(EVERYONE, np.int64))


def new_found(bounds: np.ndarray, k: int, room: int = 0) -> Found:
    squared = np.repeat(bounds[:, None], -(-k // RUN) * RUN or 1, axis=1)
    pairs = np.empty((2, room), np.int32), np.empty(room, np.float32), np.zeros(1, np.int64)
    return Found(k, squared, np.full(squared.shape, -1, np.int32), *pairs)


@kernel(fastmath={"reassoc", "contract"}, **INNER)
def squared_gap(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for j in range(len(a)):
        total += (a[j] - b[j]) * (a[j] - b[j])
    return total


@kernel(inline="always", **INNER)
def _measure(
    tiles: np.ndarray,
    turn: Turn,
    queries: np.ndarray,
    who: np.ndarray,
    at: int,
    limits: np.ndarray,
    out: np.ndarray,
) -> int:
    """Measure the next group of `who`, and return its size. A short one repeats its last."""
    last = len(who) - 1
    a, b = np.uint32(who[at]), np.uint32(who[min(at + 1, last)])
    c, d = np.uint32(who[min(at + 2, last)]), np.uint32(who[min(at + 3, last)])
    turn = turn if at == 0 else (turn[0], turn[0])  # the next tile is fetched once
    measure(tiles, turn, queries, (a, b, c, d), out, (limits[a], limits[b], limits[c], limits[d]))
    return min(GROUP, len(who) - at)


@_inner
def _visit(
    tiles: Tiles, turn: Turn, queries: np.ndarray, who: np.ndarray, found: Found, out: np.ndarray
) -> None:
    squared, ids, last = found.squared, found.ids, max(found.k - 1, 0)
    tile, head = turn[0], tiles.values.shape[1]
    for at in range(0, len(who), GROUP):
        for g in range(_measure(tiles.values, turn, queries, who, at, squared[:, last], out)):
            query = np.uint32(who[at + g])
            lanes = below(out, g, squared[query, last])
            while lanes:
                lane = trailing_zeros(lanes)
                lanes &= lanes - 1
                distance = out[g, lane]
                if tiles.tails.shape[2]:
                    distance += squared_gap(tiles.tails[tile, lane], queries[query, head:])
                    if distance >= squared[query, last]:
                        continue
                new = distance, np.int32(tiles.first[tile] + lane)
                if found.k == 0:
                    count = found.met[0]
                    found.met[0] += 1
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
                if found.k <= _SHORT_LIST:
                    lanes &= below(out, g, squared[query, last])


@_inner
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
        for g in range(_measure(centres, turn, queries, who, at, limits, work.distances)):
            query = np.uint32(who[at + g])
            lanes = below(work.distances, g, limits[query])
            while lanes:
                row = first_list + trailing_zeros(lanes)
                lanes &= lanes - 1
                work.visitors[row, work.counts[row]] = query
                work.counts[row] += 1


@_inner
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
        _enlist(directory.centres.values, tile, queries, who, limits, work, np.int64(0))
        lanes, listed = 0, directory.cells[tile * LANES :]
        for lane in range(LANES):
            lanes |= (work.counts[lane] > 0) << lane
        while lanes:
            lane = trailing_zeros(lanes)
            lanes &= lanes - 1
            turn = listed[lane], listed[trailing_zeros(lanes) if lanes else lane]
            visitors = work.visitors[lane, : work.counts[lane]]
            _visit(cells, turn, queries, visitors, found, work.distances)


@_leaf
def scan_all(
    tiles: Tiles, queries: np.ndarray, who: np.ndarray, found: Found, out: np.ndarray
) -> None:
    """Search every tile exactly."""
    count = len(tiles.first)
    for tile in range(count):
        _visit(tiles, (tile, min(tile + 1, count - 1)), queries, who, found, out)


@_leaf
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


@_leaf
def scan_own_region(
    directory: Directory,
    cells: Tiles,
    queries: np.ndarray,
    regions: np.ndarray,
    centres: Found,
    cell_limits: np.ndarray,
    found: Found,
    work: Work,
) -> None:
    """Find the nearest `centres` in each query's own region, and search those few cells."""
    start = 0
    for stop in range(1, len(queries) + 1):
        region = regions[start]
        if stop < len(queries) and regions[stop] == region:
            continue
        who = work.visitors[EVERYONE, start:stop]
        for tile in range(directory.starts[region], directory.starts[region + 1]):
            _visit(directory.centres, (tile, tile), queries, who, centres, work.distances)
        if found.k:
            for query in who:
                cell_limits[query] = centres.squared[query, centres.k - 1] * ABOVE + TINY
            _visit_region(directory, cells, region, queries, who, cell_limits, found, work)
        start = stop
