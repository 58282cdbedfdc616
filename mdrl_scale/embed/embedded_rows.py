"""All rows in one space, embedded as they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mdrl_scale.backend.arrays import Array
from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.embed.embedding import embed_rows
from mdrl_scale.embed.space import Space
from mdrl_scale.runtime.job import Job


@dataclass(frozen=True)
class EmbeddedRows:
    space: Space
    scaled: Rows
    job: Job
    local: Callable[[], np.ndarray]  # a collective: all of this rank's rows, from their stage file

    def read(self, span: slice) -> np.ndarray:
        """A run of this rank's local rows, numbered as in the input."""
        return self.space.from_scaled(self.scaled[span], self.job.device)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A collective: some rows, the same on every rank."""
        spans = blocks(slice(0, len(rows)), max(self.scaled.shape[1], 512))
        pieces = (self.scaled[rows[span]] for span in spans)
        return np.vstack([self.space.from_scaled(piece, self.job.device) for piece in pieces])


class SmoothedRows(EmbeddedRows):
    """Each row depends on its neighbours, so all are made at once, and `read` is a collective."""

    def read(self, span: slice) -> np.ndarray:
        start = self.job.ranks.local_rows(self.scaled.shape[0]).start
        return self.local()[span.start - start : span.stop - start]

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.job.ranks.take(self.local(), rows, self.scaled.shape[0])


def embed_local_rows(space: Space, scaled: Rows, job: Job, on_gpu: bool = False) -> Array:
    transform = partial(space.from_scaled, device=job.device)
    return embed_rows(transform, scaled, job.ranks.local_rows(scaled.shape[0]), job, on_gpu)
