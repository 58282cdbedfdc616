"""Say which rows an estimate speaks for, and carry it over to all rows and to new ones."""

import numpy as np

from mdrl_scale.labels.labels import Labels
from mdrl_scale.store import Bundle
from mdrl_scale.targets import HeldOut

_RESAMPLED_ROWS, _RESAMPLED_VALUES = 20_000, 2_000_000


def over_all_rows(metrics: Bundle, labels: Labels, uncovered: float, confidence: float) -> Bundle:
    """Widen a cross-validated estimate, which speaks only for the rows that the labels cover.

    A share `uncovered` of the rows may be all wrong or all right. The estimate counts them by their
    mean `confidence` where that is an accuracy, and otherwise as no better than a constant answer.
    """
    measures = labels.target.measures
    name = f"estimated_{measures.name}"
    value, ends = metrics.get(name), metrics.get(f"{name}_interval")
    if not uncovered or ends is None or metrics["estimate_from"] == "audit":
        return {}

    def mixed(inside: float, outside: float) -> float:
        return (1 - uncovered) * inside + uncovered * outside

    guess = measures.where_uncovered(metrics, confidence)
    return {
        name: None if value is None else mixed(value, min(guess, value)),
        f"{name}_interval": [mixed(ends[0], min(measures.lowest, ends[0])), mixed(ends[1], 1)],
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
