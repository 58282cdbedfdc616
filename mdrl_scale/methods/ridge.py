"""Ridge regression, for numbers and for each of several labels."""

import numpy as np

from mdrl_scale.methods.classifier import TrainingSet
from mdrl_scale.methods.logistic import Logistic
from mdrl_scale.store import Bundle

_PENALTIES = np.logspace(-5, 2, 15)  # times the labelled rows, and their columns' mean variance


class Ridge(Logistic):
    """Its penalty is chosen by leave-one-out cross-validation."""

    name = "ridge"
    targets = ("multilabel", "regression")
    prior_weight = 0

    def fit_columns(self, training: TrainingSet) -> Bundle:
        from sklearn.linear_model import RidgeCV

        points, y = training.points.astype(np.float64), training.y
        size = max(len(y) * points.var(axis=0).mean(), 1e-12)
        spreads = y.std(axis=0) + 1e-9  # so that a rare label counts as much as a common one
        model = RidgeCV(_PENALTIES * size).fit(points, y / spreads)
        weights = model.coef_.reshape(y.shape[1], -1).T * spreads
        offsets = model.intercept_ * spreads
        return {"weights": weights.astype(np.float32), "offsets": offsets.astype(np.float32)}
