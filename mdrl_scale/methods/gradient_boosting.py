"""Gradient-boosted trees on the labelled rows alone (Friedman 2001), stored as a `Forest`."""

import numpy as np

from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.methods.extra_trees import ExtraTrees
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

        rows = np.random.default_rng(training.seed).permutation(len(training.y))[:_MOST_ROWS]
        rows = np.union1d(rows, np.unique(training.y, return_index=True)[1])
        points, y = training.points[rows], training.y[rows]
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
        return _as_forest(model.estimators_, np.log(np.bincount(y) / len(y)))


def _as_forest(estimators: np.ndarray, offsets: np.ndarray) -> Bundle:
    """Leaves whose mean over the trees is each class's score. Of two, only the last has trees."""
    first_class, parts, start = len(offsets) - estimators.shape[1], [], 0
    for (_, column), estimator in np.ndenumerate(estimators):
        tree = estimator.tree_
        children = np.column_stack([tree.children_left, tree.children_right])
        values = np.tile(offsets, (tree.node_count, 1))
        values[:, first_class + column] += _RATE * estimators.size * tree.value[:, 0, 0]
        children = np.where(children < 0, -1, children + start)
        parts.append(([start], children, tree.feature.clip(0), tree.threshold, values))
        start += tree.node_count
    roots, children, columns, thresholds, values = map(np.concatenate, zip(*parts, strict=True))
    return {
        "roots": roots.astype(np.int32),
        "children": children.astype(np.int32),
        "columns": columns.astype(np.int32),
        "thresholds": thresholds,
        "shares": values.astype(np.float32),
    }
