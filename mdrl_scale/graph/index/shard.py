"""Share the rows out by neighbourhood: k-means regions, a run of them for each rank.

The regions and the order of the rows do not depend on the number of ranks.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import pairwise

import numpy as np

from mdrl_scale.backend.arrays import Array, is_tensor, namespace, placed_like, to_host, to_tensor
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.graph.index.cpu.rotation import Rotation, fit_rotation
from mdrl_scale.graph.index.cpu.split import compact_order
from mdrl_scale.graph.index.cpu.tiles import chunks, in_threads, nearest_ids, to_tiles
from mdrl_scale.graph.index.exact import kmeans, middle
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

# A GPU searches a region whole, where the CPU cuts it into cells, so a GPU's are smaller.
_REGIONS_PER_ROOT = {"cpu": 0.5, "cuda": 2}  # of the number of rows
_SAMPLE_PER_REGION = {"cpu": 48, "cuda": 32}
_RADIUS_K = 15  # about as many rows as a radius holds
MOVED_BYTES = 1 << 22
_MOVED_ON_GPU = 1 << 27  # bytes: each step waits for the GPU
_ASSIGNED_ROWS = 2048
_ROTATED_FROM = 10_000  # rows

# Runs of the points that this rank is to hold, each with their regions and positions.
Arrivals = Iterator[tuple[Array, Array, Array]]


@dataclass(frozen=True)
class Shard:
    """Where every region lies, and which are this rank's. Its index holds their points."""

    rotation: Rotation  # of its points; its centres have only the first columns
    width: int
    centres: np.ndarray  # of every rank's regions
    starts: np.ndarray  # the first position of every region, and the end
    owners: np.ndarray  # each rank's first region, and the end
    regions: range  # this rank's
    rows: np.ndarray  # the input's row at each of this rank's positions, once they have arrived

    @property
    def bounds(self) -> np.ndarray:
        """Each rank's first position, and the end."""
        return self.starts[self.owners]

    @property
    def span(self) -> range:
        return range(self.starts[self.regions.start], self.starts[self.regions.stop])

    def region_at(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts[1:], positions, side="right")


def shared_sample(points: Array, rows: int, count: int, job: Job) -> np.ndarray:
    """A collective: the same random points on every rank's host, from their local rows."""
    local, drawn = job.ranks.local_rows(rows), draw_rows(rows, count, [job.seed, 0])
    mine = drawn[(drawn >= local.start) & (drawn < local.stop)] - local.start
    return job.ranks.concatenate(np.asarray(to_host(points[mine])))


def make_shard(points: Array, size: int, k: int | None, job: Job) -> tuple[Shard, Arrivals]:
    """A collective, as is taking the arrivals. `points` are this rank's local rows, of `size`.

    Regions hold many times `k`, the neighbours that a row wants. It is None for radius searches.
    """
    ranks, k = job.ranks, _RADIUS_K if k is None else k
    found = job.resumable("regions", lambda: _find_regions(points, size, k, job))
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


def _find_regions(points: Array, size: int, k: int, job: Job) -> Bundle:
    wanted = int(math.isqrt(size) * _REGIONS_PER_ROOT[job.device])
    count = max(1, min(wanted, size // (16 * k + 128)))
    sample = shared_sample(points, size, count * _SAMPLE_PER_REGION[job.device], job)
    # A GPU multiplies whole rows. Ranks on unlike machines may round differently: the first rules.
    rotating = job.device == "cpu" and size >= _ROTATED_FROM
    rotation = job.ranks.agreed(fit_rotation(sample) if rotating else Rotation(sample.shape[1]))
    centres = kmeans(rotation(sample, rotation.coarse), count, job)
    centres = job.ranks.concatenate(centres if job.ranks.first else centres[:0])
    centres = centres[compact_order(centres, 1)]
    region = nearest_regions(points, rotation, centres, job)
    return {"rotation": asdict(rotation), "centres": centres, "region": region}


def nearest_regions(points: Array, rotation: Rotation, centres: np.ndarray, job: Job) -> Array:
    """Each point's region, as int32 on the device of the points."""
    if job.device == "cuda":
        from mdrl_scale.graph.index.gpu.distances import nearest_by_products

        placed, origin = to_tensor(centres, job.device), to_tensor(middle(centres), job.device)
        return placed_like(nearest_by_products(points, placed, 1, origin)[1][:, 0].int(), points)
    tiles, region = to_tiles(centres), np.empty(len(points), np.int32)

    def assign(chunk: slice) -> None:
        region[chunk] = nearest_ids(rotation(points[chunk], rotation.coarse), tiles)

    in_threads(assign, chunks(len(points), _ASSIGNED_ROWS))
    return region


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

    in_threads(rotate, chunks(len(rows), _ASSIGNED_ROWS))
    return values
