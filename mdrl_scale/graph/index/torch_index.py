"""Approximate search of a shard on torch: one matrix product for each region's visitors."""

from collections.abc import Iterator

import numpy as np
import torch

from mdrl_scale.graph.index.base import BOUND, REGION, Lists, Pairs
from mdrl_scale.graph.index.cells import CellIndex

_BLOCK_ENTRIES = 1 << 26
_KEPT_SHARE = 0.4  # of the card's free memory
_ROUNDING = 1e-5  # of |x|², in a distance from products


def free_bytes(device: str) -> int:
    return int(torch.cuda.mem_get_info()[0]) if device == "cuda" else 1 << 32


class TorchIndex:
    """Regions stay on the device while there is room; the longest unused makes way."""

    name = "regions"
    block_rows = 1 << 18

    def __init__(self, cells: CellIndex, device: str) -> None:
        self.cells, self.device = cells, device
        shard = cells.shard
        self.centres = self._put(shard.centres[shard.regions.start : shard.regions.stop])
        self.room = int(free_bytes(device) * _KEPT_SHARE)
        self.resident: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def nearest(self, queries: np.ndarray, limits: np.ndarray, k: int, effort: float) -> Lists:
        squared = torch.full((len(queries), k), torch.inf, device=self.device)
        ids = torch.full((len(queries), k), -1, dtype=torch.int32, device=self.device)
        for who, visitors, points, positions, rough, _ in self._visits(queries, limits, k):
            lanes = rough.topk(min(k, len(points)), largest=False).indices
            exact = (points[lanes] - visitors[:, None]).square().sum(2)
            best, places = torch.cat([squared[who], exact], 1).sort(dim=1, stable=True)
            ids[who] = torch.cat([ids[who], positions[lanes]], 1).gather(1, places[:, :k])
            squared[who] = best[:, :k]
        return Lists(squared.cpu().numpy(), ids.cpu().numpy())

    def within(self, queries: np.ndarray, limits: np.ndarray, effort: float) -> Pairs:
        bounds, parts = self._put(limits[:, BOUND]), []
        for who, visitors, points, positions, rough, error in self._visits(queries, limits, 1):
            candidates = (rough < (bounds[who] + error)[:, None]).nonzero()
            for some in candidates.split(max(1, _BLOCK_ENTRIES // points.shape[1])):
                row, lane = some.T
                exact = (points[lane] - visitors[row]).square().sum(1)
                inside = exact < bounds[who[row]]
                found = who[row].int(), positions[lane], exact
                parts.append(Pairs(*(column[inside].cpu().numpy() for column in found)))
        return Pairs.joined(parts)

    def _visits(
        self, queries: np.ndarray, limits: np.ndarray, k: int
    ) -> Iterator[tuple[torch.Tensor, ...]]:
        """Visitors' numbers and points; a region's points and positions; distances, their error."""
        if not len(queries) or not len(self.centres):
            return
        everyone, reach = self._put(queries), self._put(limits[:, REGION])
        origin = self.centres.median(0).values
        centred, step = everyone - origin, max(1, _BLOCK_ENTRIES // len(queries))
        for first in range(0, len(self.centres), step):
            rough, error = _products(centred, self.centres[first : first + step] - origin)
            visiting = (rough < (reach + error)[:, None]).T.contiguous()
            for offset in visiting.any(1).nonzero()[:, 0].tolist():
                if not len(self.cells.cells_by_region[first + offset]):
                    continue
                points, positions = self._region(first + offset)
                centre = self.centres[first + offset]
                most = max(1, _BLOCK_ENTRIES // max(len(points), k * points.shape[1]))
                for who in visiting[offset].nonzero()[:, 0].split(most):
                    visitors = everyone[who]
                    distances = _products(visitors - centre, points - centre)
                    yield who, visitors, points, positions, *distances

    def _region(self, region: int) -> tuple[torch.Tensor, torch.Tensor]:
        if region in self.resident:
            self.resident[region] = self.resident.pop(region)
            return self.resident[region]
        points, positions = self.cells.shard.contents(self.cells.cells_by_region[region])
        self.room -= points.nbytes + positions.nbytes
        while self.room < 0 and self.resident:
            self.room += sum(part.nbytes for part in self.resident.pop(next(iter(self.resident))))
        self.resident[region] = self._put(points), self._put(positions)
        return self.resident[region]

    def _put(self, values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(np.ascontiguousarray(values), device=self.device)


def _products(queries: torch.Tensor, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Squared distances by a matrix product, and how far each query's near ones may be out."""
    lengths = queries.square().sum(1)
    rough = torch.addmm(points.square().sum(1), queries, points.T, alpha=-2)
    return rough.add_(lengths[:, None]), _ROUNDING * lengths
