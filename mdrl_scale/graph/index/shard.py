"""Share the rows out by neighbourhood: k-means regions, a run of them for each rank.

Regions, cells and the order of the rows are the same for any number of ranks.
"""

import math
from dataclasses import asdict, dataclass

import numpy as np

from mdrl_scale.data.rows import draw_rows
from mdrl_scale.graph.index.exact import kmeans
from mdrl_scale.graph.index.lanes import LANES
from mdrl_scale.graph.index.rotation import Rotation, fit_rotation
from mdrl_scale.graph.index.scan import Tiles
from mdrl_scale.graph.index.split import cell_order, compact_order
from mdrl_scale.graph.index.tiles import aligned, chunks, in_threads, search_all, to_tiles
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_SAMPLE_PER_REGION = 48
_MOVED_BYTES = 1 << 22
_ASSIGNED_ROWS = 2048
_TURNED_FROM = 10_000  # rows


@dataclass(frozen=True)
class Shard:
    """This rank's regions. Each is cut into cells of `LANES` near rows, and a cell is a tile."""

    rotation: Rotation  # the shard's points are turned, and its centres have only the head
    centres: np.ndarray  # of every rank's regions
    starts: np.ndarray  # the first position of every region, and the end
    owners: np.ndarray  # each rank's first region, and the end
    regions: range  # this rank's
    first_cell: np.ndarray  # of each of this rank's regions, and the end
    cells: Tiles  # their ids are positions
    cell_centres: np.ndarray
    rows: np.ndarray  # the input's row at each of this rank's positions

    @property
    def bounds(self) -> np.ndarray:
        """Each rank's first position, and the end."""
        return self.starts[self.owners]

    @property
    def span(self) -> range:
        return range(self.starts[self.regions.start], self.starts[self.regions.stop])

    @property
    def width(self) -> int:
        return self.rotation.head + self.cells.tails.shape[2]

    def region_at(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts[1:], positions, side="right")

    def points_at(self, positions: np.ndarray) -> np.ndarray:
        region = self.region_at(positions)
        cell, lane = np.divmod(positions - self.starts[region], LANES)
        cell += self.first_cell[region - self.regions.start]
        points, head = np.empty((len(cell), self.width), np.float32), self.rotation.head

        def gather(rows: slice) -> None:
            points[rows, :head] = self.cells.values[cell[rows], :, lane[rows]]
            points[rows, head:] = self.cells.tails[cell[rows], lane[rows]]

        in_threads(gather, chunks(len(cell), _MOVED_BYTES // (4 * self.width) + 1))
        return points

    def contents(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points in these cells, and their positions."""
        values = self.cells.values[cells].transpose(0, 2, 1)
        filled = np.isfinite(values[:, :, 0])
        positions = self.cells.first[cells, None] + np.arange(LANES, dtype=np.int32)
        return np.hstack([values[filled], self.cells.tails[cells][filled]]), positions[filled]


def shared_sample(points: np.ndarray, rows: int, count: int, job: Job) -> np.ndarray:
    """A collective: the same random points on every rank, from their local rows."""
    local, drawn = job.ranks.local_rows(rows), draw_rows(rows, count, [job.seed, 0])
    mine = drawn[(drawn >= local.start) & (drawn < local.stop)] - local.start
    return job.ranks.concatenate(np.asarray(points[mine]))


def make_shard(points: np.ndarray, rows: int, k: int, job: Job) -> Shard:
    """A collective. `points` are this rank's local rows. Regions hold many times `k` rows."""
    ranks = job.ranks
    found = job.resumable("regions", lambda: _find_regions(points, rows, k, job))
    centres, region = np.array(found["centres"]), found["region"]
    rotation = Rotation(**found["rotation"])
    counts = ranks.concatenate(np.bincount(region, minlength=len(centres))[None])
    sizes = counts.sum(axis=0)
    starts = np.append(0, np.cumsum(sizes))
    owners = np.searchsorted(starts[:-1] + sizes / 2, ranks.bounds(rows))
    owners[-1] = len(centres)
    regions = range(owners[ranks.rank], owners[ranks.rank + 1])
    cell_counts = -(-sizes[regions.start : regions.stop] // LANES)
    first_cell = np.append(0, np.cumsum(cell_counts))
    first = np.arange(first_cell[-1]) * LANES
    first += np.repeat(starts[regions.start : regions.stop] - first_cell[:-1] * LANES, cell_counts)
    tails = aligned((len(first), LANES, points.shape[1] - rotation.head))
    cells = Tiles(aligned((len(first), rotation.head, LANES)), tails, first.astype(np.int32))
    cell_centres = np.empty((len(first), rotation.head), np.float32)
    held = np.empty(starts[regions.stop] - starts[regions.start], np.int64)
    shard = Shard(rotation, centres, starts, owners, regions, first_cell, cells, cell_centres, held)
    _move_rows(points, region, starts[:-1] + counts[: ranks.rank].sum(axis=0), shard, job)
    in_threads(lambda region: _cut_into_cells(shard, region), regions)
    return shard


def _find_regions(points: np.ndarray, rows: int, k: int, job: Job) -> Bundle:
    count = max(1, min(math.isqrt(rows) // 2, rows // (16 * k + 128)))
    sample = shared_sample(points, rows, count * _SAMPLE_PER_REGION, job)
    # A GPU multiplies whole rows. Ranks on unlike machines may round differently: the first rules.
    turning = job.device == "cpu" and rows >= _TURNED_FROM
    rotation = job.ranks.agreed(fit_rotation(sample) if turning else Rotation(sample.shape[1]))
    centres = kmeans(rotation(sample, rotation.head), count, job)
    centres = job.ranks.concatenate(centres if job.ranks.first else centres[:0])
    centres = centres[compact_order(centres, 1)]
    region = nearest_regions(points, rotation, centres)
    return {"rotation": asdict(rotation), "centres": centres, "region": region}


def nearest_regions(points: np.ndarray, rotation: Rotation, centres: np.ndarray) -> np.ndarray:
    tiles, region = to_tiles(centres), np.empty(len(points), np.int32)

    def assign(chunk: slice) -> None:
        region[chunk] = search_all(rotation(points[chunk], rotation.head), tiles, 1).ids[:, 0]

    in_threads(assign, chunks(len(points), _ASSIGNED_ROWS))
    return region


def _slots(shard: Shard, cells: slice) -> tuple[np.ndarray, np.ndarray]:
    """The memory of these cells, seen as rows: their heads, and their tails."""
    tiles, tails = shard.cells.values[cells], shard.cells.tails[cells]
    rows = len(tiles) * LANES
    return tiles.reshape(rows, tiles.shape[1]), tails.reshape(rows, tails.shape[2])


def _move_rows(
    points: np.ndarray, region: np.ndarray, first_free: np.ndarray, shard: Shard, job: Job
) -> None:
    """Send rows to their regions a little at a time, into the memory that will hold the tiles."""
    ranks, head = job.ranks, shard.rotation.head
    heads, tails = _slots(shard, slice(None))
    own = slice(shard.regions.start, shard.regions.stop)
    padding = shard.first_cell[:-1] * LANES - shard.starts[own]
    # Mapping fresh memory costs more than filling it, so all threads share in that first.
    in_threads(lambda rows: heads[rows].fill(0), chunks(len(heads), len(heads)))
    first_row, free = ranks.local_rows(int(shard.starts[-1])).start, first_free.copy()
    step = max(1024, _MOVED_BYTES // (4 * shard.width))
    for start in range(0, int(ranks.max(len(points))), step):
        regions = region[start : start + step]
        order = np.argsort(regions.astype(np.min_scalar_type(len(free))), kind="stable")
        counts = np.bincount(regions, minlength=len(free))
        ends = np.cumsum(counts)
        positions = np.arange(len(order)) + np.repeat(free - ends + counts, counts)
        free += counts
        cuts = np.append(0, ends)[shard.owners[1:-1]]
        values, regions, positions, rows = (
            ranks.exchange(np.split(part, cuts))[0]
            for part in (
                _turned(points, start + order, shard.rotation),
                regions[order],
                positions,
                first_row + start + order,
            )
        )
        slots = positions + padding[regions - own.start]
        heads[slots], tails[slots] = values[:, :head], values[:, head:]
        shard.rows[positions - shard.span.start] = rows


def _turned(points: np.ndarray, rows: np.ndarray, rotation: Rotation) -> np.ndarray:
    values = np.empty((len(rows), points.shape[1]), np.float32)

    def turn(chunk: slice) -> None:
        values[chunk] = rotation(points[rows[chunk]])

    in_threads(turn, chunks(len(rows), _ASSIGNED_ROWS))
    return values


def _cut_into_cells(shard: Shard, region: int) -> None:
    """Reorder a region's rows into compact cells, and turn them into tiles where they lie."""
    start, stop = shard.starts[region : region + 2] - shard.span.start
    cells = slice(*shard.first_cell[region - shard.regions.start :][:2])
    tiles, (heads, tails) = shard.cells.values[cells], _slots(shard, cells)
    order = cell_order(heads[: stop - start], LANES)
    shard.rows[start:stop] = shard.rows[start:stop][order]
    # Spare lanes repeat the last row while the centres are taken, and are then blanked.
    spare = -len(order) % LANES
    order = np.append(order, np.repeat(order[-1:], spare))
    tails[:], padded = tails[order], heads[order].reshape(len(tiles), LANES, heads.shape[1])
    shard.cell_centres[cells] = np.einsum("clw->cw", padded) / LANES
    tiles[:] = padded.transpose(0, 2, 1)
    tiles[-1:, :, LANES - spare :] = np.inf
