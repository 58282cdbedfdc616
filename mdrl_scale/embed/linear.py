"""The thesis's two baselines are linear: some of the columns, or a Mahalanobis map."""

from dataclasses import dataclass, field

import numpy as np

from mdrl_scale.store import Bundle


@dataclass
class Linear:
    """x ↦ x @ matrix."""

    matrix: np.ndarray
    history: list[dict[str, float]] = field(default_factory=list)
    collapsed: bool = False

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def transform(self, block: np.ndarray, device: str = "cpu") -> np.ndarray:
        return np.asarray(block, np.float32) @ self.matrix

    def state(self) -> Bundle:
        return {"kind": "linear", **vars(self)}


@dataclass
class Columns:
    """x ↦ x[columns]."""

    columns: np.ndarray
    history: list[dict[str, float]] = field(default_factory=list)
    collapsed: bool = False

    @property
    def width(self) -> int:
        return len(self.columns)

    def transform(self, block: np.ndarray, device: str = "cpu") -> np.ndarray:
        return np.ascontiguousarray(block[:, self.columns], np.float32)

    def state(self) -> Bundle:
        return {"kind": "columns", **vars(self)}
