"""Put the points in order of k-means regions, and search those with torch."""

import math

import torch
from torch import Tensor

from mdrl_scale.data.rows import draw_rows
from mdrl_scale.graph.card.distances import nearest_by_products, runs
from mdrl_scale.graph.index.effort import probes_for
from mdrl_scale.graph.index.exact import kmeans, middle
from mdrl_scale.graph.index.split import compact_order
from mdrl_scale.runtime.job import Job

_SAMPLE_PER_REGION = 32


class Regions:
    """`points` are in the graph's order, and `rows` holds the input's row at each position."""

    name = "regions"

    def __init__(self, points: Tensor, k: int, job: Job) -> None:
        size, device = len(points), points.device
        count = max(1, min(2 * math.isqrt(size), size // (16 * k + 128)))
        drawn = draw_rows(size, count * _SAMPLE_PER_REGION, [job.seed, 0])
        sample = points[torch.as_tensor(drawn, device=device)].cpu().numpy()
        centres = kmeans(sample, count, job)
        self.origin = torch.as_tensor(middle(sample), device=device)
        self.centres = torch.as_tensor(centres[compact_order(centres, 1)], device=device)
        region, self.rows = self._nearest_regions(points, 1)[:, 0].sort(stable=True)
        self.points, self.starts = points[self.rows], self._starts(region)

    def search(self, positions: Tensor, k: int, effort: float) -> Tensor:
        """The ids of about the k nearest to these rows, in no order. -1 fills a short list."""
        probes = min(probes_for(effort), len(self.centres))
        parts = runs(len(positions), max(probes * k, self.points.shape[1]))
        return torch.cat([self._search(self.points[positions[run]], k, probes) for run in parts])

    def _search(self, queries: Tensor, k: int, probes: int) -> Tensor:
        """A *visit* is a query in a region. A region meets all its visitors in one product."""
        region, visits = self._nearest_regions(queries, probes).ravel().sort(stable=True)
        rough = queries.new_full((len(visits), k), torch.inf)
        ids = visits.new_full((len(visits), k), -1)
        visitors, cuts = visits // probes, self._starts(region)
        for number in range(len(self.centres)):
            own, (first, stop) = slice(*cuts[number : number + 2]), self.starts[number : number + 2]
            if own.start < own.stop and first < stop:
                centre = self.centres[number]
                least, found = nearest_by_products(
                    queries[visitors[own]] - centre, self.points[first:stop] - centre, k
                )
                rough[visits[own], : least.shape[1]] = least
                ids[visits[own], : least.shape[1]] = found + first
        places = rough.view(len(queries), -1).topk(k, largest=False, sorted=False).indices
        return ids.view(len(queries), -1).gather(1, places)

    def _nearest_regions(self, points: Tensor, count: int) -> Tensor:
        centres, parts = self.centres - self.origin, runs(len(points), points.shape[1])
        return torch.cat(
            [nearest_by_products(points[run] - self.origin, centres, count)[1] for run in parts]
        )

    def _starts(self, ascending: Tensor) -> list[int]:
        numbers = torch.arange(len(self.centres) + 1, device=ascending.device)
        return torch.searchsorted(ascending, numbers).tolist()
