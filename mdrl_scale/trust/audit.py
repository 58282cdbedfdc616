"""Whether the answers to an audit contradict cross-validation."""

import numpy as np

from mdrl_scale.targets import HeldOut, Scores, Target

_BY_CHANCE, _DRAWS = 0.025, 2000  # on each side, for each of two measures
_FEWEST, _MOST_COMPARED = 5, 2000
WORSE, AGREES, BETTER = -1, 0, 1


def verdict(target: Target, held_out: HeldOut, audit: HeldOut, seed: int) -> int:
    """Return whether the audit's rows did worse or better than held-out labels would by chance.

    The mistakes are compared, and so are the losses, which also show misplaced confidence.
    """
    if len(audit.rows) < _FEWEST or not len(held_out.rows):
        return AGREES
    expected, seen = _errors(target, held_out), _errors(target, audit).mean(axis=0)
    weights = target.take(held_out.rows).weights(held_out.shares)
    # Both sides are samples, and their errors add up as those of one sample of this size.
    size = min(round(1 / (1 / len(audit.rows) + weights @ weights)) + 1, _MOST_COMPARED)
    drawn = np.random.default_rng(seed).choice(len(weights), (_DRAWS, size), p=weights)
    means = expected[drawn].mean(axis=1)
    if ((means >= seen).mean(axis=0) < _BY_CHANCE).any():
        return WORSE
    return BETTER if (means[:, 0] <= seen[0]).mean() < _BY_CHANCE else AGREES


def _errors(target: Target, judged: HeldOut) -> np.ndarray:
    """Return two columns: whether each prediction is wrong, and its loss."""
    labels = target.take(judged.rows)
    values = target.decide(Scores(judged.predictions, target.width))[0]
    return np.column_stack([~labels.right(values), labels.losses(judged.predictions)])
