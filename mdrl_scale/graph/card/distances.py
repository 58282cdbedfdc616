"""Exact distances on the card, in tiles of bounded size."""

import torch
from torch import Tensor

TILE_ENTRIES = 1 << 26


def runs(count: int, width: int) -> list[slice]:
    """Runs of `count` rows that take about a tile each, at `width` numbers a row."""
    step = max(1, TILE_ENTRIES // width)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def nearest_by_products(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Rough squared distances and ids, unsorted. Both sides must lie near the origin."""
    lengths, found = points.square().sum(1), []
    for run in runs(len(queries), len(points)):
        rough = torch.addmm(lengths, queries[run], points.T, alpha=-2)
        least, ids = rough.topk(min(k, len(points)), largest=False, sorted=False)
        found.append((least + queries[run].square().sum(1, keepdim=True), ids))
    return torch.cat([part[0] for part in found]), torch.cat([part[1] for part in found])


def truly_nearest(queries: Tensor, points: Tensor, origin: Tensor, k: int) -> Tensor:
    """The ids of the k nearest of all the points, by products in float64."""
    centred = queries.double() - origin
    best = centred.new_empty((len(queries), 0))
    ids = best.long()
    for run in runs(len(points), 4 * points.shape[1]):
        rough, more = nearest_by_products(centred, points[run].double() - origin, k)
        rough = torch.cat([best, rough], 1)
        best, places = rough.topk(min(k, rough.shape[1]), largest=False)
        ids = torch.cat([ids, more + run.start], 1).gather(1, places)
    return ids


def measured(points: Tensor, own: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    """The lists of rows `own`, measured by differences, sorted, and one shorter.

    A row itself and an index's padding count as infinitely far, so they go last.
    """
    absent = (ids == own[:, None]) | (ids < 0) | (ids >= len(points))
    ids = ids.masked_fill(absent, 0)
    squared = points.new_empty(ids.shape)
    for run in runs(len(ids), ids.shape[1] * points.shape[1]):
        squared[run] = points[ids[run]].sub_(points[own[run], None]).square_().sum(2)
    squared, places = squared.masked_fill_(absent, torch.inf).sort(dim=1, stable=True)
    return squared[:, :-1], ids.gather(1, places[:, :-1])
