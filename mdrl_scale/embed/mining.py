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

from mdrl_scale.backend.arrays import is_on_gpu
from mdrl_scale.backend.device import by_device
from mdrl_scale.backend.jit import kernel
from mdrl_scale.backend.ranks import Ranks

LOCAL_POSITIVES = 5
_PAIRS_AT_ONCE = by_device(cpu=1 << 18, gpu=1 << 26)
_COMPARED_UP_TO = 256  # positives of an anchor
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
    """Return the mean loss of a batch's mined triplets, or 0 with no gradient if there is none.

    `labels` covers the whole batch, and `points` this rank's run of it. Each rank mines for its
    own anchors. The mean of the ranks' gradients, which DDP takes, is that of one process.
    In place of class numbers, a square mask may give each anchor's positives: see `alike_rows`.

    With `relative`, distances are in units of the batch's spread. Then the network gains nothing
    by shrinking, which collapses batch-hard mining, or by growing, which starves semi-hard.

    Given a stack of batches, (networks, rows, width), it returns a loss for each.
    """
    if points.ndim == 2:
        stacked = points[None], labels[None]
        return triplet_loss(*stacked, margin, mining, relative=relative, ranks=ranks)[0]
    size = labels.shape[1]
    own, points = ranks.local_rows(size), points.float()
    with torch.no_grad(), torch.autocast(points.device.type, enabled=False):
        batch = points
        if ranks.size > 1:
            batch = points.new_zeros(*labels.shape[:2], points.shape[2])
            batch[:, own] = points
            dist.all_reduce(batch)
        unit = spread(batch)[:, None, None] if relative else 1.0
        batch = (batch - batch.mean(1, keepdim=True)) / unit
        if mining == "random":
            sums = torch.stack([_listed(one, margin) for one in batch])
        else:
            sums = _mine(batch, labels, own, margin, mining)
            if ranks.size > 1:
                dist.all_reduce(sums)
        means = sums / sums[:, -1:].clamp(min=1)
        gradient = means[:, :-2].view_as(batch)
        if relative:
            along = (gradient * batch).sum((1, 2), keepdim=True) / size
            gradient = (gradient - batch * along) / unit
    return _WithGradient.apply(points, means[:, -2], gradient[:, own] * ranks.size)


def spread(points: Tensor) -> Tensor:
    """Return the root mean square distance from the centre, kept above the rounding error."""
    size = (points - points.mean(-2, keepdim=True)).square().sum(-1).mean(-1).sqrt()
    return size + 1e-5 * points.abs().amax((-2, -1)) + 1e-20


class _WithGradient(torch.autograd.Function):
    """Attaches a loss and its precomputed gradient to the points, for autograd."""

    @staticmethod
    def forward(context: Any, points: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        context.save_for_backward(gradient)
        return value.clone()

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor, None, None]:
        return outer[0][:, None, None] * context.saved_tensors[0], None, None


def _listed(batch: Tensor, margin: float) -> Tensor:
    """Return the sums of `_mine`, for a batch laid out as anchors, positives and negatives."""
    thirds = batch.view(3, -1, batch.shape[1])
    offsets = thirds[0] - thirds[1:]
    distances = torch.linalg.vector_norm(offsets, dim=2, keepdim=True)
    losses = (margin + distances[0] - distances[1]).clamp_(min=0)
    pull, push = offsets * ((losses > 0) / distances).nan_to_num_(0, 0, 0)
    gradient = torch.cat([pull - push, -pull, push]).view(-1)
    return torch.cat([gradient, losses.sum()[None], batch.new_full((1,), len(losses))])


