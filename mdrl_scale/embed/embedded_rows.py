"""All rows in one space, embedded as they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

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
        """Return a run of this rank's local rows, numbered as in the input, on the host."""
        return to_host(self.on_device(span))

    def on_device(self, span: Any) -> Array:
        """Return the rows of `read`, but leave them on the job's device."""
        device = self.job.device
        return _embed(self.space, device, scaled_on(self.scaled, device)[span])

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A collective: return any rows, the same on every rank."""
        spans = blocks(slice(0, len(rows)), max(self.scaled.shape[1], 512))
        pieces = [to_host(self.on_device(rows[span])) for span in spans]
        return np.vstack(pieces or [to_host(self.on_device(slice(0, 1)))[:0]])


class SmoothedRows(EmbeddedRows):
    """Rows smoothed over a graph. They are all made at once, so `read` is a collective."""

    def read(self, span: slice) -> np.ndarray:
        start = self.job.ranks.local_rows(self.scaled.shape[0]).start
        return self.local()[span.start - start : span.stop - start]

    def on_device(self, span: slice) -> Array:
        return to_device(self.read(span), self.job.device)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.job.ranks.take(self.local(), rows, self.scaled.shape[0])


def embed_local_rows(space: Space, scaled: Rows, job: Job, on_gpu: bool = False) -> Array:
    """Return all of this rank's rows in the space, on the host unless `on_gpu`."""
    transform, local = partial(_embed, space, job.device), job.ranks.local_rows(scaled.shape[0])
    return embed_rows(transform, scaled_on(scaled, job.device), local, job, on_gpu)


def _embed(space: Space, device: str, scaled: Array) -> Array:
    return space.from_scaled(to_device(scaled, device), device)
