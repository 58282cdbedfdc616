"""A space: scaled features, a learned embedding of them, or the two side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array, namespace
from mdrl_scale.data.rows import Rows, stored_width
from mdrl_scale.embed import Embedding, load_embedding
from mdrl_scale.embed.scaling import Scaling
from mdrl_scale.store import Bundle


@dataclass(frozen=True)
class Space:
    scaling: Scaling
    embedding: Embedding | None = None
    join_factor: float | None = None  # what the scaled features are multiplied by, if joined

    @classmethod
    def joined(cls, scaling: Scaling, embedding: Embedding, scaled_sample: np.ndarray) -> "Space":
        """Both halves get the same total variance, so that an overfitted metric cannot rule."""
        learned = embedding.transform(scaled_sample).var(axis=0, dtype=np.float64).sum()
        raw = scaled_sample.var(axis=0, dtype=np.float64).sum()
        return cls(scaling, embedding, float(np.sqrt(learned / raw)) if learned * raw > 0 else 1.0)

    def transform(self, block: Any, device: str = "cpu") -> np.ndarray:
        return self.from_scaled(self.scaling.transform(block), device)

    def from_scaled(self, scaled: Array, device: str = "cpu") -> Array:
        """A network runs on `device`. The result is where `scaled` is."""
        if self.embedding is None:
            return scaled
        learned = self.embedding.transform(scaled, device)
        if self.join_factor is None:
            return learned
        return namespace(scaled).hstack([learned, scaled * np.float32(self.join_factor)])

    def state(self) -> Bundle:
        embedding = None if self.embedding is None else self.embedding.state()
        return {"scaling": self.scaling.state(), "embedding": embedding, "join": self.join_factor}

    @classmethod
    def from_state(cls, state: Bundle) -> "Space":
        embedding = state["embedding"] and load_embedding(state["embedding"])
        return cls(Scaling.from_state(state["scaling"]), embedding, state["join"])


@dataclass(frozen=True)
class ScaledRows:
    """Features, dense or sparse, scaled as they are read."""

    features: Rows
    scaling: Scaling

    @property
    def shape(self) -> tuple[int, int]:
        return self.features.shape[0], self.scaling.width

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray:
        # Wide rows are read a few at a time, so that only their narrow result is held whole.
        rows = np.arange(*index.indices(self.shape[0])) if isinstance(index, slice) else index
        step = max(256, 2**23 // max(stored_width(self.features), self.scaling.width))
        if len(rows) <= step:
            return self.scaling.transform(self.features[index])
        pieces = [rows[start : start + step] for start in range(0, len(rows), step)]
        if isinstance(index, slice):
            return np.vstack([self[slice(piece[0], piece[-1] + 1)] for piece in pieces])
        return np.vstack([self[piece] for piece in pieces])
