"""Lay a shard out for the CPU: each region is cut into cells of `LANES` near rows, a tile each."""

import numpy as np

from mdrl_scale.backend.cpu import aligned
from mdrl_scale.graph.index.cpu.lanes import LANES
from mdrl_scale.graph.index.cpu.scan import Tiles
from mdrl_scale.graph.index.cpu.split import cell_order
from mdrl_scale.graph.index.cpu.tiles import chunks, in_threads
from mdrl_scale.graph.index.shard import MOVED_BYTES, Arrivals, Shard


class CellLayout:
    """It reorders the shard's `rows` within each region. The ids of its `tiles` are positions."""

    def __init__(self, shard: Shard, arrivals: Arrivals) -> None:
        self.shard, head = shard, shard.rotation.head
        starts = shard.starts[shard.regions.start : shard.regions.stop + 1]
        counts = -(-np.diff(starts) // LANES)
        self.first_cell = np.append(0, np.cumsum(counts))  # of each region, and the end
        padding, count = self.first_cell[:-1] * LANES - starts[:-1], self.first_cell[-1]
        first = (np.arange(count) * LANES - np.repeat(padding, counts)).astype(np.int32)
        tails = aligned((count, LANES, shard.width - head))
        self.tiles = Tiles(aligned((count, head, LANES)), tails, first)
        self.centres = np.empty((count, head), np.float32)
        heads, tails = self._as_rows(slice(None))
        # Mapping fresh memory costs more than filling it, so all threads share in that first.
        in_threads(lambda rows: heads[rows].fill(0), chunks(len(heads), len(heads)))
        for values, regions, positions in arrivals:
            slots = positions + padding[regions - shard.regions.start]
            heads[slots], tails[slots] = values[:, :head], values[:, head:]
        in_threads(self._cut_into_cells, shard.regions)

    def points_at(self, positions: np.ndarray) -> np.ndarray:
        shard, region = self.shard, self.shard.region_at(positions)
        cell, lane = np.divmod(positions - shard.starts[region], LANES)
        cell += self.first_cell[region - shard.regions.start]
        points, head = np.empty((len(cell), shard.width), np.float32), shard.rotation.head

        def gather(rows: slice) -> None:
            points[rows, :head] = self.tiles.values[cell[rows], :, lane[rows]]
            points[rows, head:] = self.tiles.tails[cell[rows], lane[rows]]

        in_threads(gather, chunks(len(cell), MOVED_BYTES // (4 * shard.width) + 1))
        return points

    def needed_cells(self, copies: int | None) -> np.ndarray:
        """All cells, less those that only repeat a row of which `copies` are listed already."""
        tiles, tails, _ = self.tiles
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
        """The memory of these cells, seen as rows: their heads, and their tails."""
        tiles, tails = self.tiles.values[cells], self.tiles.tails[cells]
        rows = len(tiles) * LANES
        return tiles.reshape(rows, tiles.shape[1]), tails.reshape(rows, tails.shape[2])

    def _cut_into_cells(self, region: int) -> None:
        """Reorder a region's rows into compact cells, and turn them into tiles where they lie."""
        shard = self.shard
        start, stop = shard.starts[region : region + 2] - shard.span.start
        cells = slice(*self.first_cell[region - shard.regions.start :][:2])
        tiles, (heads, tails) = self.tiles.values[cells], self._as_rows(cells)
        order = cell_order(heads[: stop - start], LANES)
        shard.rows[start:stop] = shard.rows[start:stop][order]
        # Spare lanes repeat the last row while the centres are taken, and are then blanked.
        spare = -len(order) % LANES
        order = np.append(order, np.repeat(order[-1:], spare))
        tails[:], padded = tails[order], heads[order].reshape(len(tiles), LANES, heads.shape[1])
        self.centres[cells] = np.einsum("clw->cw", padded) / LANES
        tiles[:] = padded.transpose(0, 2, 1)
        tiles[-1:, :, LANES - spare :] = np.inf
