"""Logistic regression."""

import warnings
from dataclasses import replace
from typing import ClassVar

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like
from mdrl_scale.backend.row_runs import blas_threads_for, map_rows
from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.store import Bundle


class Logistic(Classifier):
    """Its strength is the inverse penalty C, for points whose columns have a mean variance of 1."""

    name = "logistic"
    targets: ClassVar[tuple[str, ...]] = ("multiclass", "multilabel")
    runs_on_gpu = True

    def fit(self, training: TrainingSet) -> Bundle:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        spread = max(float(np.sqrt(training.points.var(axis=0, dtype=np.float64).mean())), 1e-12)
        centre = training.points.mean(axis=0)  # far from the origin, the solver stops too early
        model = LogisticRegression(C=training.strength or 1.0, max_iter=200)
        a_step = training.points.size * (int(training.y.max()) + 1)
        with warnings.catch_warnings(), blas_threads_for(a_step):
            warnings.simplefilter("ignore", ConvergenceWarning)  # held-out labels judge the result
            model.fit((training.points - centre) / spread, training.y)
        weights = model.coef_.T / spread
        offsets = model.intercept_ - centre @ weights
        if weights.shape[1] == 1:
            weights, offsets = np.hstack([-weights, weights]) / 2, np.r_[-offsets, offsets] / 2
        return {"weights": weights.astype(np.float32), "offsets": offsets.astype(np.float32)}

    def fit_columns(self, training: TrainingSet) -> Bundle:
        """Fit a binary model to each tag."""
        weights = np.zeros((training.points.shape[1], training.y.shape[1]), np.float32)
        offsets = np.zeros(training.y.shape[1], np.float32)
        for label in np.flatnonzero(np.ptp(training.y, axis=0)):
            fitted = self.fit(replace(training, y=training.y[:, label]))
            weights[:, label], offsets[label] = fitted["weights"][:, 1], fitted["offsets"][1]
        return {"weights": 2 * weights, "offsets": 2 * offsets}  # `fit` halves the log odds

    def scores(self, points: Array, fitted: Bundle) -> Array:
        weights, offsets = (constant_like(fitted[name], points) for name in ("weights", "offsets"))
        return map_rows(lambda run: run @ weights + offsets, points, len(offsets))
