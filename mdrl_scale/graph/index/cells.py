"""Approximate search of a shard on the CPU: each query visits the cells within its limits.

A first look at the few nearest cells bounds the query's k-th distance, r. Its limits then grow
with r and with the effort, so that a row at a border or in a sparse place looks further.
"""

import numpy as np

from mdrl_scale.graph.index.base import BOUND, CELL, HOME, REGION, Lists, Pairs
from mdrl_scale.graph.index.lanes import LANES
from mdrl_scale.graph.index.scan import (
    ABOVE,
    TINY,
    Directory,
    Found,
    new_found,
    new_work,
    scan_home,
    scan_near,
)
from mdrl_scale.graph.index.shard import Shard
from mdrl_scale.graph.index.tiles import chunks, in_threads, to_tiles

_CHUNK = 4096
_HOME_CELLS = 2
_USUAL_DEGREE = 512  # room that is not used is never touched, and costs nothing


class CellIndex:
    """`k` is the longest list that will be asked for; None keeps every copy of a row in reach."""

    name = "cells"
    block_rows = 1 << 16

    def __init__(self, shard: Shard, k: int | None) -> None:
        self.shard = shard
        needed = _needed_cells(shard, k)
        self.cells_by_region = np.split(needed, np.searchsorted(needed, shard.first_cell[1:-1]))
        del self.cells_by_region[len(shard.regions) :]
        tile_counts = [-(-len(cells) // LANES) for cells in self.cells_by_region]
        starts = np.cumsum([0, *tile_counts])
        listed = np.full(starts[-1] * LANES, -1)
        for start, cells in zip(starts * LANES, self.cells_by_region, strict=False):
            listed[start : start + len(cells)] = cells
        centres = to_tiles(np.where(listed[:, None] < 0, np.inf, shard.cell_centres[listed]))
        regions = to_tiles(shard.centres[shard.regions.start : shard.regions.stop])
        self.directory = Directory(regions.values, starts, centres, listed)

    def look(self, queries: np.ndarray, regions: np.ndarray, k: int) -> np.ndarray:
        """A first look in each query's own region. `regions` ascend; see `limits_for`."""
        look = np.empty((len(queries), 4), np.float32)

        def look_at(chunk: slice) -> None:
            block, own = queries[chunk], regions[chunk]
            unbounded = np.full(len(block), np.inf, np.float32)
            centres = new_found(unbounded, _HOME_CELLS + 2 * k // LANES)
            found, limits = new_found(unbounded, k), np.zeros(len(block), np.float32)
            local, work = own - self.shard.regions.start, new_work(len(block))
            scan_home(self.directory, self.shard.cells, block, local, centres, limits, found, work)
            gaps = block[:, : self.shard.rotation.head] - self.shard.centres[own]
            look[chunk, REGION] = np.einsum("ij,ij->i", gaps, gaps) * 1.001 + 1e-30
            look[chunk, CELL] = centres.squared[:, 0]
            look[chunk, BOUND] = found.squared[:, k - 1] * ABOVE + TINY
            look[chunk, HOME] = np.maximum(limits, centres.squared[:, centres.k - 1])

        in_threads(look_at, chunks(len(queries), _CHUNK))
        return look

    def nearest(self, queries: np.ndarray, limits: np.ndarray, k: int, effort: float) -> Lists:
        lists = Lists(
            np.empty((len(queries), k), np.float32), np.empty((len(queries), k), np.int32)
        )

        def search(chunk: slice) -> None:
            found = self._scan(queries[chunk], limits[chunk], k, 0)
            lists.ids[chunk] = found.ids[:, :k]
            lists.squared[chunk] = np.where(found.ids[:, :k] < 0, np.inf, found.squared[:, :k])

        in_threads(search, chunks(len(queries), _CHUNK))
        return lists

    def within(self, queries: np.ndarray, limits: np.ndarray, effort: float) -> Pairs:
        def search(chunk: slice) -> Pairs:
            found = self._scan(queries[chunk], limits[chunk], 0, _CHUNK * _USUAL_DEGREE)
            count = int(found.met[0])
            if count > len(found.pair_squared):
                found = self._scan(queries[chunk], limits[chunk], 0, count)
            query, ids = found.pairs[:, :count]
            return Pairs(query + chunk.start, ids.copy(), found.pair_squared[:count].copy())

        return Pairs.joined(in_threads(search, chunks(len(queries), _CHUNK)))

    def count_within(self, queries: np.ndarray, limits: np.ndarray) -> int:
        """How many pairs `within` would return, in no memory."""

        def count(chunk: slice) -> int:
            return int(self._scan(queries[chunk], limits[chunk], 0, 0).met[0])

        return sum(in_threads(count, chunks(len(queries), _CHUNK)))

    def _scan(self, queries: np.ndarray, limits: np.ndarray, k: int, room: int) -> Found:
        regions, cells, bounds = np.ascontiguousarray(limits.T)
        found, work = new_found(bounds, k, room), new_work(len(queries))
        scan_near(self.directory, self.shard.cells, queries, regions, cells, found, work)
        return found


def _needed_cells(shard: Shard, k: int | None) -> np.ndarray:
    """All cells, less those that only add copies of a row of which k are listed already."""
    tiles, tails, _ = shard.cells
    needed = np.ones(len(tiles), bool)
    seen: dict[bytes, int] = {}
    if k is not None:
        for cell in np.flatnonzero((tiles[:, :, 0] == tiles[:, :, -1]).all(axis=1)):
            if (tiles[cell] == tiles[cell, :, :1]).all() and (tails[cell] == tails[cell, 0]).all():
                row = tiles[cell, :, 0].tobytes() + tails[cell, 0].tobytes()
                needed[cell] = seen.get(row, 0) < k
                seen[row] = seen.get(row, 0) + LANES
    return np.flatnonzero(needed)
