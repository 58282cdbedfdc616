"""The `NeighbourIndex` of a GPU: each query *probes* its nearest regions, by matrix products.

Points that came on the GPU stay there. Others are held by the host, and cut into *parts* that fit
on the GPU and take turns. Every rank has as many parts.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from mdrl_scale.backend.arrays import Array, is_tensor, namespace, placed_like, to_host, to_tensor
from mdrl_scale.graph.index import engine
from mdrl_scale.graph.index.base import Lists, Pairs, Queries
from mdrl_scale.graph.index.cpu.rotation import Rotation
from mdrl_scale.graph.index.exact import middle
from mdrl_scale.graph.index.gpu.distances import nearest_by_products, runs, true_distances
from mdrl_scale.graph.index.room import has_room
from mdrl_scale.graph.index.search_breadth import probes_for
from mdrl_scale.graph.index.shard import RegionPlan, make_shard
from mdrl_scale.runtime.job import Job

_FIRST_K = 64  # neighbours that a radius search asks for at first
_VISIT_TILES = 4  # tiles of memory for a run's results: with more, each product is larger


def _nearest_regions(points: Array, rotation: Rotation, centres: np.ndarray) -> Array:
    placed, origin = to_tensor(centres, "cuda"), to_tensor(middle(centres), "cuda")
    return placed_like(nearest_by_products(points, placed, 1, origin)[1][:, 0].int(), points)


class TorchIndex:
    name = "regions"
    version = "torch"
    block_rows, block_entries = 1 << 20, 1 << 27
    # A GPU multiplies whole rows by whole regions, so it needs small regions and no rotation.
    plan = RegionPlan(
        per_root=2, sample_per_region=32, rotated_from=math.inf, assign=_nearest_regions
    )
    part_share = 0.4  # of the GPU's free memory that one part may take

    def __init__(self, points: Array, size: int, k: int | None, job: Job) -> None:
        self.shard, arrivals = make_shard(points, size, k, self.plan, job)
        self.job, span, ranks, width = job, self.shard.span, job.ranks, points.shape[1]
        stays = is_tensor(points)
        if stays:  # a region is never split, so copies can give a rank far more than its share
            crowded = len(span) > len(points) and not has_room(len(span), width, k or 0)
            stays = not ranks.any(crowded)
        shape = len(span), width
        self.points = points.new_empty(shape) if stays else np.empty(shape, np.float32)
        for values, _, positions in arrivals:
            rows = placed_like(positions - span.start, self.points)
            self.points[rows] = placed_like(values, self.points)
        self.centres = to_tensor(self.shard.centres, job.device)
        self.origin = to_tensor(middle(self.shard.centres), job.device)
        room = self.part_share * engine.free_bytes(engine.current_gpu())
        self.parts = 1 if stays else int(ranks.max(math.ceil(self.points.nbytes / room)))
        bounds = self.shard.bounds
        cuts = np.linspace(bounds[:-1], bounds[1:], self.parts + 1, axis=1).astype(int)
        self.cuts = cuts[ranks.rank].tolist()
        self._holds: Array = _overlaps(self.shard.starts, cuts)
        self.only: int | None = None  # the one part of each rank that searches look in
        self._loaded, self._part = -1, torch.empty(0)

    def points_at(self, positions: np.ndarray) -> Array:
        return self.points[positions - self.shard.span.start]

    def prepare(self, points: Array, regions: np.ndarray, k: int) -> Queries:
        xp, count, device = namespace(points), len(points), points.device
        bounds = xp.full((count,), xp.inf, dtype=xp.float32, device=device)
        return Queries(points, bounds, xp.empty((count, 0), device=device))

    def route(self, queries: Queries, breadth: float) -> list[Array]:
        holds = self._holds.any(2) if self.only is None else self._holds[:, :, self.only]
        visitors = self._visitors(queries.points, breadth, holds)
        return [placed_like(rows, queries.points) for rows in visitors]

    def parts_visited(self, points: Array, breadth: float) -> np.ndarray:
        """Return a (points, parts) mask of the parts, on any rank, in which a point probes."""
        return to_host(self._visits(points, breadth, self._holds.any(1)))

    def nearest(self, queries: Queries, k: int, breadth: float) -> Lists:
        asking = to_tensor(queries.points, self.job.device)
        lists = Lists.empty(len(asking), k, like=asking)
        if math.isinf(breadth):
            everyone = torch.arange(len(asking), device=asking.device)
            for first, points in self._in_runs():
                ids = nearest_by_products(asking, points, k, self.origin.double())[1]
                ids = torch.nn.functional.pad(ids, (0, k - ids.shape[1]), value=-1)
                lists.absorb(everyone, Lists(*true_distances(asking, points, ids, first)))
        else:
            visitors = self._visitors(asking, breadth, self._holds[:, self.job.ranks.rank])
            parts = range(self.parts) if self.only is None else [self.only]
            # The part that is on the GPU goes first.
            for part in sorted(parts, key=lambda part: part != self._loaded):
                if len(rows := visitors[part]):
                    lists.absorb(rows, self._search_part(part, asking[rows], k, breadth))
        return Lists(*(placed_like(column, queries.points) for column in lists))

    def within(self, queries: Queries, breadth: float) -> Pairs:
        """Search a radius by asking for ever longer lists, as faiss-gpu has no range search."""
        found, rows, k = [], np.arange(len(queries.points), dtype=np.int32), _FIRST_K
        while len(rows):
            full = []
            for some in (rows[run] for run in runs(len(rows), k)):
                squared, ids = self.nearest(queries.take(some), k, breadth)
                inside = squared < queries.bounds[some, None]
                full.append(some[inside[:, -1]])
                inside &= ~inside[:, -1:]
                found.append(Pairs(some[inside.nonzero()[0]], ids[inside], squared[inside]))
            rows, k = np.concatenate(full), 4 * k
        return Pairs.joined(found)

    def count_within(self, queries: Queries) -> int:
        asking, bounds = (to_tensor(part, self.job.device) for part in queries[:2])
        origin, count = self.origin.double(), 0
        for _, points in self._in_runs():
            for run in runs(len(asking), len(points)):
                squared = torch.cdist(asking[run] - origin, points - origin).square_()
                count += int((squared < bounds[run, None]).sum())
        return count

    def _in_runs(self) -> Iterator[tuple[int, Tensor]]:
        """Yield all the points on the GPU, a tile at a time, each with its first position."""
        for run in runs(*self.points.shape) if len(self.points) else []:
            yield self.shard.span.start + run.start, to_tensor(self.points[run], self.job.device)

    def _probes(self, breadth: float) -> int:
        return min(probes_for(breadth), len(self.centres))

    def _visitors(self, queries: Array, breadth: float, holds: np.ndarray) -> list[Tensor]:
        """List, for each column of `holds`, the queries that probe a region which it marks."""
        if holds.shape[1] == 1 or math.isinf(breadth):
            return [torch.arange(len(queries), device=self.job.device)] * holds.shape[1]
        visits = self._visits(queries, breadth, holds)
        return [column.nonzero()[:, 0] for column in visits.unbind(1)]

    def _visits(self, queries: Array, breadth: float, holds: np.ndarray) -> Tensor:
        marks, probes, visiting = to_tensor(holds, self.job.device), self._probes(breadth), []
        for run in runs(len(queries), probes * holds.shape[1]):
            regions = nearest_by_products(queries[run], self.centres, probes, self.origin)[1]
            visiting.append(marks[regions].any(1))
        return torch.cat(visiting)

    def _search_part(self, part: int, queries: Tensor, k: int, breadth: float) -> Lists:
        if part != self._loaded:
            first, stop = (cut - self.shard.span.start for cut in self.cuts[part : part + 2])
            self._loaded = part
            self._load(self.points[first:stop])
        ids = self._candidates(queries, k, breadth)
        return Lists(*true_distances(queries, self._part, ids, self.cuts[part]))

    def _load(self, points: Array) -> None:
        del self._part  # frees the GPU first
        self._part = to_tensor(points, self.job.device)

    def _candidates(self, queries: Tensor, k: int, breadth: float) -> Tensor:
        """Return each query's approximate k nearest rows of the loaded part, unsorted or padded."""
        probes = self._probes(breadth)
        parts = runs(len(queries), math.ceil(probes * k / _VISIT_TILES))
        return torch.cat([self._probe(queries[run], k, probes) for run in parts])

    def _probe(self, queries: Tensor, k: int, probes: int) -> Tensor:
        """Search each region for all the queries that probe it in one product, and merge."""
        probed = nearest_by_products(queries, self.centres, probes, self.origin)[1]
        region, visits = probed.ravel().sort(stable=True)
        rough = queries.new_full((len(visits), k), torch.inf)
        ids = visits.new_full((len(visits), k), -1)
        numbers = torch.arange(len(self.centres) + 1, device=queries.device)
        visitors, cuts = visits // probes, torch.searchsorted(region, numbers).tolist()
        starts = (self.shard.starts - self.cuts[self._loaded]).clip(0, len(self._part)).tolist()
        for number, (first, stop) in enumerate(pairwise(starts)):
            own = slice(*cuts[number : number + 2])
            if own.start < own.stop and first < stop:
                least, found = nearest_by_products(
                    queries[visitors[own]], self._part[first:stop], k, self.centres[number]
                )
                rough[visits[own], : least.shape[1]] = least
                ids[visits[own], : least.shape[1]] = found + first
        places = rough.view(len(queries), -1).topk(k, largest=False, sorted=False).indices
        return ids.view(len(queries), -1).gather(1, places)


def _overlaps(starts: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Return a (regions, ranks, parts) mask of the parts in which each region has a position."""
    first, stop = starts[:-1, None, None], starts[1:, None, None]
    low, high = cuts[:, :-1], cuts[:, 1:]
    return (first < high) & (low < stop) & (first < stop) & (low < high)
