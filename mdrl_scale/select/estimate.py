"""How right the labels are likely to be, from held-out labels alone."""

import numpy as np

from mdrl_scale.select.choose import Plan
from mdrl_scale.store import Bundle

_Z = 1.96


def estimate(plan: Plan, y: np.ndarray, predicted_shares: np.ndarray) -> Bundle:
    """Accuracy with its 95% interval, per-class figures, confusion and accuracy by confidence.

    Each held-out row counts for its class's share of the unlabelled rows, not of the labels.
    """
    if len(plan.rows) == 0:
        return {"estimated_accuracy": None, "estimated_accuracy_interval": None}
    answers, guesses = y[plan.rows], plan.held_out.argmax(axis=1)
    classes = len(plan.shares)
    weights = (plan.shares / np.maximum(np.bincount(answers, minlength=classes), 1))[answers]
    # A class with one label is never held out. Its rows could be all right or all wrong.
    never = np.bincount(answers, minlength=classes) == 0
    unjudged = max(predicted_shares[never].sum(), plan.shares[never].sum(), never.mean())
    weights /= weights.sum()
    right = guesses == answers
    accuracy = min(float(weights @ right), 1.0)

    def share(part: np.ndarray, whole: np.ndarray) -> list[float | None]:
        totals = [
            np.bincount(codes, w, classes) for codes, w in ((answers, part), (whole, weights))
        ]
        return [float(p / w) if w else None for p, w in zip(*totals, strict=True)]

    cells, counts = np.unique(np.stack([answers, guesses], axis=1), axis=0, return_counts=True)
    low, high = wilson_interval(accuracy, 1 / float(weights @ weights))
    return {
        "estimated_accuracy": accuracy,
        "estimated_accuracy_interval": [low * (1 - unjudged), high + (1 - high) * unjudged],
        "precision": share(weights * right, guesses),
        "recall": share(weights * right, answers),
        "confusion": np.column_stack([cells, counts]).tolist(),
        "coverage": _coverage(plan.held_out.max(axis=1), right, weights),
    }


def wilson_interval(share: float, count: float) -> list[float]:
    """With the continuity correction: held-out results vary a little more than coin tosses."""

    def end(side: int) -> float:
        moved = float(np.clip(share + side / (2 * count), 0, 1))
        spread = _Z * np.sqrt(moved * (1 - moved) / count + _Z**2 / (4 * count**2))
        return float(
            np.clip((moved + _Z**2 / (2 * count) + side * spread) / (1 + _Z**2 / count), 0, 1)
        )

    return [min(end(-1), share), max(end(1), share)]


def _coverage(confidence: np.ndarray, right: np.ndarray, weights: np.ndarray) -> list[Bundle]:
    order = np.argsort(-confidence, kind="stable")
    kept, correct = np.cumsum(weights[order]), np.cumsum((weights * right)[order])
    ends = np.unique(np.minimum(np.searchsorted(kept, np.linspace(0.05, 1, 20)), len(kept) - 1))
    return [
        {
            "kept": float(kept[end]),
            "confidence": float(confidence[order[end]]),
            "accuracy": float(correct[end] / kept[end]),
        }
        for end in ends
    ]
