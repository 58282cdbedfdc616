"""`embed=selected`: the columns whose extra-trees importance is at least the mean."""

import numpy as np

from mdrl_scale.embed.linear import Columns
from mdrl_scale.errors import few_rows_a_class

MOST_ROWS = 20_000


@few_rows_a_class()
def fit_selected(points: np.ndarray, y: np.ndarray, seed: int) -> Columns:
    from sklearn.ensemble import ExtraTreesClassifier

    # Deep trees hold a count of every class in every node.
    most_leaves = 200_000 // len(np.unique(y))
    forest = ExtraTreesClassifier(
        50, max_leaf_nodes=max(most_leaves, 2) if len(y) > most_leaves else None, random_state=seed
    )
    importance = forest.fit(points, y).feature_importances_
    return Columns(np.flatnonzero(importance >= min(importance.mean(), importance.max())))
