"""Measures beside accuracy, for rows that count by given weights."""

import numpy as np

from mdrl_scale.store import Bundle

_THRESHOLDS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95


def totals(labels: np.ndarray, guesses: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """By class: the rows that are found, that belong to it, and that are given it."""
    parts = (labels, weights * (labels == guesses)), (labels, weights), (guesses, weights)
    return np.array([np.bincount(codes, counted, width) for codes, counted in parts])


def of_decisions(by_class: np.ndarray, costs: np.ndarray | None) -> Bundle:
    """From `totals`. The means are over the classes that have rows."""
    found, actual, guessed = by_class[:, seen := by_class[1] > 0]
    costs = np.ones(len(found)) if costs is None else costs[seen]
    return {
        "balanced_accuracy": float(np.mean(found / actual)),
        "macro_f1": float(np.mean(2 * found / (actual + guessed))),
        "weighted_accuracy": float(costs @ found / (costs @ actual)),
    }


def macro_auc(labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float | None:
    """How often a row of a class outscores one of the rest, on average over the classes."""
    areas = []
    for code in np.unique(labels[labels < probabilities.shape[1]]):
        places, own = np.unique(probabilities[:, code], return_inverse=True)[1], labels == code
        inside, outside = (np.bincount(places, weights * rows) for rows in (own, ~own))
        if pairs := inside.sum() * outside.sum():
            areas.append(inside @ (np.cumsum(outside) - outside / 2) / pairs)
    return float(np.mean(areas)) if areas else None


def by_threshold(
    positive: np.ndarray, probability: np.ndarray, weights: np.ndarray
) -> list[Bundle]:
    """If every row from some probability on is given the class."""
    points = []
    for threshold in _THRESHOLDS:
        taken = weights * (probability >= threshold)
        if share := taken.sum():
            found = taken @ positive
            figures = share / weights.sum(), found / share, found / (weights @ positive)
            named = zip(("share", "precision", "recall"), map(float, figures), strict=True)
            judged = int(np.count_nonzero(taken))
            points.append({"threshold": threshold, **dict(named), "held_out": judged})
    return points
