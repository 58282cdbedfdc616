"""How right the labels are: estimated from held-out labels, and scored if the truth is given."""

from itertools import compress

import numpy as np

from mdrl_scale.data.rows import draw_among
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.base import Target
from mdrl_scale.targets.held_out import Audit, HeldOut
from mdrl_scale.targets.multiclass import doubts, measures, verdict
from mdrl_scale.targets.scores import Scores

_Z = 1.96
_AUC_VALUES = 5_000_000


def measure(
    target: Target,
    costs: np.ndarray | None,
    predictions: Scores,
    sources: dict[str, np.ndarray],
    held_out: HeldOut,
    truth: np.ndarray | None,
    job: Job,
) -> Bundle:
    """A collective. `predictions` are of this rank's local rows."""

    def by_class(codes: np.ndarray) -> np.ndarray:
        return job.ranks.sum(np.bincount(codes, minlength=target.width))

    totals = by_class(codes := target.decide(predictions)[0])
    estimated = estimate(held_out, target, totals / totals.sum(), job, costs)
    columns = {
        "class": target.facts()["classes"],
        "labelled": target.counts.tolist(),
        **{name: by_class(codes[rows]).tolist() for name, rows in sources.items()},
        "precision": estimated.pop("precision", [None] * target.width),
        "recall": estimated.pop("recall", [None] * target.width),
    }
    per_class = [{name: columns[name][code] for name in columns} for code in range(target.width)]
    scored = {} if truth is None else _against(truth, target, costs, codes, predictions, job)
    return {"accuracy": None, **scored, **estimated, "per_class": per_class}


