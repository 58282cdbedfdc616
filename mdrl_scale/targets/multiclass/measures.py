"""How right the labels are: estimated from held-out labels, and scored if the truth is given."""

from __future__ import annotations

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from mdrl_scale.data.rows import draw_among
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.held_out import Audit, HeldOut
from mdrl_scale.targets.multiclass import formulas, verdict
from mdrl_scale.targets.parts import Measures
from mdrl_scale.targets.scores import Scores

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

_AUC_VALUES = 5_000_000


class Accuracy(Measures):
    name = "accuracy"

    def headline(self, labels: Labels, predictions: np.ndarray) -> float:
        return float(labels.predicted_right(predictions).mean())

    def of_candidate(self, labels: Labels, predictions: np.ndarray, losses: np.ndarray) -> Bundle:
        right = predictions.argmax(axis=1) == labels.values
        return {"accuracy": float(right.mean()), "log_loss": float(losses.mean())}

    def of_run(
        self,
        labels: Labels,
        predictions: Scores,
        sources: dict[str, np.ndarray],
        held_out: HeldOut,
        truth: np.ndarray | None,
        job: Job,
    ) -> Bundle:
        width, codes = labels.target.width, labels.target.decision.decide(predictions)[0]

        def by_class(codes: np.ndarray) -> np.ndarray:
            return job.ranks.sum(np.bincount(codes, minlength=width))

        totals = by_class(codes)
        estimated = estimate(held_out, labels, totals / totals.sum(), job)
        columns = {
            "class": labels.target.encoding.stratum_names,
            "labelled": labels.counts.tolist(),
            **{name: by_class(codes[rows]).tolist() for name, rows in sources.items()},
            "precision": estimated.pop("precision", [None] * width),
            "recall": estimated.pop("recall", [None] * width),
        }
        per_class = [{name: columns[name][code] for name in columns} for code in range(width)]
        scored = {} if truth is None else _against(truth, labels, codes, predictions, job)
        return {"accuracy": None, **scored, **estimated, "per_class": per_class}

    def where_uncovered(self, metrics: Bundle, confidence: float) -> float:
        return confidence

    def quotas(self, full: Labels, counts: list[int]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        most = int(full.counts.max())
        quotas = {n: np.clip(full.counts // 2, 1, n) for n in counts if n <= most / 2}
        if not quotas:
            raise InputError(
                f"No class has more than {most} labels, and half are kept to score with. Lower "
                "evaluate.labels_per_class, or give a fully labelled set."
            )
        return full.values, quotas

    def of_draw(self, shown: Labels, full: Labels, predictions: Scores, job: Job) -> float:
        local = job.ranks.local_rows(len(full))
        hidden = np.flatnonzero(full.labelled[local] & ~shown.labelled[local])
        answers = full.values[local][hidden]
        codes = shown.target.decision.decide(predictions)[0][hidden]
        # Each class counts by its share of the full set, however many of its labels were shown.
        weights = (full.counts / np.maximum(full.counts - shown.counts, 1))[answers]
        right, total = job.ranks.sum([weights @ (codes == answers), weights.sum()])
        return float(right / total)


def _against(
    truth: np.ndarray,
    labels: Labels,
    codes: np.ndarray,
    predictions: Scores,
    job: Job,
) -> Bundle:
    """Score the unlabelled rows whose true class is known. Classes with no label count as one."""
    ranks, scored = job.ranks, ~labels.labelled & (truth >= 0)
    if not scored.any():
        return {}
    local, costs = ranks.local_rows(len(truth)), labels.target.decision.costs
    own = truth[local][scored[local]], codes[scored[local]]
    totals = ranks.sum(formulas.totals(*own, np.ones(len(own[0])), labels.target.width + 1))
    rows = draw_among(np.flatnonzero(scored), _AUC_VALUES // max(labels.target.width, 50), job.seed)
    sample = predictions.gather(rows, len(truth), ranks)[:]
    return {
        "accuracy": float(totals[0].sum() / totals[1].sum()),
        **formulas.of_decisions(totals, None if costs is None else np.append(costs, costs.mean())),
        "auc": formulas.macro_auc(truth[rows], sample, np.ones(len(rows))),
    }


def estimate(
    held_out: HeldOut,
    labels: Labels,
    predicted_shares: np.ndarray,
    job: Job,
) -> Bundle:
    """Return the accuracy with its 95% interval and baselines, other measures and the confusion.

    The accuracy is an audit's, if that decides.
    """
    audit = None if held_out.best_judges() is held_out else held_out.audit
    cross_validated = len(held_out.rows)
    found = dict.fromkeys(
        ("estimated_accuracy", "estimated_accuracy_interval", "partial_estimate", "baselines")
    )
    if audit is None and not cross_validated:
        if labels.labelled.any():
            verdict.warn_of_no_estimate(job)
        return found
    if cross_validated:
        found |= _cross_validated(held_out, labels, predicted_shares, job, audit is None)
    found |= _by_class(held_out, labels)
    if audit is not None:
        found |= _audited(audit, labels, job)
    return found | {"estimate_from": "cross-validation" if audit is None else "audit"}


def _cross_validated(
    held_out: HeldOut,
    labels: Labels,
    predicted_shares: np.ndarray,
    job: Job,
    warns: bool,
) -> Bundle:
    """Estimate from held-out rows, each weighted by its class's share of the unlabelled rows."""
    judges = labels.take(held_out.rows)
    given, counts, weights = judges.values, judges.counts, judges.weights(held_out.shares)
    right = judges.predicted_right(held_out.predictions)
    shares = np.bincount(given, weights, labels.target.width)
    count = 1 / float(weights @ weights) / held_out.design_effect(right * 1.0, weights)
    low, high = formulas.wilson_interval(min(float(weights @ right), 1.0), count)

    def claimed(right: np.ndarray) -> float:
        hits = min(float(weights @ right), 1.0) * len(right) + held_out.pseudo_counts / 2
        return hits / (len(right) + held_out.pseudo_counts)

    # A class with one label is never held out. Its rows could be all right or all wrong.
    never = counts == 0
    left_out = float(max(predicted_shares[never].sum(), held_out.shares[never].sum()))
    telling = np.count_nonzero(counts) > 1  # on one class alone, a constant guess is perfect
    unjudged = max(left_out, _most_hidden(labels.counts, never) if telling else never.mean())
    partial = {
        "classes_left_out": list(compress(labels.target.encoding.stratum_names, never)),
        "share_left_out": left_out,
        "accuracy_of_others": claimed(right) if telling else None,
    }
    plain = held_out.baseline
    baselines = {
        "commonest_class": float(shares.max()),
        "logistic": None if plain is None else claimed(plain == given),
    }
    lead = verdict.against_constant(claimed(right), judges, right, shares)
    if warns:
        verdict.warn_of_unjudged(labels.counts[never], job)
    if warns and telling:
        verdict.warn_if_wide([low, high], job)
    if warns and telling and left_out <= 0.5:  # else the guess is of a few classes, and says little
        named = "the held-out labels" + " of the other classes" * bool(never.any())
        verdict.warn_of_small_lead(lead, named, job)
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
    """Return an upper bound on the share of rows in the classes that were `never` held out.

    The model's own figure will not do alone, since a class that it misses gets too small a share.
    """
    return formulas.wilson_interval(counts[never].sum() / counts.sum(), counts.sum())[1] * bool(
        never.any()
    )


def _audited(audit: Audit, labels: Labels, job: Job) -> Bundle:
    """Estimate from an audit. If it fell on surer rows than most, a regression corrects that."""
    guesses, confidence = labels.target.decision.decide(Scores.dense(audit.predictions))
    right, answers = guesses == labels.values[audit.rows], len(audit.rows) + audit.taught
    centred = confidence - confidence.mean(dtype=np.float64)
    slope = np.clip(centred @ right / max(centred @ centred, 1e-9), 0, 1)
    hits = right.sum() + len(right) * slope * (audit.mean_confidence - confidence.mean())
    accuracy = float(np.clip(hits / answers, 0, 1))
    verdict.warn_if_wide(formulas.wilson_interval(accuracy, answers), job)
    answered = labels.take(audit.rows)
    lead = verdict.against_constant(accuracy, answered, right, answered.counts / len(answered))
    verdict.warn_of_small_lead(lead, "the audit's answers", job)
    drawn = answers + audit.skipped  # those could be all wrong or all right
    low, high = (
        formulas.wilson_interval((accuracy * answers + n) / drawn, drawn)
        for n in (0, audit.skipped)
    )
    return {
        "estimated_accuracy": accuracy,
        "estimated_accuracy_interval": [low[0], high[1]],
        "partial_estimate": None,
        "verdict": lead,
    }


def _by_class(held_out: HeldOut, labels: Labels) -> Bundle:
    """Return each class's figures. Within a class, audit answers join the held-out labels."""
    parts: list[HeldOut | Audit] = [one for one in (held_out, held_out.audit) if one is not None]
    if held_out.audit is not None and held_out.audit.alone:
        parts = [held_out.audit]
    judges = labels.take(np.concatenate([one.rows for one in parts]))
    predictions = np.vstack([one.predictions for one in parts])
    given, weights = judges.values, judges.weights(held_out.shares)
    guesses = labels.target.decision.decide(Scores.dense(predictions))[0]
    found, actual, guessed = totals = formulas.totals(given, guesses, weights, labels.target.width)
    cells = np.unique(np.stack([given, guesses], axis=1), axis=0, return_counts=True)
    figures: Bundle = {
        "precision": [float(p / w) if w else None for p, w in zip(found, guessed, strict=True)],
        "recall": [float(p / w) if w else None for p, w in zip(found, actual, strict=True)],
        "confusion": np.column_stack(cells).tolist(),
    }
    if np.count_nonzero(actual) < 2:
        return figures
    others = formulas.of_decisions(totals, labels.target.decision.costs)
    others["auc"] = formulas.macro_auc(given, predictions, weights)
    figures |= {f"estimated_{name}": value for name, value in others.items()}
    if labels.target.width == 2:
        rare = 1 - int(held_out.shares.argmax())
        points = formulas.by_threshold(given == rare, predictions[:, rare], weights)
        for point in points:
            ends = formulas.wilson_interval(min(point["precision"], 1), point["held_out"])
            point["precision_low"], point["precision_high"] = ends
        figures["by_threshold"] = {
            "class": labels.target.encoding.stratum_names[rare],
            "points": points,
        }
    return figures
