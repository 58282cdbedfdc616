"""How right the labels are: estimated from held-out labels, and scored if the truth is given."""

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.base import HeldOut, Target

_Z = 1.96


def measure(
    target: Target,
    codes: np.ndarray,
    sources: dict[str, np.ndarray],
    held_out: HeldOut,
    truth: np.ndarray | None,
    job: Job,
) -> Bundle:
    """A collective. `codes` are the classes decided for this rank's local rows."""

    def by_class(codes: np.ndarray) -> np.ndarray:
        return job.ranks.sum(np.bincount(codes, minlength=target.width))

    totals = by_class(codes)
    estimated = estimate(held_out, target.values, totals / totals.sum())
    _warn(estimated["estimated_accuracy_interval"], target.counts, held_out.shares, job)
    columns = {
        "class": target.facts()["classes"],
        "labelled": target.counts.tolist(),
        **{name: by_class(codes[rows]).tolist() for name, rows in sources.items()},
        "precision": estimated.pop("precision", [None] * target.width),
        "recall": estimated.pop("recall", [None] * target.width),
    }
    per_class = [{name: columns[name][code] for name in columns} for code in range(target.width)]
    accuracy = None if truth is None else _true_accuracy(codes, target.labelled, truth, job.ranks)
    return {"accuracy": accuracy, **estimated, "per_class": per_class}


def _true_accuracy(
    codes: np.ndarray, labelled: np.ndarray, truth: np.ndarray, ranks: Ranks
) -> float | None:
    """On the unlabelled rows whose true label is known."""
    local = ranks.local_rows(len(truth))
    scored = ~labelled[local] & (truth[local] >= 0)
    right, total = ranks.sum([(codes == truth[local])[scored].sum(), scored.sum()])
    return float(right / total) if total else None


def estimate(held_out: HeldOut, y: np.ndarray, predicted_shares: np.ndarray) -> Bundle:
    """Accuracy with its 95% interval, per-class figures, confusion and accuracy by confidence.

    Each held-out row counts for its class's share of the unlabelled rows, not of the labels.
    """
    if len(held_out.rows) == 0:
        return {"estimated_accuracy": None, "estimated_accuracy_interval": None}
    given, guesses = y[held_out.rows], held_out.predictions.argmax(axis=1)
    classes = len(held_out.shares)
    weights = (held_out.shares / np.maximum(np.bincount(given, minlength=classes), 1))[given]
    # A class with one label is never held out. Its rows could be all right or all wrong.
    never = np.bincount(given, minlength=classes) == 0
    unjudged = max(predicted_shares[never].sum(), held_out.shares[never].sum(), never.mean())
    weights /= weights.sum()
    right = guesses == given
    accuracy = min(float(weights @ right), 1.0)

    def share(part: np.ndarray, whole: np.ndarray) -> list[float | None]:
        totals = [np.bincount(codes, w, classes) for codes, w in ((given, part), (whole, weights))]
        return [float(p / w) if w else None for p, w in zip(*totals, strict=True)]

    cells, counts = np.unique(np.stack([given, guesses], axis=1), axis=0, return_counts=True)
    low, high = wilson_interval(accuracy, 1 / float(weights @ weights))
    return {
        "estimated_accuracy": accuracy,
        "estimated_accuracy_interval": [low * (1 - unjudged), high + (1 - high) * unjudged],
        "precision": share(weights * right, guesses),
        "recall": share(weights * right, given),
        "confusion": np.column_stack([cells, counts]).tolist(),
        "coverage": _coverage(held_out.predictions.max(axis=1), right, weights),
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


def _warn(interval: list[float] | None, counts: np.ndarray, shares: np.ndarray, job: Job) -> None:
    if interval is None:
        job.warn(
            "With one label a class, none can be held out: accuracy is not estimated, and "
            "confidence is not calibrated.",
            "Label the `label_next` rows of review.csv.",
        )
    elif single := np.count_nonzero(counts == 1):
        job.warn(
            f"The estimated accuracy leaves out the classes with one label ({single:,} of them).",
            "Give each class a second label.",
        )
    elif interval[1] - interval[0] > 0.25:
        job.warn(
            "There are too few labels to estimate the accuracy closely.",
            "Label more rows, drawn at random.",
        )
    elif interval[0] <= shares.max() < 0.8:
        job.warn(
            "The result may be no better than always guessing the commonest class.",
            "Check that the features can tell the classes apart, and that the labels line up.",
        )
