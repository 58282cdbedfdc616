"""The triplet loss `max(0, μ + d(a, p) − d(a, n))`, mined in memory quadratic in the batch.

Once the active triplets are known, their summed loss is linear in the distances:
`μ·count + Σ C_ij d_ij`, where `C_ij` counts the triplets in which j is i's positive, less those in
which it is i's negative. So a miner only counts, and the gradient has a closed form.
"""

from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from mdrl_scale.backend.ranks import Ranks

LOCAL_POSITIVES = 5
_PAIRS_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 26}
_ALONE = Ranks()


def triplet_loss(
    points: Tensor,
    labels: np.ndarray,
    margin: float,
    mining: str,
    *,
    relative: bool = False,
    ranks: Ranks = _ALONE,
) -> Tensor:
    """The mean loss of a batch's mined triplets; 0 with a zero gradient if there is none.

    `labels` covers the whole batch, and `points` this rank's run of it. Each rank mines for its
    own anchors. The mean of the ranks' gradients, which DDP takes, is that of one process.

    With `relative`, distances are in units of the batch's spread. Then the network gains nothing
    by shrinking, which collapses batch-hard mining, or by growing, which starves semi-hard.
    """
    own = ranks.local_rows(len(labels))
    points = points.float()
    with torch.no_grad(), torch.autocast(points.device.type, enabled=False):
        batch = points
        if ranks.size > 1:
            batch = points.new_zeros(len(labels), points.shape[1])
            batch[own] = points
            dist.all_reduce(batch)
        unit = spread(batch) if relative else 1.0
        batch = (batch - batch.mean(0)) / unit
        if mining == "random":
            sums = _listed(batch, margin)
        else:
            sums = _mine(batch, labels, own, margin, mining)
            if ranks.size > 1:
                dist.all_reduce(sums)
        means = sums / sums[-1].clamp(min=1)
        gradient = means[:-2].view_as(batch)
        if relative:
            gradient = (gradient - batch * ((gradient * batch).sum() / len(batch))) / unit
    return _Known.apply(points, means[-2], gradient[own] * ranks.size)


def spread(points: Tensor) -> Tensor:
    """The root mean square distance from the centre, kept above the points' rounding error."""
    size = (points - points.mean(0)).square().sum(1).mean().sqrt()
    return size + 1e-5 * points.abs().max() + 1e-20


class _Known(torch.autograd.Function):
    """A value whose gradient is already worked out."""

    @staticmethod
    def forward(context: Any, points: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        context.save_for_backward(gradient)
        return value.clone()

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor, None, None]:
        return outer[0] * context.saved_tensors[0], None, None


def _listed(batch: Tensor, margin: float) -> Tensor:
    """As `_mine`, for a batch laid out as anchors, their positives, their negatives."""
    thirds = batch.view(3, -1, batch.shape[1])
    offsets = thirds[0] - thirds[1:]
    distances = torch.linalg.vector_norm(offsets, dim=2, keepdim=True)
    losses = (margin + distances[0] - distances[1]).clamp_(min=0)
    pull, push = offsets * ((losses > 0) / distances).nan_to_num_(0, 0, 0)
    gradient = torch.cat([pull - push, -pull, push]).view(-1)
    return torch.cat([gradient, losses.sum()[None], batch.new_full((1,), len(losses))])


