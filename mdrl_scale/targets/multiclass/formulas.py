"""The formulas of the measures, for rows that count by given weights."""

import numpy as np

from mdrl_scale.store import Bundle

Z_95 = 1.96
_THRESHOLDS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95


def totals(labels: np.ndarray, guesses: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """Return each class's true positives, its rows, and the rows that are predicted as it."""
    parts = (labels, weights * (labels == guesses)), (labels, weights), (guesses, weights)
    return np.array([np.bincount(codes, counted, width) for codes, counted in parts])


def of_decisions(by_class: np.ndarray, costs: np.ndarray | None) -> Bundle:
    """Return the measures that follow from `totals`, over the classes that have rows."""
    found, actual, guessed = by_class[:, seen := by_class[1] > 0]
    costs = np.ones(len(found)) if costs is None else costs[seen]
    return {
        "balanced_accuracy": float(np.mean(found / actual)),
        "macro_f1": float(np.mean(2 * found / (actual + guessed))),
        "weighted_accuracy": float(costs @ found / (costs @ actual)),
    }


def macro_auc(labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> float | None:
    """Return how often a row of a class outscores one of the rest, averaged over the classes."""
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
    """Return the precision and recall of giving the class to every row above each threshold."""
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


def wilson_interval(share: float, count: float) -> list[float]:
    """Return a share's 95% interval, with the continuity correction that held-out labels need."""

    def end(side: int) -> float:
        moved = float(np.clip(share + side / (2 * count), 0, 1))
        if moved == (side > 0):  # the formula gives 0 or 1 here too, but for rounding
            return moved
        spread = Z_95 * np.sqrt(moved * (1 - moved) / count + Z_95**2 / (4 * count**2))
        return float(
            np.clip((moved + Z_95**2 / (2 * count) + side * spread) / (1 + Z_95**2 / count), 0, 1)
        )

    return [min(end(-1), share), max(end(1), share)]
