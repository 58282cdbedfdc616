"""Linear embeddings: a product with a matrix, or a choice of columns."""

from dataclasses import dataclass, field

import numpy as np

from mdrl_scale.backend.arrays import Array, is_tensor, namespace, placed_like
from mdrl_scale.backend.precision import full_precision
from mdrl_scale.store import Bundle


@dataclass
class Linear:
    """The embedding x ↦ x @ matrix."""

    matrix: np.ndarray
    history: list[dict[str, float]] = field(default_factory=list)
    collapsed: bool = False

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    @full_precision()
    def transform(self, block: Array, device: str = "cpu") -> Array:
        xp = namespace(block)
        return xp.asarray(block, dtype=xp.float32) @ placed_like(self.matrix, block)

    def state(self) -> Bundle:
        return {"kind": "linear", **vars(self)}


@dataclass
class Columns:
    """The embedding x ↦ x[columns]."""

    columns: np.ndarray
    history: list[dict[str, float]] = field(default_factory=list)
    collapsed: bool = False

    @property
    def width(self) -> int:
        return len(self.columns)

    def transform(self, block: Array, device: str = "cpu") -> Array:
        kept = block[:, placed_like(self.columns, block)]
        return kept if is_tensor(kept) else np.ascontiguousarray(kept, np.float32)

    def state(self) -> Bundle:
        return {"kind": "columns", **vars(self)}