def _against(
    truth: np.ndarray,
    target: Target,
    costs: np.ndarray | None,
    codes: np.ndarray,
    predictions: Scores,
    job: Job,
) -> Bundle:
    """On the unlabelled rows whose true label is known. Classes with no label count as one."""
    ranks, scored = job.ranks, ~target.labelled & (truth >= 0)
    if not scored.any():
        return {}
    local = ranks.local_rows(len(truth))
    own = truth[local][scored[local]], codes[scored[local]]
    totals = ranks.sum(measures.totals(*own, np.ones(len(own[0])), target.width + 1))
    rows = draw_among(np.flatnonzero(scored), _AUC_VALUES // max(target.width, 50), job.seed)
    sample = predictions.moved(lambda array: ranks.take(array, rows, len(truth)))[:]
    return {
        "accuracy": float(totals[0].sum() / totals[1].sum()),
        **measures.of_decisions(totals, None if costs is None else np.append(costs, costs.mean())),
        "auc": measures.macro_auc(truth[rows], sample, np.ones(len(rows))),
    }


def estimate(
    held_out: HeldOut,
    target: Target,
    predicted_shares: np.ndarray,
    job: Job,
    costs: np.ndarray | None = None,
) -> Bundle:
    """Accuracy with its 95% interval and baselines, other measures and the confusion.

    The accuracy is an audit's, if that decides.
    """
    audit = None if held_out.best_judges() is held_out else held_out.audit
    cross_validated = len(held_out.rows)
    found = dict.fromkeys(
        ("estimated_accuracy", "estimated_accuracy_interval", "partial_estimate", "baselines")
    )
    if audit is None and not cross_validated:
        doubts.warn_of_no_estimate(job)
        return found
    if cross_validated:
        found |= _cross_validated(held_out, target, predicted_shares, costs, job, audit is None)
    found |= _by_class(held_out, target, costs)
    if audit is not None:
        found |= _audited(audit, target, costs, job)
    return found | {"estimate_from": "cross-validation" if audit is None else "audit"}


def _cross_validated(
    held_out: HeldOut,
    target: Target,
    predicted_shares: np.ndarray,
    costs: np.ndarray | None,
    job: Job,
    warns: bool,
) -> Bundle:
    """Each held-out row counts for its class's share of the unlabelled rows, not of the labels."""
    labels = target.take(held_out.rows)
    given, counts, weights = labels.values, labels.counts, labels.weights(held_out.shares)
    right = target.decide(Scores(held_out.predictions, target.width))[0] == given
    shares = np.bincount(given, weights, target.width)
    count = 1 / float(weights @ weights) / held_out.design_effect(right * 1.0, weights)
    low, high = wilson_interval(min(float(weights @ right), 1.0), count)

    def claimed(right: np.ndarray) -> float:
        hits = min(float(weights @ right), 1.0) * len(right) + held_out.tosses / 2
        return hits / (len(right) + held_out.tosses)

    # A class with one label is never held out. Its rows could be all right or all wrong.
    never = counts == 0
    left_out = float(max(predicted_shares[never].sum(), held_out.shares[never].sum()))
    telling = np.count_nonzero(counts) > 1  # on one class alone, a constant guess is perfect
    unjudged = max(left_out, _most_hidden(target.counts, never) if telling else never.mean())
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
    lead = verdict.against_constant(claimed(right), labels, right, shares, costs)
    if warns:
        verdict.warn_of_unjudged(target.counts[never], job)
    if warns and telling:
        doubts.warn_if_wide([low, high], job)
        judges = "the held-out labels" + " of the other classes" * bool(never.any())
        verdict.warn_of_small_lead(lead, judges, job)
    # Rows of a class with no label are all wrong, and no held-out label is among them.
    known, least_known = 1 - np.array(held_out.unknown)
    return {
        "estimated_accuracy": float(known * claimed(right)) if telling else None,
        "estimated_accuracy_interval": [
            float(low * (1 - unjudged) * least_known),
            high + (1 - high) * unjudged,
        ],
        "held_out_accuracy": partial["accuracy_of_others"],
        "partial_estimate": partial if never.any() else None,
        "baselines": baselines if telling else None,
        "verdict": lead if telling else None,
    }


def _most_hidden(counts: np.ndarray, never: np.ndarray) -> float:
    """Return the highest share of the rows that the labels of the classes `never` suggest.

    The model's own figure will not do alone, since a class that it misses gets too small a share.
    """
    return wilson_interval(counts[never].sum() / counts.sum(), counts.sum())[1] * bool(never.any())


def _audited(audit: Audit, target: Target, costs: np.ndarray | None, job: Job) -> Bundle:
    """An audit that happened on surer rows than most is corrected for that, by regression."""
    guesses, confidence = target.decide(Scores(audit.predictions, target.width))
    right, answers = guesses == target.values[audit.rows], len(audit.rows) + audit.taught
    centred = confidence - confidence.mean(dtype=np.float64)
    slope = np.clip(centred @ right / max(centred @ centred, 1e-9), 0, 1)
    hits = right.sum() + len(right) * slope * (audit.mean_confidence - confidence.mean())
    accuracy = float(np.clip(hits / answers, 0, 1))
    doubts.warn_if_wide(wilson_interval(accuracy, answers), job)
    labels = target.take(audit.rows)
    lead = verdict.against_constant(accuracy, labels, right, labels.counts / len(labels), costs)
    verdict.warn_of_small_lead(lead, "the audit's answers", job)
    drawn = answers + audit.skipped  # those could be all wrong or all right
    low, high = (
        wilson_interval((accuracy * answers + n) / drawn, drawn) for n in (0, audit.skipped)
    )
    return {
        "estimated_accuracy": accuracy,
        "estimated_accuracy_interval": [low[0], high[1]],
        "partial_estimate": None,
        "verdict": lead,
    }


def _by_class(held_out: HeldOut, target: Target, costs: np.ndarray | None) -> Bundle:
    """Within a class any random label serves, so audit answers join the cross-validated ones."""
    parts: list[HeldOut | Audit] = [one for one in (held_out, held_out.audit) if one is not None]
    if held_out.audit is not None and held_out.audit.alone:
        parts = [held_out.audit]
    labels = target.take(np.concatenate([one.rows for one in parts]))
    predictions = np.vstack([one.predictions for one in parts])
    given, weights = labels.values, labels.weights(held_out.shares)
    guesses = target.decide(Scores(predictions, target.width))[0]
    found, actual, guessed = totals = measures.totals(given, guesses, weights, target.width)
    cells = np.unique(np.stack([given, guesses], axis=1), axis=0, return_counts=True)
    figures: Bundle = {
        "precision": [float(p / w) if w else None for p, w in zip(found, guessed, strict=True)],
        "recall": [float(p / w) if w else None for p, w in zip(found, actual, strict=True)],
        "confusion": np.column_stack(cells).tolist(),
    }
    if np.count_nonzero(actual) < 2:
        return figures
    others = measures.of_decisions(totals, costs)
    others["auc"] = measures.macro_auc(given, predictions, weights)
    figures |= {f"estimated_{name}": value for name, value in others.items()}
    if target.width == 2:
        rare = 1 - int(held_out.shares.argmax())
        points = measures.by_threshold(given == rare, predictions[:, rare], weights)
        for point in points:
            ends = wilson_interval(min(point["precision"], 1), point["held_out"])
            point["precision_low"], point["precision_high"] = ends
        figures["by_threshold"] = {"class": target.facts()["classes"][rare], "points": points}
    return figures


def wilson_interval(share: float, count: float) -> list[float]:
    """With the continuity correction: held-out results vary a little more than coin tosses."""

    def end(side: int) -> float:
        moved = float(np.clip(share + side / (2 * count), 0, 1))
        if moved == (side > 0):  # the formula gives 0 or 1 here too, but for rounding
            return moved
        spread = _Z * np.sqrt(moved * (1 - moved) / count + _Z**2 / (4 * count**2))
        return float(
            np.clip((moved + _Z**2 / (2 * count) + side * spread) / (1 + _Z**2 / count), 0, 1)
        )

    return [min(end(-1), share), max(end(1), share)]
