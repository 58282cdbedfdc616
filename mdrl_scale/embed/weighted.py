"""Weigh each column by how much it tells of the labels, so that distances ignore the rest."""

import numpy as np

from mdrl_scale.data.rows import Rows
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.linear import Linear
from mdrl_scale.errors import few_rows_a_class

_TREES, _MOST_ROWS, _MOST_COLUMNS = 40, 2000, 64
_MOST_TRIED = 24  # columns at a split
_POWER = 0.8  # of the importance. Below 1, a weak column keeps some say


@few_rows_a_class()
def fit_weighted(scaled: Rows, y: np.ndarray, seed: int) -> Linear:
    """Weigh the columns by their importance in extra trees."""
    from sklearn.ensemble import ExtraTreesClassifier

    rows = RowsByClass(y).at_most(_MOST_ROWS, np.random.default_rng(seed))
    points = scaled[rows]
    tried = int(np.clip(points.shape[1] // 2, min(points.shape[1], 2), _MOST_TRIED))
    forest = ExtraTreesClassifier(
        _TREES,
        max_features=tried,
        min_samples_leaf=2 if np.bincount(y[rows]).max() > 3 else 1,
        random_state=seed,
    )
    weights = (forest.fit(points, y[rows]).feature_importances_ + 1e-9) ** _POWER
    kept = np.sort(np.argsort(-weights, kind="stable")[:_MOST_COLUMNS])
    return weighing(points, weights, kept)


def weighing(points: np.ndarray, weights: np.ndarray, kept: np.ndarray) -> Linear:
    """Return the map to the `kept` columns, weighed, at a mean column variance of 1."""
    spread = np.sqrt((points[:, kept] * weights[kept]).var(axis=0).mean())
    matrix = np.zeros((len(weights), len(kept)), np.float32)
    matrix[kept, np.arange(len(kept))] = weights[kept] / (spread or weights.max())
    return Linear(matrix)
