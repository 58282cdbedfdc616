"""Ridge regression with Laplace's kernel, exp(−γ ‖x − x′‖).

It is fitted to all classes by one solve, so it stays quick where they are many.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from mdrl_scale.backend.arrays import Array, constant_like, derived
from mdrl_scale.backend.row_runs import map_rows
from mdrl_scale.hints.kernel import centre_and_factor, laplace
from mdrl_scale.methods.base import EVERY_TARGET
from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.store import Bundle

_MOST_ROWS = 3000


class KernelRidge(Classifier):
    """Its strength is the penalty."""

    name = "kernel_ridge"
    targets = EVERY_TARGET
    runs_on_gpu = True

    def fit(self, training: TrainingSet) -> Bundle:
        points, y = training.sample(_MOST_ROWS)
        columns = y[:, None] == np.arange(y.max() + 1)
        return self.fit_columns(replace(training, points=points, y=columns * 1.0))

    def fit_columns(self, training: TrainingSet) -> Bundle:
        points, y = training.sample(_MOST_ROWS)
        (centre, factor), offsets = centre_and_factor(points), y.mean(axis=0)
        support = (points - centre) * factor
        kernel = laplace(support)(support)
        kernel[np.diag_indices(len(y))] += training.strength or 0.1
        weights = cho_solve(cho_factor(kernel, overwrite_a=True), y - offsets)
        arrays = {"centre": centre, "support": support, "weights": weights, "offsets": offsets}
        return {"factor": factor, **{name: one.astype(np.float32) for name, one in arrays.items()}}

    def scores(self, points: Array, fitted: Bundle) -> Array:
        names = "centre", "support", "weights", "offsets"
        centre, support, weights, offsets = (constant_like(fitted[name], points) for name in names)
        kernel, factor = derived(laplace, support), float(fitted["factor"])

        def score(run: Array) -> Array:
            return kernel((run - centre) * factor) @ weights + offsets

        return map_rows(score, points, len(support))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        shares = scores.clip(1e-6)
        return shares / shares.sum(axis=1, keepdims=True)