def _mine(batch: Tensor, labels: np.ndarray, own: slice, margin: float, mining: str) -> Tensor:
    """Return each batch's gradient, loss and count, summed over the triplets of `own` anchors."""
    stack, size, width = batch.shape
    gradient, loss, count = torch.zeros_like(batch), *batch.new_zeros(2, stack)
    squares = batch.square().sum(2, keepdim=True)
    members, codes = _members(labels, batch.device)
    numbers = torch.arange(size, device=batch.device)[:, None]
    step = max(1, _PAIRS_AT_ONCE[batch.device.type] // (stack * size))
    for start in range(own.start, own.stop, step):
        rows = slice(start, min(start + step, own.stop))
        anchors = batch[:, rows]
        distances = torch.baddbmm(squares.mT, anchors, batch.mT, alpha=-2).add_(squares[:, rows])
        distances.clamp_(min=0).sqrt_()

        # Infinite distances stand for what is no positive, or no negative.
        mates = members[codes[:, rows]]
        mates = torch.where(mates < 0, numbers[rows], mates)
        to_mates = distances.gather(2, mates).masked_fill_(mates == numbers[rows], torch.inf)
        to_others = distances.scatter(2, mates, torch.inf)
        pulls, pushes = _MINERS[mining](to_mates.flatten(0, 1), to_others.flatten(0, 1), margin)

        pulls = pulls.view_as(to_mates)
        weights = pushes.view_as(distances).neg_().scatter_add_(2, mates, pulls)
        count += pulls.sum((1, 2))
        loss += (weights * distances).sum((1, 2))
        # Rows that coincide have no direction between them.
        weights.div_(distances).nan_to_num_(0, 0, 0)
        gradient[:, rows] += weights.sum(2, keepdim=True) * anchors - weights @ batch
        gradient += weights.sum(1)[:, :, None] * batch - weights.mT @ anchors
    totals = torch.stack([loss + margin * count, count], 1)
    return torch.cat([gradient.view(stack, size * width), totals], 1)


def _members(labels: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return a table of each class's rows in each batch, padded with -1, and each row's line."""
    if labels.ndim == 3:  # each anchor has a line of its own
        alike = torch.from_numpy(labels).to(device).flatten(0, 1)
        marks, rows = alike.byte().topk(int(labels.sum(axis=2).max()), dim=1)
        lines = torch.arange(len(alike), device=device).view(labels.shape[:2])
        return torch.where(marks > 0, rows, -1), lines
    apart = labels.astype(np.int64) * len(labels) + np.arange(len(labels))[:, None]
    _, codes, counts = np.unique(apart.ravel(), return_inverse=True, return_counts=True)
    table = np.full((len(counts), counts.max()), -1)
    places = np.argsort(codes, kind="stable") % labels.shape[1]
    table[np.arange(counts.max()) < counts[:, None]] = places
    codes = codes.reshape(labels.shape)
    return torch.from_numpy(table).to(device), torch.from_numpy(codes).to(device)


# A miner returns how many active triplets each positive is in, and each negative.


def _all(to_mates: Tensor, to_others: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Mine every triplet with a loss: `d(a, n) < d(a, p) + μ`."""
    return _nearer_than(to_mates + margin, to_others)


def _semi_hard(to_mates: Tensor, to_others: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Mine the triplets with `d(a, p) ≤ d(a, n) < d(a, p) + μ` (Schroff et al., 2015)."""
    pulls, pushes = _nearer_than(to_mates + margin, to_others)
    hard_pulls, hard_pushes = _nearer_than(to_mates, to_others)
    return pulls.sub_(hard_pulls), pushes.sub_(hard_pushes)


def _local(to_mates: Tensor, to_others: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Mine only each anchor's nearest positives, so that a class may stay in several pieces."""
    ascending, order = to_mates.topk(min(LOCAL_POSITIVES, to_mates.shape[1]), largest=False)
    pulls, pushes = _nearer_than(ascending + margin, to_others)
    return torch.zeros_like(to_mates).scatter_(1, order, pulls), pushes


def _batch_hard(to_mates: Tensor, to_others: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Mine each anchor's farthest positive and nearest negative (Hermans et al., 2017)."""
    farthest, positive = to_mates.nan_to_num(posinf=-torch.inf).max(1, keepdim=True)
    nearest, negative = to_others.min(1, keepdim=True)
    active = (nearest < farthest + margin).to(to_mates.dtype)
    pulls = torch.zeros_like(to_mates).scatter_(1, positive, active)
    return pulls, torch.zeros_like(to_others).scatter_(1, negative, active)


def _nearer_than(limits: Tensor, to_others: Tensor) -> tuple[Tensor, Tensor]:
    """Count the pairs with `d(a, n) < limit`, by limit and by negative.

    A negative's place among the ascending limits gives its own count, and a running sum of the
    places gives each limit's. Only the few positives are ever sorted. Where they are fewer
    still, a CPU is quicker to compare every pair.
    """
    if not is_on_gpu(limits) and limits.shape[1] <= _COMPARED_UP_TO:
        counts = torch.zeros_like(limits), torch.zeros_like(to_others)
        _compare(limits.numpy(), to_others.numpy(), *(one.numpy() for one in counts))
        return counts
    limits, order = limits.sort(1)
    real = limits.isfinite()
    places = torch.searchsorted(limits, to_others, right=True)
    tally = limits.new_zeros(len(limits), limits.shape[1] + 1)
    tally.scatter_add_(1, places, limits.new_ones(1).expand_as(places))
    by_negative = (real.sum(1, keepdim=True) - places).clamp_(min=0)
    by_limit = torch.empty_like(limits).scatter_(1, order, tally.cumsum(1)[:, :-1] * real)
    return by_limit, by_negative.to(limits.dtype)


@kernel(fastmath={"reassoc"})
def _compare(
    limits: np.ndarray, to_others: np.ndarray, by_limit: np.ndarray, by_negative: np.ndarray
) -> None:
    for anchor in range(len(limits)):
        distances, counts = to_others[anchor], by_negative[anchor]
        for mate, limit in enumerate(limits[anchor]):
            if limit < np.inf:
                total = np.float32(0)
                for other in range(len(distances)):
                    nearer = np.float32(1) if distances[other] < limit else np.float32(0)
                    counts[other] += nearer
                    total += nearer
                by_limit[anchor, mate] = total


_MINERS = {"all": _all, "semi_hard": _semi_hard, "local": _local, "batch_hard": _batch_hard}
