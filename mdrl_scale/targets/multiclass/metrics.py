"""How right the labels are: estimated from held-out labels, and scored if the truth is given."""

from itertools import compress

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.base import HeldOut, Target
from mdrl_scale.targets.multiclass import doubts

_Z = 1.96
_NEGLIGIBLE = 0.05  # share of the rows that `estimated_accuracy` may leave out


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
    estimated = estimate(held_out, target, totals / totals.sum(), job)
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


def estimate(held_out: HeldOut, target: Target, predicted_shares: np.ndarray, job: Job) -> Bundle:
    """Accuracy with its 95% interval and baselines, per-class figures, confusion and coverage.

    Each held-out row counts for its class's share of the unlabelled rows, not of the labels.
    """
    if len(held_out.rows) == 0:
        doubts.warn_of_no_estimate(job)
        return dict.fromkeys(
            ("estimated_accuracy", "estimated_accuracy_interval", "partial_estimate", "baselines")
        )
    given, guesses = target.values[held_out.rows], held_out.predictions.argmax(axis=1)
    counts = np.bincount(given, minlength=target.width)
    weights = (held_out.shares / np.maximum(counts, 1))[given]
    weights /= weights.sum()
    right, shares = guesses == given, np.bincount(given, weights, target.width)
    accuracy = min(float(weights @ right), 1.0)
    low, high = wilson_interval(accuracy, 1 / float(weights @ weights))

    def claimed(right: np.ndarray) -> float:
        hits = min(float(weights @ right), 1.0) * len(right) + held_out.tosses / 2
        return hits / (len(right) + held_out.tosses)

    # A class with one label is never held out. Its rows could be all right or all wrong.
    never = counts == 0
    left_out = float(max(predicted_shares[never].sum(), held_out.shares[never].sum()))
    unjudged = max(left_out, never.mean())  # a class that is missed gets too small a share
    telling = np.count_nonzero(counts) > 1  # on one class alone, a constant guess is perfect
    partial = {
        "classes_left_out": list(compress(target.facts()["classes"], never)),
        "share_left_out": left_out,
        "accuracy_of_others": claimed(right) if telling else None,
    }
    plain = held_out.baseline
    baselines = {
        "commonest_class": float(shares.max()),
        "logistic": None if plain is None else claimed(plain == given),
    }
    doubts.warn_of_left_out(target.counts[never], job)
    if telling:
        doubts.warn_if_wide([low, high], job)
        margin = _Z * _standard_error(np.bincount(given, right, target.width), counts, shares)
        doubts.warn_if_no_gain(accuracy, shares.max(), margin, bool(never.any()), job)

    def share(part: np.ndarray, whole: np.ndarray) -> list[float | None]:
        pairs = (given, part), (whole, weights)
        totals = [np.bincount(codes, w, target.width) for codes, w in pairs]
        return [float(p / w) if w else None for p, w in zip(*totals, strict=True)]

    cells = np.unique(np.stack([given, guesses], axis=1), axis=0, return_counts=True)
    return {
        "estimated_accuracy": claimed(right) if telling and left_out <= _NEGLIGIBLE else None,
        "estimated_accuracy_interval": [low * (1 - unjudged), high + (1 - high) * unjudged],
        "partial_estimate": partial if never.any() else None,
        "baselines": baselines if telling else None,
        "precision": share(weights * right, guesses),
        "recall": share(weights * right, given),
        "confusion": np.column_stack(cells).tolist(),
        "coverage": _coverage(held_out.predictions.max(axis=1), right, weights),
    }


def _standard_error(hits: np.ndarray, counts: np.ndarray, shares: np.ndarray) -> float:
    """Of the accuracy, at fixed shares: their own error moves a constant guess's accuracy too."""
    recalls = (hits + 0.5) / (counts + 1)  # a few labels that all came out right prove little
    return float(np.sqrt(shares**2 @ (recalls * (1 - recalls) / np.maximum(counts, 1))))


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
