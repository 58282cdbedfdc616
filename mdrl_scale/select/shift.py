"""Move a selection from the labels' class shares to those of all rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdrl_scale.labels.splits import first_in_group_and_class
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.sample import atypical_rows
from mdrl_scale.select.selector import EnsembleSelector, Selection
from mdrl_scale.targets import LabelShift, Multiclass


def shifted(selection: Selection, selector: EnsembleSelector) -> Selection:
    """A collective. A named method gives its formula's labels, so only a stated shift applies."""
    validation = selector.validation
    unlabelled = partial(validation.predict_unlabelled, selection.fold_ensembles)
    target = validation.target
    estimates = selector.blends and isinstance(target, Multiclass) and target.shares is None
    if estimates and len(selector.suggested) and len(predicted := unlabelled()):
        shift = _after_review(selection, selector, predicted)
    else:
        once = _once_a_group(validation)
        shift = target.label_shift(
            validation.labels.take(once),
            selection.predictions[once],
            unlabelled if selector.blends else None,
            selector.by_features,
        )
    return selection.shifted(validation.job.ranks.agreed(shift))


def _once_a_group(validation: CrossValidation) -> np.ndarray:
    """Mark one held-out row of each class in each group, as the others tell little more."""
    if validation.groups is None:
        return np.ones(len(validation.rows), bool)
    first = first_in_group_and_class(validation.groups, validation.labels.groups)
    return np.isin(np.arange(len(validation.rows)), first)


def _after_review(
    selection: Selection, selector: EnsembleSelector, unlabelled: np.ndarray
) -> LabelShift:
    """Suggested rows are not typical of their class, so they would mislead the estimate.

    Nor do they need a shift: picked by their features alone, they teach the right odds.
    """
    validation, target = selector.validation, selector.validation.target
    hard = atypical_rows(target, selector.suggested)
    kept, typical = target.hide(hard), ~hard[validation.rows] & _once_a_group(validation)
    labels, predictions = validation.labels.take(typical), selection.predictions[typical]
    shift = kept.label_shift(labels, predictions, lambda: unlabelled, selector.by_features)
    others = target.hide(selector.suggested).counts.sum()
    trust = others / kept.counts.sum()
    return replace(
        shift,
        ratio=shift.ratio ** (others / target.counts.sum()),
        shares=trust * shift.shares + (1 - trust) * unlabelled.mean(axis=0, dtype=np.float64),
    )
