"""All rows in one space, embedded as they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mdrl_scale.backend.arrays import Array, to_device, to_host
from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.embed.embedding import embed_rows
from mdrl_scale.embed.space import Space, scaled_on
from mdrl_scale.runtime.job import Job


@dataclass(frozen=True)
class EmbeddedRows:
    space: Space
    scaled: Rows
    job: Job
    local: Callable[[], np.ndarray]  # a collective: all of this rank's rows, from their stage file

    def read(self, span: slice) -> np.ndarray:
        """A run of this rank's local rows, numbered as in the input."""
        return to_host(self.on_device(span))

    def on_device(self, span: slice) -> Array:
        """As `read`, but the rows stay on the job's device."""
        return self._embedded(span)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A collective: some rows, the same on every rank."""
        spans = blocks(slice(0, len(rows)), max(self.scaled.shape[1], 512))
        return np.vstack([to_host(self._embedded(rows[span])) for span in spans])

    def _embedded(self, index: slice | np.ndarray) -> Array:
        return _embed(self.space, self.job.device, scaled_on(self.scaled, self.job.device)[index])


class SmoothedRows(EmbeddedRows):
    """Each row depends on its neighbours, so all are made at once, and `read` is a collective."""

    def read(self, span: slice) -> np.ndarray:
        start = self.job.ranks.local_rows(self.scaled.shape[0]).start
        return self.local()[span.start - start : span.stop - start]

    def on_device(self, span: slice) -> Array:
        return to_device(self.read(span), self.job.device)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.job.ranks.take(self.local(), rows, self.scaled.shape[0])


def embed_local_rows(space: Space, scaled: Rows, job: Job, on_gpu: bool = False) -> Array:
    transform, local = partial(_embed, space, job.device), job.ranks.local_rows(scaled.shape[0])
    return embed_rows(transform, scaled_on(scaled, job.device), local, job, on_gpu)


def _embed(space: Space, device: str, scaled: Array) -> Array:
    return space.from_scaled(to_device(scaled, device), device)
