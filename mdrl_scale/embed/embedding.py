"""What every learned map offers, and how one is applied to many rows."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle


class Embedding(Protocol):
    history: list[dict[str, float]]  # the training curve
    collapsed: bool  # it maps all rows to nearly one point

    @property
    def width(self) -> int: ...

    def transform(self, block: np.ndarray, device: str = "cpu") -> np.ndarray:
        """The rows of `block` in the learned space, as float32."""

    def state(self) -> Bundle: ...


def embed_rows(
    transform: Callable[[np.ndarray], np.ndarray], features: Rows, span: slice, job: Job
) -> np.ndarray:
    """`transform` of a run of rows, a block at a time. Not a collective."""
    start, stop, _ = span.indices(features.shape[0])
    width = transform(features[0:1]).shape[1]
    points = np.empty((max(stop - start, 0), width), np.float32)
    with job.watcher.progress("embed", len(points)) as advance:
        for block in blocks(slice(start, stop), max(features.shape[1], width)):
            points[block.start - start : block.stop - start] = transform(features[block])
            advance(block.stop - block.start)
    return points
