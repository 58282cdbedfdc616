"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), stored as flat arrays."""

import numpy as np

from mdrl_scale.backend.arrays import Array
from mdrl_scale.methods.base import EVERY_TARGET, Scorer
from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.methods.extra_trees.forest import Forest, joined_trees
from mdrl_scale.methods.extra_trees.grow import grow_trees
from mdrl_scale.store import Bundle

_TREES, _REGRESSION_TREES = 150, 100
_MOST_TRIED = 32  # columns tried at a split of a regression tree
_MOST_LEAF_VALUES = 40_000_000  # in a whole forest, which bounds the size of a stored model


class ExtraTrees(Classifier):
    name = "extra_trees"
    targets = EVERY_TARGET
    runs_on_gpu = True
    slow_with_many_classes = True

    def fit(self, training: TrainingSet) -> Bundle:
        rows, classes = len(training.y), int(training.y.max()) + 1
        count = int(np.clip(_MOST_LEAF_VALUES // (2 * rows * classes), 10, _TREES))
        most_leaves = min(rows, _MOST_LEAF_VALUES // (2 * count * classes))
        return grow_trees(training.points, training.y, count, most_leaves, training.seed)

    def fit_columns(self, training: TrainingSet) -> Bundle:
        """Fit one regression forest to all the target's columns."""
        from sklearn.ensemble import ExtraTreesRegressor

        (rows, columns), width = training.y.shape, training.points.shape[1]
        count = int(np.clip(_MOST_LEAF_VALUES // (2 * rows * columns), 10, _REGRESSION_TREES))
        model = ExtraTreesRegressor(
            count,
            min_samples_leaf=max(2, -(-2 * rows * columns * count // _MOST_LEAF_VALUES)),
            max_features=min(width, _MOST_TRIED),
            random_state=training.seed,
        ).fit(training.points, training.y if columns > 1 else training.y[:, 0])
        return joined_trees((one.tree_, one.tree_.value[:, :, 0]) for one in model.estimators_)

    def scores(self, points: Array, fitted: Bundle) -> Array:
        return Forest(**fitted).mean_shares(points)

    def scorer(self, model: Bundle) -> Scorer:
        return Forest(**model["arrays"]).mean_shares  # which packs the trees only once

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return scores
