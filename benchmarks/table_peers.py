"""What a user with a table might pick instead, on standardised numbers and one-hot categories."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC
from xgboost import XGBClassifier

from mdrl_scale.graph import nearest_neighbours

NEIGHBOURS = 10
_MOST_CATEGORIES = 100  # of a column, so that ids and free text do not swamp the rest


def encoded(frame: pd.DataFrame) -> np.ndarray:
    """A missing number becomes its column's mean, and a missing category is one of its own."""
    parts = []
    for _, cells in frame.items():
        if pd.api.types.is_numeric_dtype(cells) and not pd.api.types.is_bool_dtype(cells):
            numbers = cells.astype(float)
            parts.append(((numbers - numbers.mean()) / (numbers.std() or 1)).fillna(0))
        else:
            words = cells.astype(str).fillna("")
            parts += [words == word for word in words.value_counts().index[:_MOST_CATEGORIES]]
    return np.column_stack(parts).astype(np.float64)


def supervised_labels(points: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    known = y >= 0
    classes, codes = np.unique(y[known], return_inverse=True)  # a draw may miss a class
    # At its defaults, XGBoost hardly splits on ten labels a class.
    boosted = XGBClassifier(
        n_estimators=200,
        learning_rate=0.08,
        max_depth=4,
        min_child_weight=0.1,
        subsample=0.8,
        colsample_bynode=min(0.5, 40 / points.shape[1]),
        max_bin=32,
        n_jobs=1,
    )
    models = {
        "logistic": LogisticRegression(max_iter=1000),
        "extra trees": ExtraTreesClassifier(300, random_state=0),
        "random forest": RandomForestClassifier(300, random_state=0),
        "XGBoost": boosted,
    }
    chances = {
        name: model.fit(points[known], codes).predict_proba(points)
        for name, model in models.items()
    }
    chances["average"] = np.mean(list(chances.values()), axis=0)
    return {
        **{name: classes[one.argmax(axis=1)] for name, one in chances.items()},
        "SVM": SVC(C=10).fit(points[known], y[known]).predict(points),
    }


def neighbour_graph(points: np.ndarray) -> tuple[Any, np.ndarray]:
    """Return GraphLearning's k-nn weights, and each row's neighbours with the row itself first."""
    from graphlearning import weightmatrix

    distances, ids = nearest_neighbours(points, NEIGHBOURS)
    ids = np.column_stack([np.arange(len(points)), ids])
    # Repeated rows would give a bandwidth of zero.
    distances = np.column_stack([np.zeros(len(points)), np.maximum(distances, 1e-9)])
    return weightmatrix.knn(None, NEIGHBOURS, knn_data=(ids, distances)), ids


def graph_labels(points: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    from graphlearning import ssl

    known, weights = np.flatnonzero(y >= 0), neighbour_graph(points)[0]
    classes, codes = np.unique(y[known], return_inverse=True)
    spreading = LabelSpreading("knn", n_neighbors=NEIGHBOURS, alpha=0.9, max_iter=200)
    return {
        "spreading": spreading.fit(points, y).transduction_,
        "Laplace": classes[ssl.laplace(weights).fit_predict(known, codes)],
        "Poisson": classes[ssl.poisson(weights).fit_predict(known, codes)],
    }


def peer_labels(frame: pd.DataFrame, y: np.ndarray) -> dict[str, np.ndarray]:
    points = encoded(frame)
    return supervised_labels(points, y) | graph_labels(points, y)
