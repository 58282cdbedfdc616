"""Test whether the answers to an audit contradict cross-validation."""

import numpy as np

from mdrl_scale.labels.labels import Labels
from mdrl_scale.targets import HeldOut

_SIGNIFICANCE = 0.025  # on each side, for each of two metrics
_DRAWS = 2000
_FEWEST, _MOST_COMPARED = 5, 2000
WORSE, AGREES, BETTER = -1, 0, 1


def verdict(labels: Labels, held_out: HeldOut, audit: HeldOut, seed: int) -> int:
    """Return whether the audit's rows did worse or better than held-out labels would by chance.

    The mistakes are compared, and so are the losses, which also show misplaced confidence.
    """
    if len(audit.rows) < _FEWEST or not len(held_out.rows):
        return AGREES
    expected, seen = _errors(labels, held_out), _errors(labels, audit).mean(axis=0)
    weights = labels.take(held_out.rows).weights(held_out.shares)
    # Both sides are samples, and their errors add up as those of one sample of this size.
    size = min(round(1 / (1 / len(audit.rows) + weights @ weights)) + 1, _MOST_COMPARED)
    drawn = np.random.default_rng(seed).choice(len(weights), (_DRAWS, size), p=weights)
    means = expected[drawn].mean(axis=1)
    if ((means >= seen).mean(axis=0) < _SIGNIFICANCE).any():
        return WORSE
    return BETTER if (means[:, 0] <= seen[0]).mean() < _SIGNIFICANCE else AGREES


def _errors(labels: Labels, judged: HeldOut) -> np.ndarray:
    """Return two columns: whether each prediction is wrong, and its loss."""
    judges = labels.take(judged.rows)
    wrong = ~judges.predicted_right(judged.predictions)
    return np.column_stack([wrong, judges.losses(judged.predictions)])
