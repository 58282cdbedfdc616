"""Distances on torch, in tiles of bounded size: roughly by products, or exactly by differences."""

import torch
from torch import Tensor

from mdrl_scale.backend.arrays import Array, to_tensor
from mdrl_scale.backend.precision import full_precision

TILE_ENTRIES = 1 << 24


def runs(count: int, width: int) -> list[slice]:
    """Cut `count` rows of `width` numbers into one or more slices, of about a tile each."""
    step = max(1, TILE_ENTRIES // width)
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]


@full_precision()
def nearest_by_products(
    queries: Array, points: Tensor, k: int, origin: Tensor
) -> tuple[Tensor, Tensor]:
    """Return rough squared distances and ids of the k nearest, or of all points if they are fewer.

    Products round by the distance from `origin`, and are taken in its precision.
    """
    points = points - origin
    lengths, found = points.square().sum(1), []
    for run in runs(len(queries), max(points.shape)):
        centred = to_tensor(queries[run], points.device) - origin
        rough = torch.addmm(lengths, centred, points.T, alpha=-2)
        least, ids = rough.topk(min(k, len(points)), largest=False)
        found.append((least + centred.square().sum(1, keepdim=True), ids))
    return torch.cat([part[0] for part in found]), torch.cat([part[1] for part in found])


def true_distances(
    queries: Tensor, points: Tensor, ids: Tensor, first: int
) -> tuple[Tensor, Tensor]:
    """Measure the points that `ids` name. Return squared distances, ascending, and `first` + ids.

    An id that names no point is an index's padding. It goes last, as -1.
    """
    absent = (ids < 0) | (ids >= len(points))
    ids, squared = ids.masked_fill(absent, 0), points.new_empty(ids.shape)
    for run in runs(len(ids), ids.shape[1] * points.shape[1]):
        squared[run] = points[ids[run]].sub_(queries[run, None]).square_().sum(2)
    squared, places = squared.masked_fill_(absent, torch.inf).sort(dim=1, stable=True)
    return squared, (ids + first).masked_fill_(absent, -1).gather(1, places).int()
