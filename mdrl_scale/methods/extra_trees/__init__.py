"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006), stored as flat arrays."""

from typing import ClassVar

import numpy as np

from mdrl_scale.backend.arrays import Array, namespace
from mdrl_scale.methods.base import EVERY_TARGET, Scorer
from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.methods.extra_trees.forest import Forest, joined_trees
from mdrl_scale.methods.extra_trees.grow import grow_trees
from mdrl_scale.methods.extra_trees.subspaces import (
    MOST_ROWS,
    column_groups,
    draw_sets,
    joined_forests,
    learn_chances,
)
from mdrl_scale.store import Bundle

_TREES, _SUBSPACE_TREES, _REGRESSION_TREES = 150, 100, 100
_TREES_A_SET = 2  # that share one draw of columns
_LEAST_SHARE = 0.01  # of a class, which a forest cannot tell from none
_MOST_TRIED = 32  # columns tried at a split of a regression tree
_MOST_LEAF_VALUES = 40_000_000  # in a whole forest, which bounds the size of a stored model


class ExtraTrees(Classifier):
    """With classes, its strength is the fewest rows that a node must have to be split."""

    name = "extra_trees"
    targets: ClassVar[tuple[str, ...]] = EVERY_TARGET
    runs_on_gpu = True
    slow_with_many_classes = True

    def fit(self, training: TrainingSet) -> Bundle:
        (count, most_leaves), fewest = _size(training.y, _TREES), int(training.strength or 2)
        return grow_trees(training.points, training.y, count, most_leaves, training.seed, fewest)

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


class SubspaceTrees(ExtraTrees):
    """Each tree sees only some columns, and seldom one that adds nothing to the others."""

    name = "subspace_trees"
    targets = ("multiclass",)

    def fit(self, training: TrainingSet) -> Bundle:
        points, y, random = training.points, training.y, np.random.default_rng(training.seed)
        groups, (count, most_leaves) = column_groups(points), _size(y, _SUBSPACE_TREES)
        chances = learn_chances(*training.sample(MOST_ROWS), groups, random)
        sets = draw_sets(chances, count // _TREES_A_SET, random)
        columns, fewest = [np.flatnonzero(one[groups]) for one in sets], int(training.strength or 2)
        forests = [
            grow_trees(points[:, own], y, _TREES_A_SET, most_leaves, seed, fewest)
            for own, seed in zip(columns, random.integers(2**31, size=len(sets)), strict=True)
        ]
        return joined_forests(forests, columns)

    def normalise(self, scores: Array) -> Array:
        """Take logarithms, so that the trees alone can make a calibrated blend."""
        return namespace(scores).log(scores + _LEAST_SHARE)


def _size(y: np.ndarray, most: int) -> tuple[int, int]:
    """Return the number of trees for these classes, and the most leaves of each."""
    rows, classes = len(y), int(y.max()) + 1
    count = int(np.clip(_MOST_LEAF_VALUES // (2 * rows * classes), 10, most))
    return count, min(rows, _MOST_LEAF_VALUES // (2 * count * classes))
