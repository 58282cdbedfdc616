"""Move a selection from the labels' class shares to those of all rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.labels.splits import first_in_group_and_class
from mdrl_scale.select.selector import EnsembleSelector, Selection
from mdrl_scale.targets import LabelShift


def shifted(selection: Selection, selector: EnsembleSelector) -> Selection:
    """A collective: return the selection as it applies to the unlabelled rows.

    A named method gives its formula's labels, so only shares that the user stated shift it.
    """
    validation, labels = selector.validation, selector.validation.labels
    unlabelled = partial(validation.predict_unlabelled, selection.fold_ensembles)
    once = _once_a_group(validation.held_out)

    def estimate(labels: Labels, judges: np.ndarray, predict: Callable | None) -> LabelShift:
        held_out, predictions = validation.held_out.take(judges), selection.predictions[judges]
        shares = labels.target.shares
        return shares.shift(labels, held_out, predictions, predict, selector.by_features)

    answers = labels.rows_from(Source.ANSWER)
    reviewed = selector.blends and labels.target.shares.is_estimated and len(answers)
    if reviewed and len(predicted := unlabelled()):
        # The rows that a review asked for are not typical of their class, so they do not judge.
        # Nor do they need a shift: picked by their features alone, they teach the right odds.
        hard = labels.atypical
        typical, others = labels.hide(hard), labels.hide(answers).hide(labels.seeded).counts.sum()
        shift = estimate(typical, once & ~hard[validation.rows], lambda: predicted)
        trust = others / typical.counts.sum()
        shares = trust * shift.shares + (1 - trust) * predicted.mean(axis=0, dtype=np.float64)
        shift = replace(shift, ratio=shift.ratio ** (others / labels.counts.sum()), shares=shares)
    else:
        shift = estimate(labels, once, unlabelled if selector.blends else None)
    if len(stand_ins := labels.rows_from(Source.STAND_IN)):
        taught = labels.hide(stand_ins).counts > 0
        shares = shift.shares * taught
        shift = replace(shift, ratio=shift.ratio * taught, shares=shares / shares.sum())
    return selection.shifted(validation.job.ranks.agreed(shift))


def _once_a_group(held_out: Labels) -> np.ndarray:
    """Mark one held-out row of each class in each group, as the others tell little more."""
    if held_out.groups is None:
        return np.ones(len(held_out), bool)
    first = first_in_group_and_class(held_out.groups, held_out.strata)
    return np.isin(np.arange(len(held_out)), first)
