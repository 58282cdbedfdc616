"""The `NeighbourIndex` of the CPU: each query visits the cells within its limits.

A first look at the few nearest cells bounds the query's k-th distance, r. Its limits then grow
with r and with the breadth, so that a row at a border or in a sparse place looks further.
"""

import math
from itertools import pairwise

import numpy as np

from mdrl_scale.graph.index.base import Lists, Pairs, Queries
from mdrl_scale.graph.index.cpu import scan
from mdrl_scale.graph.index.cpu.lanes import LANES
from mdrl_scale.graph.index.cpu.layout import CellLayout
from mdrl_scale.graph.index.cpu.tiles import chunks, in_threads, nearest_in_tiles, to_tiles
from mdrl_scale.graph.index.shard import make_shard
from mdrl_scale.runtime.job import Job

_CHUNK = 4096
_FIRST_CELLS = 2
_USUAL_DEGREE = 512  # room that is not used is never touched, and costs nothing
_WHOLE_REGION = 8  # the breadth at which a query takes cells as far away as its region's centre


class CellIndex:
    name = "cells"
    block_rows = 1 << 16

    def __init__(self, points: np.ndarray, size: int, k: int | None, job: Job) -> None:
        shard, arrivals = make_shard(points, size, k, job)
        self.shard, self.layout = shard, CellLayout(shard, arrivals)
        needed = self.layout.needed_cells(None if k is None else k + 1)
        cuts = np.searchsorted(needed, self.layout.first_cell)
        starts = np.append(0, np.cumsum(-(-np.diff(cuts) // LANES)))
        listed = np.full(starts[-1] * LANES, -1)
        for start, (a, b) in zip(starts * LANES, pairwise(cuts), strict=False):
            listed[start : start + b - a] = needed[a:b]
        centres = to_tiles(np.where(listed[:, None] < 0, np.inf, self.layout.centres[listed]))
        self._regions_by_rank = [to_tiles(shard.centres[a:b]) for a, b in pairwise(shard.owners)]
        regions = self._regions_by_rank[job.ranks.rank].values
        self.directory = scan.Directory(regions, starts, centres, listed)

    def points_at(self, positions: np.ndarray) -> np.ndarray:
        return self.layout.points_at(positions)

    def prepare(self, points: np.ndarray, regions: np.ndarray, k: int) -> Queries:
        """The first look, in each query's own region.

        Its hints are the squared distances to the centres of that region, of the nearest cell,
        and of the last cell that it visited.
        """
        bounds, hints = np.empty(len(points), np.float32), np.empty((len(points), 3), np.float32)

        def look_at(chunk: slice) -> None:
            block, own = points[chunk], regions[chunk]
            unbounded = np.full(len(block), np.inf, np.float32)
            centres = scan.new_found(unbounded, _FIRST_CELLS + 2 * k // LANES)
            found, limits = scan.new_found(unbounded, k), np.zeros(len(block), np.float32)
            local, work = own - self.shard.regions.start, scan.new_work(len(block))
            tiles = self.layout.tiles
            scan.scan_own_region(self.directory, tiles, block, local, centres, limits, found, work)
            gaps = block[:, : self.shard.rotation.head] - self.shard.centres[own]
            bounds[chunk] = found.squared[:, k - 1] * scan.ABOVE + scan.TINY
            hints[chunk, 0] = np.einsum("ij,ij->i", gaps, gaps) * 1.001 + 1e-30
            hints[chunk, 1] = centres.squared[:, 0]
            hints[chunk, 2] = np.maximum(limits, centres.squared[:, centres.k - 1])

        in_threads(look_at, chunks(len(points), _CHUNK))
        return Queries(points, bounds, hints)

    def route(self, queries: Queries, breadth: float) -> list[np.ndarray]:
        limits = _limits(queries, breadth)[0]
        nearest = (nearest_in_tiles(queries.points, own, 1)[0] for own in self._regions_by_rank)
        return [np.flatnonzero(squared[:, 0] < limits) for squared in nearest]

    def nearest(self, queries: Queries, k: int, breadth: float) -> Lists:
        shape = len(queries.points), k
        lists = Lists(np.empty(shape, np.float32), np.empty(shape, np.int32))

        def search(chunk: slice) -> None:
            found = self._scan(queries.take(chunk), breadth, k=k)
            lists.ids[chunk] = found.ids[:, :k]
            lists.squared[chunk] = np.where(found.ids[:, :k] < 0, np.inf, found.squared[:, :k])

        in_threads(search, chunks(len(queries.points), _CHUNK))
        return lists

    def within(self, queries: Queries, breadth: float) -> Pairs:
        def search(chunk: slice) -> Pairs:
            found = self._scan(queries.take(chunk), breadth, room=_CHUNK * _USUAL_DEGREE)
            count = int(found.met[0])
            if count > len(found.pair_squared):
                found = self._scan(queries.take(chunk), breadth, room=count)
            query, ids = found.pairs[:, :count]
            return Pairs(query + chunk.start, ids.copy(), found.pair_squared[:count].copy())

        return Pairs.joined(in_threads(search, chunks(len(queries.points), _CHUNK)))

    def count_within(self, queries: Queries) -> int:
        def count(chunk: slice) -> int:
            return int(self._scan(queries.take(chunk), math.inf).met[0])

        return sum(in_threads(count, chunks(len(queries.points), _CHUNK)))

    def _scan(self, queries: Queries, breadth: float, k: int = 0, room: int = 0) -> scan.Found:
        found, work = scan.new_found(queries.bounds, k, room), scan.new_work(len(queries.points))
        limits = _limits(queries, breadth)
        scan.scan_near(self.directory, self.layout.tiles, queries.points, *limits, found, work)
        return found


def _limits(queries: Queries, breadth: float) -> tuple[np.ndarray, np.ndarray]:
    """With r² the bound, take regions below d² + breadth·d·r, and cells below d² + breadth·r².

    A border between two regions is crossed within r if their squared distances differ by less
    than 2r times their separation, which is about d. Cells are about r apart. Where r is far less
    than that, a large breadth still opens whole regions, which spares a search of everything.
    """
    if math.isinf(breadth):
        unlimited = np.full_like(queries.bounds, np.inf)
        return unlimited, unlimited
    region, nearest_cell, last_cell = queries.hints.T
    regions = region + breadth * np.sqrt(region) * np.sqrt(queries.bounds)
    least = np.maximum(last_cell, (breadth / _WHOLE_REGION) ** 2 * region)
    return regions, np.maximum(least, nearest_cell + breadth * queries.bounds)
