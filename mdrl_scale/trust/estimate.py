"""Say which rows an estimate speaks for, and carry it over to all rows and to new ones."""

import numpy as np

from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.store import Bundle
from mdrl_scale.targets import HeldOut, Scores

_RESAMPLED_ROWS, _RESAMPLED_VALUES = 20_000, 2_000_000


def over_all_rows(metrics: Bundle, labels: Labels, uncovered: float, confidence: float) -> Bundle:
    """Widen an estimate that speaks only for the rows which the labels, or an audit, cover.

    A share `uncovered` of the rows may be all wrong or all right. The estimate counts them by their
    mean `confidence` where that is an accuracy, and otherwise as no better than a constant answer.
    """
    measures = labels.target.measures
    name = f"estimated_{measures.name}"
    value, ends = metrics.get(name), metrics.get(f"{name}_interval")
    if not uncovered or ends is None:
        return {}

    def mixed(inside: float, outside: float) -> float:
        return (1 - uncovered) * inside + uncovered * outside

    guess = measures.where_uncovered(metrics, confidence)
    return {
        name: None if value is None else mixed(value, min(guess, value)),
        f"{name}_interval": [mixed(ends[0], min(measures.lowest, ends[0])), mixed(ends[1], 1)],
    }


def beyond_hard_rows(metrics: Bundle, labels: Labels, judges: HeldOut, confidence: float) -> Bundle:
    """Raise a cross-validated estimate that rests mostly on rows which were picked for being hard.

    That is so where names or votes led to the first review. Such rows show how often a given
    confidence is right, and `confidence` is the mean of all rows. Their own interval keeps its
    lower end, since the other rows are no harder.
    """
    measures, own = labels.target.measures, labels.take(judges.rows)
    name = f"estimated_{measures.name}"
    value, ends = metrics.get(name), metrics.get(f"{name}_interval")
    if ends is None or metrics["estimate_from"] == "audit":
        return {}
    if np.mean(own.sources == Source.ANSWER) <= 0.5:
        return {}
    if value is None or measures.name != "accuracy":  # no other measure follows from confidence
        return {f"{name}_interval": [ends[0], 1.0]}
    decided, sure = labels.target.decision.decide(Scores.dense(judges.predictions))
    weights = own.weights(judges.shares)
    centred = sure - weights @ sure
    slope = np.clip(
        weights @ (centred * own.right(decided)) / max(weights @ centred**2, 1e-9), 0, 1
    )
    gap = max(confidence - float(weights @ sure), 0)
    return {
        name: min(value + float(slope) * gap, 1.0),
        f"{name}_interval": [ends[0], min(ends[1] + gap, 1.0)],
    }


def for_new_rows(
    metrics: Bundle, labels: Labels, judges: HeldOut, hard: HeldOut, picked: int
) -> float | None:
    """Return the estimate for new rows like all of the run's, the reviewed ones included.

    A review takes the hard rows out of those that an audit is drawn from. `hard` has held-out
    predictions for some of the `picked` rows. Cross-validation never lost them, so its figure
    stands. The result is None if no row was picked.
    """
    value, audit = metrics.get(f"estimated_{labels.target.measures.name}"), judges.audit
    if value is None or not picked:
        return None
    if audit is None or metrics["estimate_from"] != "audit" or not len(hard.rows):
        return value
    share = picked / (picked + len(audit.rows) + np.count_nonzero(~labels.complete))
    size = min(_RESAMPLED_ROWS, _RESAMPLED_VALUES // labels.target.width)

    def measured(hard_rows: int) -> float:
        """Return the metric on `size` rows: `hard_rows` hard ones, and the audit's for the rest."""
        own = np.arange(hard_rows) % len(hard.rows)
        others = np.arange(size - hard_rows) % len(audit.rows)
        mixed = labels.take(np.append(hard.rows[own], audit.rows[others]))
        return mixed.score(np.vstack([hard.predictions[own], audit.predictions[others]]))

    return min(value + measured(round(share * size)) - measured(0), 1.0)
