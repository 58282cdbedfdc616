"""Lay a shard out for the CPU: each region is cut into cells of `LANES` near rows, a tile each."""

import numpy as np

from mdrl_scale.backend.cpu import aligned
from mdrl_scale.backend.jit import kernel
from mdrl_scale.graph.index.cpu.lanes import LANES
from mdrl_scale.graph.index.cpu.scan import Tiles
from mdrl_scale.graph.index.cpu.split import cell_order
from mdrl_scale.graph.index.cpu.tiles import chunks, fill_tiles, in_threads
from mdrl_scale.graph.index.shard import MOVED_BYTES, Arrivals, Shard

_PAGE, _RUNS = 1024, 16  # floats in a page of memory; runs of pages that threads share out


class CellLayout:
    """Holds a shard's points in tiles, with positions as ids. It reorders `shard.rows` to match."""

    def __init__(self, shard: Shard, arrivals: Arrivals) -> None:
        self.shard, head = shard, shard.rotation.head
        starts = shard.starts[shard.regions.start : shard.regions.stop + 1]
        counts = -(-np.diff(starts) // LANES)
        self.first_cell = np.append(0, np.cumsum(counts))  # of each region, and the end
        padding, count = self.first_cell[:-1] * LANES - starts[:-1], self.first_cell[-1]
        first = (np.arange(count) * LANES - np.repeat(padding, counts)).astype(np.int32)
        tails = aligned((count * LANES, shard.width - head))
        self.tiles = Tiles(aligned((count, head, LANES)), tails, first, shard.rotation.whole_tails)
        self.centres = np.empty((count, head), np.float32)
        heads, tails = self._as_rows(slice(0, count))
        # Mapping fresh memory costs more than filling it, so all threads share in that first.
        for part in (heads, tails):
            in_threads(lambda run: run[::_PAGE].fill(0), np.array_split(part.ravel(), _RUNS))
        for values, regions, positions in arrivals:
            slots = positions + padding[regions - shard.regions.start]
            heads[slots], tails[slots] = values[:, :head], values[:, head:]
        in_threads(self._cut_into_cells, shard.regions)

    def points_at(self, positions: np.ndarray) -> np.ndarray:
        shard, region = self.shard, self.shard.region_at(positions)
        slots = positions - shard.starts[region]
        slots += self.first_cell[region - shard.regions.start] * LANES
        points, head = aligned((len(slots), shard.width)), shard.rotation.head

        def gather(run: slice) -> None:
            points[run, :head] = self.tiles.values[slots[run] // LANES, :, slots[run] % LANES]
            points[run, head:] = self.tiles.tails[slots[run]]

        in_threads(gather, chunks(len(slots), MOVED_BYTES // (4 * shard.width) + 1))
        return points

    def needed_cells(self, copies: int | None) -> np.ndarray:
        """List the cells to search: all but those that only repeat a row listed `copies` times."""
        tiles = self.tiles.values
        tails = self.tiles.tails.reshape(len(tiles), LANES, self.tiles.tails.shape[1])
        needed = np.ones(len(tiles), bool)
        seen: dict[bytes, int] = {}
        if copies is None:
            return np.flatnonzero(needed)
        for cell in np.flatnonzero((tiles[:, :, 0] == tiles[:, :, -1]).all(axis=1)):
            if (tiles[cell] == tiles[cell, :, :1]).all() and (tails[cell] == tails[cell, 0]).all():
                row = tiles[cell, :, 0].tobytes() + tails[cell, 0].tobytes()
                needed[cell] = seen.get(row, 0) < copies
                seen[row] = seen.get(row, 0) + LANES
        return np.flatnonzero(needed)

    def _as_rows(self, cells: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return views of these cells' heads and tails, with a row for each point."""
        tiles, tails = self.tiles.values[cells], self.tiles.tails
        rows = slice(cells.start * LANES, cells.stop * LANES)
        return tiles.reshape(len(tiles) * LANES, tiles.shape[1]), tails[rows]

    def _cut_into_cells(self, region: int) -> None:
        """Reorder a region's rows into compact cells, and turn them into tiles where they lie."""
        shard = self.shard
        start, stop = shard.starts[region : region + 2] - shard.span.start
        cells = slice(*self.first_cell[region - shard.regions.start :][:2])
        tiles, (heads, tails) = self.tiles.values[cells], self._as_rows(cells)
        order = cell_order(heads[: stop - start], LANES)
        shard.rows[start:stop] = shard.rows[start:stop][order]
        rows = heads.take(order, axis=0)
        fill_tiles(rows, tiles)
        _average_cells(rows, self.centres[cells])
        tails[: len(order)] = tails.take(order, axis=0)
        tails[len(order) :] = 0


@kernel(_nrt=False)
def _average_cells(rows: np.ndarray, centres: np.ndarray) -> None:
    """Write each cell's mean. Summing offsets from its first row makes that exact for copies."""
    for cell in range(len(centres)):
        own, centre = rows[cell * LANES : (cell + 1) * LANES], centres[cell]
        share = np.float32(1 / len(own))
        for j in range(len(centre)):
            centre[j] = own[0, j]
        for i in range(1, len(own)):
            for j in range(len(centre)):
                centre[j] += (own[i, j] - own[0, j]) * share
