"""Say whether the estimate beats a constant guess, and warn where it is weak."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.multiclass.formulas import Z_95

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

_WIDE = 0.25


def against_constant(
    accuracy: float, labels: Labels, right: np.ndarray, shares: np.ndarray
) -> Bundle:
    """Return the `verdict` of `metrics.json`, with the classes weighted as the decision does.

    `accuracy` is the figure that is reported for the `labels`, and `right` marks those predicted.
    """
    costs = labels.target.decision.costs
    stakes = shares if costs is None else shares * costs / (shares @ costs)
    hits, counts = np.bincount(labels.values, right, labels.target.width), labels.counts
    score = accuracy if costs is None else float(stakes @ (hits / counts.clip(1)))
    lead, by_chance = score - stakes.max(), Z_95 * _standard_error(hits, counts, stakes)
    return {
        "lead": "none" if lead <= 1e-9 else "unclear" if lead <= by_chance else "clear",
        "score": score,
        "constant": float(stakes.max()),
        "weighted": costs is not None,
    }


def warn_of_small_lead(verdict: Bundle, judges: str, job: Job) -> None:
    """Warn unless the lead is clear. `judges` names the labels that the verdict rests on."""
    figures = f"{verdict['score']:.1%} against {verdict['constant']:.1%} on {judges}"
    figures += ", with each class weighted as `objective` and `costs` ask" * verdict["weighted"]
    if verdict["lead"] == "none":
        job.warn(
            f"The result looks no better than always guessing the commonest class: {figures}.",
            "Check that the features can tell the classes apart, and that the labels line up. "
            "If they do, label more rows.",
        )
    elif verdict["lead"] == "unclear":
        job.warn(
            f"The result may be no better than always guessing the commonest class: {figures}, "
            "and there are too few labels to tell that lead from chance.",
            "Label more rows, drawn at random.",
        )


def warn_of_unjudged(counts: np.ndarray, job: Job) -> None:
    """Warn of the classes that no fold held out, which have `counts` labels."""
    if not len(counts):
        return
    single = counts.min() == counts.max() == 1  # or some have none, or all in folds not run
    job.warn(
        f"The classes with {'one label' if single else 'the fewest labels'} ({len(counts):,} of "
        "them) were never held out, so nothing shows whether their rows are found.",
        "Give each a second label, or mend its name if that is a slip."
        if single
        else "Give those classes more labels. With data.group, take them from other groups.",
    )


def warn_of_no_estimate(job: Job) -> None:
    job.warn(
        "No class has labels on two rows that differ, so none can be held out: accuracy is not "
        "estimated, and confidence is not calibrated. The rows of one group count as one.",
        "Label the `label_next` rows of review.csv.",
    )


def warn_if_wide(interval: list[float], job: Job) -> None:
    if interval[1] - interval[0] > _WIDE:
        job.warn(
            "There are too few labels to estimate the accuracy closely.",
            "Label more rows, drawn at random.",
        )


def _standard_error(hits: np.ndarray, counts: np.ndarray, shares: np.ndarray) -> float:
    """Return the accuracy's standard error. The shares are fixed, as they are for the guess."""
    recalls = (hits + 0.5) / (counts + 1)  # a few labels that all came out right prove little
    return float(np.sqrt(shares**2 @ (recalls * (1 - recalls) / np.maximum(counts, 1))))
