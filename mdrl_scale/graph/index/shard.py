"""Share the rows out by neighbourhood: k-means regions, a run of them for each rank.

The regions and the order of the rows do not depend on the number of ranks.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np

from mdrl_scale.backend.arrays import Array, is_tensor, namespace, placed_like, to_host
from mdrl_scale.data.rows import draw_rows, in_span
from mdrl_scale.graph.index.cpu.rotation import Rotation, fit_rotation
from mdrl_scale.graph.index.cpu.split import compact_order
from mdrl_scale.graph.index.cpu.tiles import chunks, in_threads
from mdrl_scale.graph.index.exact import kmeans
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_RADIUS_K = 15  # about as many rows as a radius holds
MOVED_BYTES = 1 << 22
_MOVED_ON_GPU = 1 << 27  # bytes: each step waits for the GPU
ROTATED_ROWS = 2048  # that one thread rotates at once

# Runs of the points that this rank is to hold, each with their regions and positions.
Arrivals = Iterator[tuple[Array, Array, Array]]


@dataclass(frozen=True)
class RegionPlan:
    """How an index wants the rows to be cut into regions."""

    per_root: float  # the number of regions, as a multiple of the square root of the rows
    sample_per_region: int  # rows on which k-means is fitted
    rotated_from: float  # the least number of rows at which the points are rotated
    assign: Callable[[Array, Rotation, np.ndarray], Array]  # gives each point's nearest centre


@dataclass(frozen=True)
class Shard:
    """The positions of all regions, and which are this rank's. The index holds their points."""

    rotation: Rotation  # applied to the points; `centres` have only its leading columns
    width: int  # of a rotated point
    centres: np.ndarray  # of every rank's regions
    starts: np.ndarray  # the first position of every region, and the end
    owners: np.ndarray  # each rank's first region, and the end
    regions: range  # this rank's
    rows: np.ndarray  # the input's row at each of this rank's positions, once they have arrived

    @property
    def bounds(self) -> np.ndarray:
        """Each rank's first position, followed by the number of all rows."""
        return self.starts[self.owners]

    @property
    def span(self) -> range:
        return range(self.starts[self.regions.start], self.starts[self.regions.stop])

    def region_at(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts[1:], positions, side="right")


def shared_sample(points: Array, rows: int, count: int, job: Job) -> np.ndarray:
    """A collective: draw `count` of all the ranks' rows, and give every rank the same ones."""
    local, drawn = job.ranks.local_rows(rows), draw_rows(rows, count, [job.seed, 0])
    mine = drawn[in_span(drawn, local)] - local.start
    return job.ranks.concatenate(np.asarray(to_host(points[mine])))


def make_shard(
    points: Array, size: int, k: int | None, plan: RegionPlan, job: Job
) -> tuple[Shard, Arrivals]:
    """A collective: find the regions, and return this rank's shard and the points that it gets.

    `points` are this rank's local rows, of `size` in all. Regions hold many times `k`, the number
    of neighbours, which is None for a radius search. Iterating over the arrivals is a collective.
    """
    ranks, k = job.ranks, _RADIUS_K if k is None else k
    found = job.resumable("regions", lambda: _find_regions(points, size, k, plan, job))
    centres, region = np.array(found["centres"]), found["region"]
    rotation = Rotation(**found["rotation"])
    own_counts = namespace(region).bincount(region, minlength=len(centres))
    counts = ranks.concatenate(to_host(own_counts)[None])
    sizes = counts.sum(axis=0)
    starts = np.append(0, np.cumsum(sizes))
    owners = np.searchsorted(starts[:-1] + sizes / 2, ranks.bounds(size))
    owners[-1] = len(centres)
    regions = range(owners[ranks.rank], owners[ranks.rank + 1])
    rows = np.empty(starts[regions.stop] - starts[regions.start], np.int64)
    shard = Shard(rotation, rotation.width(points.shape[1]), centres, starts, owners, regions, rows)
    first_free = starts[:-1] + counts[: ranks.rank].sum(axis=0)
    return shard, _move_rows(points, region, first_free, shard, job)


def _find_regions(points: Array, size: int, k: int, plan: RegionPlan, job: Job) -> Bundle:
    """A collective: fit the rotation and the centres, and give each local row its region."""
    wanted = int(math.isqrt(size) * plan.per_root)
    count = max(1, min(wanted, size // (16 * k + 128)))
    sample = shared_sample(points, size, count * plan.sample_per_region, job)
    rotation = fit_rotation(sample) if size >= plan.rotated_from else Rotation(sample.shape[1])
    # Ranks on unlike machines may round differently, so all take the first rank's results.
    rotation = job.ranks.agreed(rotation)
    centres = kmeans(rotation(sample, rotation.coarse), count, job)
    centres = job.ranks.concatenate(centres if job.ranks.first else centres[:0])
    centres = centres[compact_order(centres, 1)]
    region = plan.assign(points, rotation, centres)
    return {"rotation": asdict(rotation), "centres": centres, "region": region}


def _move_rows(points: Array, region: Array, free: Array, shard: Shard, job: Job) -> Arrivals:
    """Send rows to their regions a little at a time. `free` is each region's next position."""
    ranks, xp, on_gpu = job.ranks, namespace(region), is_tensor(region)
    first_row = ranks.local_rows(int(shard.starts[-1])).start
    step = max(1024, (_MOVED_ON_GPU if on_gpu else MOVED_BYTES) // (4 * shard.width))
    free = placed_like(free, region)
    held = free.new_empty(len(shard.rows)) if on_gpu else shard.rows
    for start in range(0, int(ranks.max(len(points))), step):
        regions = region[start : start + step]
        keys = regions if on_gpu else regions.astype(np.min_scalar_type(len(free)))
        order, counts = xp.argsort(keys, stable=True), xp.bincount(regions, minlength=len(free))
        regions, ends = regions[order], counts.cumsum(0)
        positions = xp.arange(len(order), device=order.device) + (free - ends + counts)[regions]
        free += counts
        cuts = list(pairwise(np.append(0, to_host(ends))[shard.owners].tolist()))
        leaving = _rotated(points, start + order, shard.rotation)
        values, regions, positions, rows = (
            ranks.exchange([part[a:b] for a, b in cuts])[0]
            for part in (leaving, regions, positions, first_row + start + order)
        )
        held[positions - shard.span.start] = rows
        yield values, regions, positions
    if on_gpu:
        shard.rows[:] = to_host(held)


def _rotated(points: Array, rows: Array, rotation: Rotation) -> Array:
    if is_tensor(points):
        return points[rows]
    values = np.empty((len(rows), rotation.width(points.shape[1])), np.float32)

    def rotate(chunk: slice) -> None:
        values[chunk] = rotation(points[rows[chunk]])

    in_threads(rotate, chunks(len(rows), ROTATED_ROWS))
    return values
