"""Gradient-boosted trees on the labelled rows alone (Friedman 2001), stored as a `Forest`."""

import numpy as np

from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.methods.extra_trees import ExtraTrees
from mdrl_scale.methods.extra_trees.forest import joined_trees
from mdrl_scale.store import Bundle

_MOST_ROWS, _MOST_TRIED = 20_000, 20
_RATE = 0.1


class GradientBoosting(ExtraTrees):
    name = "gradient_boosting"
    most_classes = 4  # each has trees of its own
    probabilities = Classifier.probabilities

    def fit(self, training: TrainingSet) -> Bundle:
        from sklearn import config_context
        from sklearn.ensemble import GradientBoostingClassifier

        points, y = training.sample(_MOST_ROWS)
        many = len(y) >= 1000
        model = GradientBoostingClassifier(
            learning_rate=_RATE,
            n_estimators=100 if many else 50,
            max_depth=4 if many else 3,
            min_samples_leaf=int(np.clip(len(y) // 30, 1, 10)),
            max_features=int(np.clip(points.shape[1] // 2, 1, _MOST_TRIED)),
            random_state=training.seed,
        )
        with config_context(assume_finite=True, skip_parameter_validation=True):
            model.fit(points, y)
        return _as_forest(model.estimators_, np.log(np.bincount(y) / len(y)), _RATE)

    def fit_columns(self, training: TrainingSet) -> Bundle:
        from sklearn.ensemble import GradientBoostingRegressor

        points, y = training.sample(_MOST_ROWS)
        many = len(y) >= 1000
        model = GradientBoostingRegressor(
            learning_rate=_RATE if many else _RATE / 2,
            n_estimators=200,
            max_depth=5 if many else 4,
            min_samples_leaf=int(np.clip(len(y) // 40, 1, 10)),
            max_features=int(np.clip((points.shape[1] + 1) // 2, 1, _MOST_TRIED)),
            subsample=0.7 if len(y) >= 20 else 1.0,
            random_state=training.seed,
        )
        trees = np.hstack([model.fit(points, column).estimators_ for column in y.T])
        return _as_forest(trees, y.mean(axis=0), model.learning_rate)


def _as_forest(estimators: np.ndarray, offsets: np.ndarray, rate: float) -> Bundle:
    """Return a `Forest`'s arrays, scaled so that the mean over its trees is the boosted sum.

    With two classes, only the second has trees.
    """
    first_class, trees = len(offsets) - estimators.shape[1], []
    for (_, column), estimator in np.ndenumerate(estimators):
        values = np.tile(offsets, (estimator.tree_.node_count, 1))
        values[:, first_class + column] += rate * estimators.size * estimator.tree_.value[:, 0, 0]
        trees.append((estimator.tree_, values))
    return joined_trees(trees)
