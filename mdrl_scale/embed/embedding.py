"""What every learned map offers, what it learns from, and how it is applied to many rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mdrl_scale.backend.arrays import Array, namespace, to_host, to_tensor
from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle


class Embedding(Protocol):
    history: list[dict[str, float]]  # the training curve
    collapsed: bool  # it maps all rows to nearly one point

    @property
    def width(self) -> int: ...

    def transform(self, block: Array, device: str = "cpu") -> Array:
        """Map the rows, computing on `device`. The result is float32, on `block`'s device."""

    def state(self) -> Bundle: ...


@dataclass(frozen=True)
class TrainingData:
    """What one embedding learns from."""

    features: Rows  # scaled
    y: np.ndarray  # each row's class or other stratum, and -1 if it has no label
    start: Embedding | None = None  # a network goes on from this one's weights
    neighbours: np.ndarray | None = None  # (rows, k), padded with -1: triplets are drawn from them
    gaps: Gaps | None = None  # if given, triplets follow these, and `y` only balances the batches


def embed_rows(
    transform: Callable[[Array], Array], features: Rows, span: slice, job: Job, on_gpu: bool = False
) -> Array:
    """Apply `transform` to a run of rows, a block at a time. This is not a collective.

    With `on_gpu`, each block is moved to the job's GPU, and the result stays there.
    """

    def embedded(rows: slice) -> Array:
        if not on_gpu:
            return to_host(transform(features[rows]))
        if job.ranks.size == 1:  # ranks may differ in their number of blocks
            job.stop_if_asked()
        return transform(to_tensor(features[rows], job.device))

    start, stop, _ = span.indices(features.shape[0])
    first = embedded(slice(0, 1))
    xp, width = namespace(first), first.shape[1]
    points = xp.empty((max(stop - start, 0), width), dtype=xp.float32, device=first.device)
    with job.watcher.progress("embed", len(points)) as advance:
        for block in blocks(slice(start, stop), max(features.shape[1], width)):
            points[block.start - start : block.stop - start] = embedded(block)
            advance(block.stop - block.start)
    return points
