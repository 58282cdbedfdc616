"""The CPU's fused passes, over rows `start` to `stop`. `Kernels` says what each computes.

Each works on tiles of rows by 16 columns, and adds its float64 sums to the lines of `sums`.
"""

from typing import Any

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.backend.lanes import LANES, after, load, prefetch, splat, store, wide

Array = Any
_TILE = 256  # rows whose edges stay in cache from one group of columns to the next
_ROWS_AHEAD = 64
_AHEAD = np.uint64(256)  # edges between a prefetch and its use: memory is the limit


@kernel(inline="always")
def _ahead(starts: Array, columns: Array, stop: int) -> Any:
    """Return how many edges the rows before `stop` may prefetch without passing the last edge."""
    return _AHEAD if len(starts) and starts[stop] + _AHEAD < len(columns) else np.uint64(0)


@kernel(inline="always")
def _edges(starts: Array, i: int) -> tuple[Any, Any]:
    return starts[np.uint64(i)], starts[np.uint64(i + 1)]  # unsigned: no check for a negative index


@kernel
def multiply(start: int, stop: int, sums: Array, matrix: Any, x: Array, out: Array) -> None:
    starts, columns, weights = matrix
    for first in range(start, stop, _TILE):
        ahead = _ahead(starts, columns, min(first + _TILE, stop))
        for c in range(0, x.shape[1], LANES):
            for i in range(first, min(first + _TILE, stop)):
                total = splat(0)
                edge, end = _edges(starts, i)
                while edge < end:
                    prefetch(x, columns[edge + ahead], c)
                    total = total + splat(weights[edge]) * load(x, columns[edge], c)
                    edge = after(edge)
                store(out, i, c, total)


@kernel
def apply(
    start: int,
    stop: int,
    sums: Array,
    matrix: Any,
    diagonal: Array,
    inverse: Array,
    border: Array,
    p: Array,
    q: Array,
) -> None:
    starts, columns, weights = matrix
    for first in range(start, stop, _TILE):
        ahead = _ahead(starts, columns, min(first + _TILE, stop))
        for c in range(0, p.shape[1], LANES):
            pq, up, vp = load(sums, 0, c), load(sums, 1, c), load(sums, 2, c)
            for i in range(first, min(first + _TILE, stop)):
                prefetch(p, i + _ROWS_AHEAD, c)
                prefetch(q, i + _ROWS_AHEAD, c)
                own = load(p, i, c)
                total = splat(diagonal[i]) * own
                if inverse[i] == 0:
                    total = splat(0)
                elif len(starts) == 0:
                    total = total - load(q, i, c)
                else:
                    edge, end = _edges(starts, i)
                    while edge < end:
                        prefetch(p, columns[edge + ahead], c)
                        total = total + splat(weights[edge]) * (own - load(p, columns[edge], c))
                        edge = after(edge)
                store(q, i, c, total)
                pq = pq + wide(own) * wide(total)
                if len(border):
                    up = up + wide(splat(border[i, 0])) * wide(own)
                    vp = vp + wide(splat(border[i, 1])) * wide(own)
            store(sums, 0, c, pq)
            store(sums, 1, c, up)
            store(sums, 2, c, vp)


@kernel
def descend(
    start: int,
    stop: int,
    sums: Array,
    scalars: Array,
    inverse: Array,
    border: Array,
    q: Array,
    r: Array,
) -> None:
    for first in range(start, stop, _TILE):
        for c in range(0, r.shape[1], LANES):
            step, a, b = load(scalars, 0, c), load(scalars, 1, c), load(scalars, 2, c)
            total = load(sums, 0, c)
            for i in range(first, min(first + _TILE, stop)):
                prefetch(q, i + _ROWS_AHEAD, c)
                prefetch(r, i + _ROWS_AHEAD, c)
                change = load(q, i, c)
                if len(border):
                    change = change + a * splat(border[i, 0]) + b * splat(border[i, 1])
                new = splat(0) if inverse[i] == 0 else load(r, i, c) - step * change
                store(r, i, c, new)
                total = total + wide(new) * wide(splat(inverse[i]) * new)
            store(sums, 0, c, total)


@kernel
def advance(
    start: int,
    stop: int,
    sums: Array,
    scalars: Array,
    inverse: Array,
    groups: Array,
    coarse: Array,
    r: Array,
    p: Array,
    x: Array,
) -> None:
    for first in range(start, stop, _TILE):
        for c in range(0, r.shape[1], LANES):
            step, keep = load(scalars, 0, c), load(scalars, 1, c)
            zz, xx = load(sums, 0, c), load(sums, 1, c)
            for i in range(first, min(first + _TILE, stop)):
                prefetch(r, i + _ROWS_AHEAD, c)
                prefetch(p, i + _ROWS_AHEAD, c)
                prefetch(x, i + _ROWS_AHEAD, c)
                prefetch(coarse, groups[min(i + _ROWS_AHEAD, stop - 1)], c)
                z = splat(inverse[i]) * load(r, i, c)
                if groups[i] >= 0:
                    z = z + load(coarse, groups[i], c)
                old = load(p, i, c)
                new = load(x, i, c) + step * old
                store(x, i, c, new)
                store(p, i, c, z + keep * old)
                zz = zz + wide(z) * wide(z)
                xx = xx + wide(new) * wide(new)
            store(sums, 0, c, zz)
            store(sums, 1, c, xx)


@kernel
def lift(
    start: int,
    stop: int,
    sums: Array,
    inverse: Array,
    groups: Array,
    coarse: Array,
    r: Array,
    out: Array,
) -> None:
    for i in range(start, stop):
        for c in range(0, r.shape[1], LANES):
            z = splat(inverse[i]) * load(r, i, c)
            store(out, i, c, z + load(coarse, groups[i], c) if groups[i] >= 0 else z)


@kernel
def dots(start: int, stop: int, sums: Array, left: Array, right: Array) -> None:
    for c in range(0, left.shape[1], LANES):
        total = load(sums, 0, c)
        for i in range(start, stop):
            total = total + wide(load(left, i, c)) * wide(load(right, i, c))
        store(sums, 0, c, total)


@kernel
def recur(
    start: int,
    stop: int,
    sums: Array,
    scalars: Array,
    inverse: Array,
    border: Array,
    q: Array,
    p: Array,
    x: Array,
) -> None:
    for first in range(start, stop, _TILE):
        for c in range(0, x.shape[1], LANES):
            a, b, of_q = load(scalars, 0, c), load(scalars, 1, c), load(scalars, 2, c)
            of_p, of_x = load(scalars, 3, c), load(scalars, 4, c)
            total = load(sums, 0, c)
            for i in range(first, min(first + _TILE, stop)):
                prefetch(q, i + _ROWS_AHEAD, c)
                prefetch(p, i + _ROWS_AHEAD, c)
                prefetch(x, i + _ROWS_AHEAD, c)
                new = splat(0)
                if inverse[i] != 0:
                    new = load(q, i, c)
                    if len(border):
                        new = new + a * splat(border[i, 0]) + b * splat(border[i, 1])
                    new = of_q * (splat(inverse[i]) * new)
                    new = new + of_p * load(p, i, c) + of_x * load(x, i, c)
                    total = total + wide(new) * wide(new) * wide(splat(np.float32(1) / inverse[i]))
                store(x, i, c, new)
            store(sums, 0, c, total)
