"""Keep an interrupted solve, so that it goes on from the same iteration with the same bits."""

import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.backend.kernels import Array
from mdrl_scale.propagate.system import System
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key, load_if_whole, save_bundle


class Checkpoint:
    """Saves one solve's device `vectors` and its history of scalars under `job.scratch`."""

    def __init__(self, job: Job, system: System, inputs: Any, vectors: tuple[Array, ...]) -> None:
        self.job, self.system, self.inputs, self.vectors = job, system, inputs, vectors
        self._found = False

    @cached_property
    def _folder(self) -> Path:
        """The solve's folder, named by its content since a stage may hold many solves."""
        system = self.system
        key = content_key(self.inputs, system.free, system.excess, system.operator.degrees)
        return Path(self.job.scratch or "", f"solve-{key}")

    def save(self, history: list[np.ndarray]) -> None:
        if self.job.scratch is not None:
            vectors = [self.system.operator.kernels.download(vector) for vector in self.vectors]
            save_bundle(self._folder, {"history": np.array(history), "vectors": vectors})

    def resume(self) -> list[np.ndarray]:
        """A collective: restore the vectors and return the history, if every rank saved alike."""
        if self.job.scratch is None:
            return []
        self._found = any(self.job.scratch.glob("solve-*")) and self._folder.exists()
        saved = load_if_whole(self._folder) if self._found else None
        lengths = self.system.operator.ranks.gather(len(saved["history"]) if saved else 0)
        if saved is None or len(set(lengths)) > 1:
            return []
        for vector, values in zip(self.vectors, saved["vectors"], strict=True):
            vector[:] = self.system.operator.kernels.upload(values)
        return list(saved["history"])

    def discard(self) -> None:
        if self._found:
            shutil.rmtree(self._folder, ignore_errors=True)
