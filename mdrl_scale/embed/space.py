"""A space: scaled features, a learned embedding of them, or the two side by side."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array, namespace, to_device
from mdrl_scale.data.rows import Rows, stored_width
from mdrl_scale.embed.embedding import Embedding
from mdrl_scale.embed.methods import load_embedding
from mdrl_scale.embed.scaling import Scaling
from mdrl_scale.store import Bundle


@dataclass(frozen=True)
class Space:
    scaling: Scaling
    embedding: Embedding | None = None
    join_factor: float | None = None  # what the scaled features are multiplied by, if joined

    @classmethod
    def joined(cls, scaling: Scaling, embedding: Embedding, scaled_sample: np.ndarray) -> "Space":
        """Join embedding and features at equal variance, lest an overfitted metric dominate."""
        learned = embedding.transform(scaled_sample).var(axis=0, dtype=np.float64).sum()
        raw = scaled_sample.var(axis=0, dtype=np.float64).sum()
        return cls(scaling, embedding, float(np.sqrt(learned / raw)) if learned * raw > 0 else 1.0)

    def on_device(self, block: Any, device: str) -> Array:
        """Map unscaled rows, leaving the result on `device`. Sparse ones are scaled on the host."""
        scaled = self.scaling.transform(to_device(block, device))
        return self.from_scaled(to_device(scaled, device), device)

    def from_scaled(self, scaled: Array, device: str = "cpu") -> Array:
        """Map scaled rows, running any network on `device`. The result is on `scaled`'s device."""
        if self.embedding is None:
            return scaled
        learned = self.embedding.transform(scaled, device)
        if self.join_factor is None:
            return learned
        return namespace(scaled).hstack([learned, scaled * float(self.join_factor)])

    def state(self) -> Bundle:
        embedding = None if self.embedding is None else self.embedding.state()
        return {"scaling": self.scaling.state(), "embedding": embedding, "join": self.join_factor}

    @classmethod
    def from_state(cls, state: Bundle) -> "Space":
        embedding = state["embedding"] and load_embedding(state["embedding"])
        return cls(Scaling.from_state(state["scaling"]), embedding, state["join"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.state(),)  # its network may lie on a GPU


@dataclass(frozen=True)
class ScaledRows:
    """Features, dense or sparse, scaled as they are read."""

    features: Rows
    scaling: Scaling
    device: str = "cpu"  # where dense rows are scaled, and left

    @property
    def shape(self) -> tuple[int, int]:
        return self.features.shape[0], self.scaling.width

    def __getitem__(self, index: slice | np.ndarray, /) -> Array:
        # Wide rows are read a few at a time, so that only their narrow result is held whole.
        rows = np.arange(*index.indices(self.shape[0])) if isinstance(index, slice) else index
        step = max(256, 2**23 // max(stored_width(self.features), self.scaling.width))
        if len(rows) <= step:
            return self.scaling.transform(to_device(self.features[index], self.device))
        pieces = [rows[start : start + step] for start in range(0, len(rows), step)]
        is_run = isinstance(index, slice)
        scaled = [self[slice(one[0], one[-1] + 1) if is_run else one] for one in pieces]
        return namespace(scaled[0]).vstack(scaled)


def scaled_on(rows: Rows, device: str) -> Rows:
    """Return the same rows, set to be scaled on `device` if they are not scaled yet."""
    return replace(rows, device=device) if isinstance(rows, ScaledRows) else rows
