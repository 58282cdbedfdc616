"""Kernels that find a nearest point or bound a k-th distance, without keeping a sorted list."""

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.graph.index.cpu.lanes import (
    GROUP,
    LANES,
    below,
    bit_count,
    least,
    measure,
    trailing_zeros,
)
from mdrl_scale.graph.index.cpu.scan import ABOVE, INNER, TINY, Directory, Tiles, with_tail

_DIGITS = 6  # bits of the mantissa to which a limit is found


@kernel(_nrt=False)
def nearest_lanes(tiles: np.ndarray, queries: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    """Write each query's nearest point to `ids`. `out` is scratch of shape (GROUP + 1, LANES)."""
    last, best = len(queries) - 1, out[GROUP]
    for at in range(0, len(queries), GROUP):
        group = at, min(at + 1, last), min(at + 2, last), min(at + 3, last)
        for tile in range(len(tiles)):
            measure(tiles, (tile, tile), queries, group, out)
            for g in range(GROUP):
                squared, lane = least(out, g)
                query = np.uint64(group[g])
                nearer = (tile == 0) | (squared < best[g])
                ids[query] += nearer * (tile * LANES + lane - ids[query])  # with no branch
                best[g] = squared if tile == 0 else min(squared, best[g])


@kernel(_nrt=False)
def look_in_own_region(
    directory: Directory,
    cells: Tiles,
    queries: np.ndarray,
    regions: np.ndarray,
    k: int,
    visited: np.ndarray,
    out: np.ndarray,
    bounds: np.ndarray,
    hints: np.ndarray,
) -> None:
    """Bound each query's k-th distance from the `len(visited)` nearest cells of its region.

    Fills the last three `hints` of `CellIndex.prepare`. `out` is space for the distances: a row
    for each visited cell, and one for each tile of a region's centres.
    """
    for query in range(len(queries)):
        first, stop = directory.starts[regions[query]], directory.starts[regions[query] + 1]
        centres, count = out[len(visited) : len(visited) + stop - first], 0
        for tile in range(first, stop):
            measure(directory.centres, (tile, tile), queries, (query,), centres[tile - first :])
        hints[query, 1] = hints[query, 2] = np.inf
        while count < len(visited):
            squared, row, lane = _least_of(centres)
            if not squared < np.inf:
                break
            centres[row, lane], hints[query, 2] = np.inf, squared * ABOVE + TINY
            hints[query, 1] = min(hints[query, 1], squared)
            cell = visited[count] = directory.cells[(first + row) * LANES + lane]
            measure(cells.values, (cell, cell), queries, (query,), out[count:])
            count += 1
        reach = bound = _above_kth_least(out[:count], k) if k else np.float32(np.inf)
        # With their tails, the rows of those k heads bound the whole distance.
        for row in range(count if cells.tails.shape[1] and reach < np.inf else 0):
            lanes = below(out, row, reach)
            while lanes:
                lane = trailing_zeros(lanes)
                lanes &= lanes - 1
                slot = visited[row] * LANES + lane
                whole = with_tail(cells, slot, queries, query, out[row, lane])
                bound = max(bound, whole * ABOVE + TINY)
        bounds[query], hints[query, 3] = bound, reach


@kernel(inline="always", **INNER)
def _least_of(values: np.ndarray) -> tuple[np.float32, int, int]:
    best = np.float32(np.inf), 0, 0
    for row in range(len(values)):
        squared, lane = least(values, row)
        best = (squared, row, lane) if squared < best[0] else best
    return best


@kernel(inline="always", **INNER)
def _count_below(values: np.ndarray, limit: np.float32) -> int:
    count = 0
    for row in range(len(values)):
        count += bit_count(below(values, row, limit))
    return count


@kernel(**INNER)
def _above_kth_least(values: np.ndarray, k: int) -> np.float32:
    """Return a limit just above the k-th least of the values, or infinity if they are fewer."""
    if _count_below(values, np.float32(np.inf)) < k:
        return np.float32(np.inf)
    if _count_below(values, TINY) >= k:
        return TINY
    # Floats are in the order of their bits, so this bisects the exponent and then the digits.
    bits = np.int32(0)
    for place in range(30, 22 - _DIGITS, -1):
        trial = np.int32(bits | 1 << place)
        bits = np.int32(bits | (_count_below(values, trial.view(np.float32)) < k) << place)
    return np.int32(bits + (1 << 23 - _DIGITS)).view(np.float32)
