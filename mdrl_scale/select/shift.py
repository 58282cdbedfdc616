"""Move a selection from the labels' class shares to those of all rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.labels.splits import first_in_group_and_class
from mdrl_scale.select.selector import EnsembleSelector, Selection
from mdrl_scale.targets import LabelShift


def shifted(selection: Selection, selector: EnsembleSelector) -> Selection:
    """A collective. A named method gives its formula's labels, so only a stated shift applies."""
    validation = selector.validation
    unlabelled = partial(validation.predict_unlabelled, selection.fold_ensembles)
    labels = validation.labels
    estimates = selector.blends and labels.target.shares.is_estimated
    if estimates and len(labels.rows_from(Source.ANSWER)) and len(predicted := unlabelled()):
        shift = _after_review(selection, selector, predicted)
    else:
        once = _once_a_group(validation.held_out)
        shift = labels.target.shares.shift(
            labels,
            validation.held_out.take(once),
            selection.predictions[once],
            unlabelled if selector.blends else None,
            selector.by_features,
        )
    return selection.shifted(validation.job.ranks.agreed(shift))


def _once_a_group(held_out: Labels) -> np.ndarray:
    """Mark one held-out row of each class in each group, as the others tell little more."""
    if held_out.groups is None:
        return np.ones(len(held_out), bool)
    first = first_in_group_and_class(held_out.groups, held_out.strata)
    return np.isin(np.arange(len(held_out)), first)


def _after_review(
    selection: Selection, selector: EnsembleSelector, unlabelled: np.ndarray
) -> LabelShift:
    """Estimate the shift without the suggested rows, which are not typical of their class.

    Nor do they need a shift: picked by their features alone, they teach the right odds.
    """
    validation, labels = selector.validation, selector.validation.labels
    hard = labels.atypical
    kept, typical = labels.hide(hard), ~hard[validation.rows] & _once_a_group(validation.held_out)
    judges, predictions = validation.held_out.take(typical), selection.predictions[typical]
    shift = labels.target.shares.shift(
        kept, judges, predictions, lambda: unlabelled, selector.by_features
    )
    others = labels.hide(labels.rows_from(Source.ANSWER)).counts.sum()
    trust = others / kept.counts.sum()
    return replace(
        shift,
        ratio=shift.ratio ** (others / labels.counts.sum()),
        shares=trust * shift.shares + (1 - trust) * unlabelled.mean(axis=0, dtype=np.float64),
    )
