"""Order points so that near ones lie together, by halving them along their widest direction."""

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.graph.index.cpu.scan import INNER
from mdrl_scale.graph.index.cpu.tiles import search_all, to_tiles

_POWER_STEPS = 3
_SAMPLE = 96  # rows from which a direction is estimated
_PARTNERS = (8, 8)  # by round: the nearest cells with which each cell trades rows
_WINDOW = 1024  # cells among which partners are sought
_VECTORISE = {"reassoc", "contract"}


def compact_order(points: np.ndarray, leaf: int) -> np.ndarray:
    """Return an order in which each run of `leaf` points lies close together."""
    order = np.arange(len(points))
    keys = np.empty(len(points), np.float32)
    _halve(points, leaf, order, keys, np.empty((3, points.shape[1]), np.float32), np.empty(64, int))
    return order


def cell_order(points: np.ndarray, size: int) -> np.ndarray:
    """Improve `compact_order` by k-means steps in which near cells trade rows, and so stay full."""
    order = compact_order(points, size)
    whole = len(order) // size * size
    keys, axis = np.empty(2 * size, np.float32), np.empty(points.shape[1], np.float32)
    for start in range(0, whole, _WINDOW * size):
        cells = order[start : min(start + _WINDOW * size, whole)].reshape(-1, size)
        centres = np.einsum("clw->cw", points[cells]) / np.float32(size)
        for count in _PARTNERS:
            partners = search_all(centres, to_tiles(centres), count + 1).ids[:, : count + 1].copy()
            _trade(points, cells, centres, partners, keys, axis)
    return order


@kernel(_nrt=False, fastmath=_VECTORISE)
def _trade(
    points: np.ndarray,
    cells: np.ndarray,
    centres: np.ndarray,
    partners: np.ndarray,
    keys: np.ndarray,
    axis: np.ndarray,
) -> None:
    """Pool two cells' rows, and halve them along the line between the two centres."""
    size, width = cells.shape[1], len(axis)
    for a in range(len(cells)):
        for b in partners[a]:
            if b < 0 or b == a:
                continue
            for j in range(width):
                axis[j] = centres[b, j] - centres[a, j]
            for i in range(2 * size):
                point, key = points[cells[a, i] if i < size else cells[b, i - size]], np.float32(0)
                for j in range(width):
                    key += (point[j] - centres[a, j]) * axis[j]
                keys[i] = key
            # Few rows are on the wrong side, so swapping the worst pair beats a selection.
            while True:
                i, other, high, low = 0, 0, keys[0], keys[size]
                for place in range(size):
                    i, high = (place, keys[place]) if keys[place] > high else (i, high)
                    key = keys[size + place]
                    other, low = (place, key) if key < low else (other, low)
                if not high > low:
                    break
                keys[i], keys[size + other] = low, high
                leaving, arriving = points[cells[a, i]], points[cells[b, other]]
                for j in range(width):
                    shift = (arriving[j] - leaving[j]) / np.float32(size)
                    centres[a, j] += shift
                    centres[b, j] -= shift
                cells[a, i], cells[b, other] = cells[b, other], cells[a, i]


@kernel(_nrt=False, fastmath=_VECTORISE)
def _halve(
    points: np.ndarray,
    leaf: int,
    order: np.ndarray,
    keys: np.ndarray,
    vectors: np.ndarray,
    stops: np.ndarray,
) -> None:
    """Split `order` in two along its widest direction, again and again, down to runs of `leaf`."""
    start, depth = 0, 0
    stops[0] = len(order)
    while depth >= 0:
        stop = stops[depth]
        leaves = (stop - start + leaf - 1) // leaf
        if leaves <= 1:
            start, depth = stop, depth - 1
            continue
        # The part that comes first is the one nearer to the point before it.
        _project(points, order[start:stop], order[max(start - 1, 0)], keys[start:stop], vectors)
        _select(keys[start:stop], order[start:stop], leaves // 2 * leaf)
        depth += 1
        stops[depth] = start + leaves // 2 * leaf


@kernel(fastmath=_VECTORISE, **INNER)
def _project(
    points: np.ndarray, rows: np.ndarray, before: int, keys: np.ndarray, vectors: np.ndarray
) -> None:
    """Write to `keys` each row's place along the first principal axis, found by power iteration."""
    mean, axis, pull = vectors[0], vectors[1], vectors[2]
    width, step = len(mean), max(1, len(rows) // _SAMPLE)
    share = np.float32(1 / ((len(rows) + step - 1) // step))
    for j in range(width):
        mean[j] = 0
        pull[j] = points[rows[0], j] - points[rows[-1], j]
    for i in range(0, len(rows), step):
        for j in range(width):
            mean[j] += points[rows[i], j] * share
    for power in range(_POWER_STEPS + 1):
        size, side = np.float32(1e-30), np.float32(0)
        for j in range(width):
            size += abs(pull[j])
        for j in range(width):
            axis[j] = pull[j] / size
            side += axis[j] * (points[before, j] - mean[j])
            pull[j] = 0
        final = power == _POWER_STEPS
        for i in range(0, len(rows), 1 if final else step):
            point, key = points[rows[i]], np.float32(0)
            for j in range(width):
                key += (point[j] - mean[j]) * axis[j]
            if final:
                keys[i] = -key if side > 0 else key
            else:
                for j in range(width):
                    pull[j] += (point[j] - mean[j]) * key


@kernel(**INNER)
def _select(keys: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Move the `count` smallest keys, and their rows, to the front (Hoare's selection)."""
    low, high = 0, len(keys) - 1
    while low < high:
        pivot, i, j = keys[count], low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j] = keys[j], keys[i]
                rows[i], rows[j] = rows[j], rows[i]
                i, j = i + 1, j - 1
        if j < count:
            low = i
        if count < i:
            high = j