def _mine(batch: Tensor, labels: np.ndarray, own: slice, margin: float, mining: str) -> Tensor:
    """Sums over the triplets of the anchors `own`, in one vector: gradient, loss, count."""
    sums = batch.new_zeros(batch.numel() + 2)
    gradient = sums[:-2].view_as(batch)
    squares = batch.square().sum(1)
    members, codes = _members(labels, batch.device)
    numbers = torch.arange(len(batch), device=batch.device)
    step = max(1, _PAIRS_AT_ONCE[batch.device.type] // len(batch))
    for start in range(own.start, own.stop, step):
        rows = slice(start, min(start + step, own.stop))
        anchors = batch[rows]
        distances = torch.addmm(squares, anchors, batch.T, alpha=-2).add_(squares[rows, None])
        distances.clamp_(min=0).sqrt_()

        # Infinite distances stand for what is no positive, or no negative.
        mates = members[codes[rows]]
        mates = torch.where(mates < 0, numbers[rows, None], mates)
        to_mates = distances.gather(1, mates).masked_fill_(mates == numbers[rows, None], torch.inf)
        to_others = distances.scatter(1, mates, torch.inf)
        pulls, pushes = _MINERS[mining](to_mates, to_others, margin)

        weights = pushes.neg_().scatter_add_(1, mates, pulls)
        count = pulls.sum()
        sums[-1] += count
        sums[-2] += margin * count + (weights * distances).sum()
        # Rows that coincide have no direction between them.
        weights.div_(distances).nan_to_num_(0, 0, 0)
        gradient[rows] += weights.sum(1, keepdim=True) * anchors - weights @ batch
        gradient += weights.sum(0)[:, None] * batch - weights.T @ anchors
    return sums


def _members(labels: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """A table of each class's rows, padded with -1, and each row's line of it."""
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    table = np.full((len(counts), counts.max()), -1)
    table[np.arange(counts.max()) < counts[:, None]] = np.argsort(codes, kind="stable")
    return torch.from_numpy(table).to(device), torch.from_numpy(codes).to(device)


# A miner returns how many active triplets each positive is in, and each negative.


def _all(to_mates: Tensor, to_others: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Every triplet with a loss: `d(a, n) < d(a, p) + μ`."""
    ascending, order = to_mates.sort(1)
    pulls, pushes = _nearer_than(ascending + margin, to_others)
    return torch.empty_like(pulls).scatter_(1, order, pulls), pushes


def _semi_hard(to_mates: Tensor, to_others: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Those in the right order, but by less than the margin: `d(a, p) ≤ d(a, n) < d(a, p) + μ`."""
    ascending, order = to_mates.sort(1)
    pulls, pushes = _nearer_than(ascending + margin, to_others)
    hard_pulls, hard_pushes = _nearer_than(ascending, to_others)
    return torch.empty_like(pulls).scatter_(1, order, pulls - hard_pulls), pushes.sub_(hard_pushes)


def _local(to_mates: Tensor, to_others: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Only the anchor's nearest positives, so that a class may stay in several pieces."""
    ascending, order = to_mates.topk(min(LOCAL_POSITIVES, to_mates.shape[1]), largest=False)
    pulls, pushes = _nearer_than(ascending + margin, to_others)
    return torch.zeros_like(to_mates).scatter_(1, order, pulls), pushes


def _batch_hard(to_mates: Tensor, to_others: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Each anchor's farthest positive, with its nearest negative."""
    farthest, positive = to_mates.nan_to_num(posinf=-torch.inf).max(1, keepdim=True)
    nearest, negative = to_others.min(1, keepdim=True)
    active = (nearest < farthest + margin).to(to_mates.dtype)
    pulls = torch.zeros_like(to_mates).scatter_(1, positive, active)
    return pulls, torch.zeros_like(to_others).scatter_(1, negative, active)


def _nearer_than(limits: Tensor, to_others: Tensor) -> tuple[Tensor, Tensor]:
    """Count the pairs with `d(a, n) < limit`, by limit and by negative.

    A negative's place among the ascending limits gives its own count, and a running sum of the
    places gives each limit's. Only the few positives are ever sorted.
    """
    real = limits.isfinite()
    places = torch.searchsorted(limits, to_others, right=True)
    tally = limits.new_zeros(len(limits), limits.shape[1] + 1)
    tally.scatter_add_(1, places, limits.new_ones(1).expand_as(places))
    by_negative = (real.sum(1, keepdim=True) - places).clamp_(min=0)
    return tally.cumsum(1)[:, :-1] * real, by_negative.to(limits.dtype)


_MINERS = {"all": _all, "semi_hard": _semi_hard, "local": _local, "batch_hard": _batch_hard}
