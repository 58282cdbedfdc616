"""A sample of the rows, in the forms from which the label model learns. No label shapes them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from mdrl_scale.graph import knn_graph
from mdrl_scale.hints.kernel import Kernel

_NEIGHBOURS, _STEPS, _KEPT = 10, 10, 0.15  # each step keeps that share of a row
_BASIS = 384
_PENALTY = 0.004  # a row, for a basis whose two parts each have a total variance of 1
_TRUE_WEIGHT, _AMPLE = 0.7, 30  # so many true labels together weigh as that share of all rows


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    near: np.ndarray  # the rows in the space of the graph
    wide: np.ndarray  # and with all their features, such as a text's n-grams
    classes: int

    @cached_property
    def _walk(self) -> sp.csr_array:
        # Among few rows, a row's neighbours would soon be of other classes.
        k = int(np.clip(len(self.near) // (2 * self.classes), 1, _NEIGHBOURS))
        weights = sp.csr_array(knn_graph(self.near, k, device="cpu"))
        return (sp.diags_array(1 / weights.sum(axis=1).clip(1e-12)) @ weights).astype(np.float32)

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """Mix each row's values with those of the rows around it."""
        smoothed = values
        for _ in range(_STEPS):
            smoothed = (1 - _KEPT) * (self._walk @ smoothed) + _KEPT * values
        return smoothed

    def agreement(self, classes: np.ndarray) -> float:
        """Return the share of a row's neighbours that are of its own class, on average."""
        edges = self._walk.tocoo()
        return float(edges.data @ (classes[edges.row] == classes[edges.col]) / len(classes))

    def around(self, values: np.ndarray) -> np.ndarray:
        """Smooth the values, but without the share that each row keeps of its own."""
        return self.smooth(values) - _KEPT * values

    @cached_property
    def smoothed(self) -> np.ndarray:
        return _unit_variance(self.smooth(self.near))

    @cached_property
    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """The smoothed rows at length 1: as they are, and with their largest axes damped."""
        variances, axes = np.linalg.eigh(self.smoothed.T @ self.smoothed)
        whitened = self.smoothed @ axes / np.sqrt(variances + variances.mean()).clip(1e-12)
        return unit_rows(self.smoothed), unit_rows(whitened)

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(self.wide)

    @cached_property
    def basis(self) -> np.ndarray:
        """The main components of the kernel's features and the smoothed rows, and a constant."""
        both = np.hstack([_unit_variance(self.kernel.features), self.smoothed])
        axes = np.linalg.eigh(both.T @ both)[1][:, -_BASIS:]
        return np.column_stack([both @ axes, np.ones(len(both), np.float32)])


class LeaveOneOut:
    """Weighted ridge regression, which predicts each row from all the others."""

    def __init__(self, basis: np.ndarray, weights: np.ndarray) -> None:
        self._weighted = basis * weights[:, None]
        gram = (self._weighted.T @ basis).astype(np.float64)
        gram[np.diag_indices_from(gram)] += _PENALTY * len(basis)
        self._solved = basis @ np.linalg.inv(gram).astype(np.float32)
        self._own = np.einsum("ij,ij->i", self._solved, self._weighted)[:, None]

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        fitted = self._solved @ (self._weighted.T @ targets)
        return (fitted - self._own * targets) / (1 - self._own).clip(1e-3)


def row_weights(labelled: np.ndarray, classes: int, ample_a_class: int) -> np.ndarray:
    """Return weights by which labelled rows count for more, and fully once they are ample."""
    ample = max(labelled.sum(), _AMPLE, ample_a_class * classes)
    weight = max(_TRUE_WEIGHT * len(labelled) / ample, 1)
    return np.where(labelled, weight, 1).astype(np.float32)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def _unit_variance(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=0)
    return centred / np.sqrt(centred.var(axis=0).sum()).clip(1e-12)
