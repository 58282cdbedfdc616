"""The `NeighbourIndex` of the CPU: each query visits the cells within its limits.

A first look at the few nearest cells finds the query's reach r, within which k heads lie. Its
limits grow with r and the breadth, so that a row at a border or in a sparse place looks further.
"""

import math
from itertools import pairwise

import numpy as np

from mdrl_scale.backend.cpu import aligned
from mdrl_scale.graph.index.base import Lists, Pairs, Queries
from mdrl_scale.graph.index.cpu import scan
from mdrl_scale.graph.index.cpu.first_look import look_in_own_region
from mdrl_scale.graph.index.cpu.lanes import LANES
from mdrl_scale.graph.index.cpu.layout import CellLayout
from mdrl_scale.graph.index.cpu.rotation import Rotation
from mdrl_scale.graph.index.cpu.tiles import (
    chunks,
    in_threads,
    nearest_ids,
    nearest_in_tiles,
    to_tiles,
)
from mdrl_scale.graph.index.shard import ROTATED_ROWS, RegionPlan, make_shard
from mdrl_scale.runtime.job import Job

_CHUNK = 4096
_FIRST_CELLS = 2
_USUAL_DEGREE = 512  # pairs to make room for, per query; untouched memory costs nothing
_ALL_HEADS = 4  # the breadth at which a query adds the tail to every head within its bound
_WHOLE_REGION = 8  # the breadth at which a query takes cells as far away as its region's centre


def _nearest_regions(points: np.ndarray, rotation: Rotation, centres: np.ndarray) -> np.ndarray:
    tiles, region = to_tiles(centres), np.empty(len(points), np.int32)

    def assign(chunk: slice) -> None:
        region[chunk] = nearest_ids(rotation(points[chunk], rotation.coarse), tiles)

    in_threads(assign, chunks(len(points), ROTATED_ROWS))
    return region


class CellIndex:
    name = "cells"
    version = "cells-2"
    block_rows, block_entries = 1 << 16, 1 << 23
    plan = RegionPlan(
        per_root=0.5, sample_per_region=48, rotated_from=10_000, assign=_nearest_regions
    )

    def __init__(self, points: np.ndarray, size: int, k: int | None, job: Job) -> None:
        shard, arrivals = make_shard(points, size, k, self.plan, job)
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
        self.directory = scan.Directory(regions, starts, centres.values, listed)

    def points_at(self, positions: np.ndarray) -> np.ndarray:
        return self.layout.points_at(positions)

    def prepare(self, points: np.ndarray, regions: np.ndarray, k: int) -> Queries:
        """Bound each query's k-th distance by a first look in its own region.

        The hints are squared distances between heads: to the centres of that region, of the
        nearest cell and of the last cell that it visited, and to the k-th nearest row there.
        """
        bounds, hints = np.empty(len(points), np.float32), np.empty((len(points), 4), np.float32)
        directory, tiles, centres = self.directory, self.layout.tiles, self.shard.centres
        cells, most_tiles = _FIRST_CELLS + 2 * k // LANES, np.diff(directory.starts).max(initial=0)

        def look_at(chunk: slice) -> None:
            block, own = points[chunk], regions[chunk]
            space = np.empty(cells, np.int64), aligned((cells + most_tiles, LANES))
            local, results = own - self.shard.regions.start, (bounds[chunk], hints[chunk])
            look_in_own_region(directory, tiles, block, local, k, *space, *results)
            gaps = block[:, : centres.shape[1]] - centres[own]
            hints[chunk, 0] = np.einsum("ij,ij->i", gaps, gaps) * 1.001 + 1e-30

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
        regions, cells, found.limits[:] = _limits(queries, breadth)
        tiles = self.layout.tiles
        scan.scan_near(self.directory, tiles, queries.points, regions, cells, found, work)
        return found


def _limits(queries: Queries, breadth: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the squared distances below which a query visits regions, cells and rows' heads.

    With r its reach, those are d² + breadth·d·r for regions, and d² + breadth·r² for cells.
    A border between two regions is crossed within r if their squared distances differ by less
    than 2r times their separation, which is about d. Cells are about r apart. Where r is far less
    than that, a large breadth still opens whole regions, which spares a search of everything.

    A tail is seldom 0, so a head that is only just within the bound is seldom a neighbour's. The
    limit for heads starts at r², and rises with the breadth to the bound, where none is lost.
    """
    if math.isinf(breadth):
        unlimited = np.full_like(queries.bounds, np.inf)
        return unlimited, unlimited, queries.bounds
    region, nearest_cell, last_cell, reach = queries.hints.T
    reach = np.minimum(reach, queries.bounds)
    regions = region + breadth * np.sqrt(region) * np.sqrt(reach)
    least = np.maximum(last_cell, (breadth / _WHOLE_REGION) ** 2 * region)
    cells, share = np.maximum(least, nearest_cell + breadth * reach), (breadth / _ALL_HEADS) ** 2
    if share >= 1:
        return regions, cells, queries.bounds
    return regions, cells, np.maximum(reach, (1 - share) * reach + share * queries.bounds)
