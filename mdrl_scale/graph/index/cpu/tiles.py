"""Put points in tiles, and search them exactly on all this process's threads."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

import numba
import numpy as np

from mdrl_scale.backend.cpu import aligned, together
from mdrl_scale.backend.jit import kernel
from mdrl_scale.graph.index.cpu.first_look import nearest_lanes
from mdrl_scale.graph.index.cpu.lanes import GROUP, LANES
from mdrl_scale.graph.index.cpu.scan import Found, Tiles, new_found, scan_all

T = TypeVar("T")
R = TypeVar("R")

_CACHE_BYTES = 1 << 18


def in_threads(function: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
    """Map `function` over the tasks on this process's threads. A task may call this again."""
    threads = min(numba.get_num_threads(), len(tasks)) if len(tasks) > 1 else 1
    if threads == 1:
        return [function(task) for task in tasks]
    waiting, results = iter(range(len(tasks))), {}

    def work() -> None:
        try:
            for number in waiting:
                results[number] = function(tasks[number])
        finally:
            deque(waiting, 0)  # after an error, the other threads start nothing more

    together(work, threads)
    return [results[number] for number in range(len(tasks))]


def chunks(count: int, most: int) -> list[slice]:
    """Cut `count` rows into one or more slices of up to `most`, enough to give each thread one."""
    step = min(most, max(128, -(-count // numba.get_num_threads())))
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]


def to_tiles(points: np.ndarray) -> Tiles:
    count = -(-len(points) // LANES)
    values = aligned((count, points.shape[1], LANES))
    fill_tiles(for_kernels(points), values)
    return Tiles(values, aligned((count * LANES, 0)), np.arange(count, dtype=np.int32) * LANES)


@kernel(_nrt=False)
def fill_tiles(points: np.ndarray, tiles: np.ndarray) -> None:
    for tile in range(len(tiles)):
        own = points[tile * LANES : (tile + 1) * LANES]
        for j in range(tiles.shape[1]):
            for lane in range(LANES):
                tiles[tile, j, lane] = own[lane, j] if lane < len(own) else np.inf


def for_kernels(values: np.ndarray) -> np.ndarray:
    """Return a writable C-ordered float32 array, as any other type compiles the kernels again."""
    return np.require(values, np.float32, ["C", "W", "E"])


def search_all(queries: np.ndarray, tiles: Tiles, k: int) -> Found:
    """Find the exact k nearest, on this thread."""
    found = new_found(np.full(len(queries), np.inf, np.float32), k)
    everyone = np.arange(len(queries), dtype=np.int32)
    out = np.empty((GROUP, LANES), np.float32)
    scan_all(tiles, for_kernels(queries), everyone, found, out)
    return found


def nearest_ids(queries: np.ndarray, tiles: Tiles) -> np.ndarray:
    """Return the id of the point nearest to each query's leading columns, on this thread."""
    ids = np.zeros(len(queries), np.int32)
    nearest_lanes(tiles.values, for_kernels(queries), ids, aligned((GROUP + 1, LANES)))
    return ids


def nearest_in_tiles(queries: np.ndarray, tiles: Tiles, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared distances and ids of the exact k nearest, padded with infinity and -1."""
    squared, ids = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), np.int32)

    def search(chunk: slice) -> None:
        found = search_all(queries[chunk], tiles, k)
        squared[chunk], ids[chunk] = found.squared[:, :k], found.ids[:, :k]

    in_threads(search, chunks(len(queries), max(64, _CACHE_BYTES // (4 * queries.shape[1]))))
    return squared, ids
