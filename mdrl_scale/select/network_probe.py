"""A brief training in one fold, to tell whether the folds' networks are worth their time."""

from dataclasses import replace

import numpy as np

from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.embed.methods import TrainingData
from mdrl_scale.embed.training_config import mdrl_steps
from mdrl_scale.graph import search
from mdrl_scale.select.cross_validation import CrossValidation

_STEPS = 200
_VOTERS = 5
_LEARNT = 0.9  # share of its own labels that a network gets right once it has stopped gaining


def worth_probing(validation: CrossValidation) -> bool:
    """Only where training in full takes much longer than the probe."""
    labels = int(validation.labels.counts.sum())
    return (
        bool(validation.count)
        and "network_probe" in validation.labels.target.steps
        and mdrl_steps(labels) > 2 * _STEPS
    )


def network_is_hopeless(
    validation: CrossValidation, space: SpaceChoice, predictions: np.ndarray
) -> bool:
    """Whether the network learns its labels by heart, yet does no better on held-out rows.

    `predictions` are for those rows, from the candidates that need no network.
    """
    from mdrl_scale.embed.stack import fit_stack

    config, job, in_fold = validation.config, validation.job.alone(), validation.fold == 0
    known = np.flatnonzero(validation.labels.hide(validation.rows[in_fold]).labelled)
    scaled, labels = validation.features.scaled(space), validation.labels.take(known)
    data = TrainingData(scaled[known], labels.strata, None, None)
    brief = replace(config.embed.for_training, steps=_STEPS)
    (network,) = fit_stack([data], len(known), brief, config.trainer, job)
    if network.collapsed:
        return False
    points = network.transform(scaled[known])
    others = search(points, points, _VOTERS + 1, job)[1][:, 1:]
    nearest = search(network.transform(scaled[validation.rows[in_fold]]), points, _VOTERS, job)[1]

    def right(guesses: np.ndarray, rows: np.ndarray) -> float:
        return validation.labels.take(rows).score(guesses)

    held_out = validation.rows[in_fold]
    learnt = right(labels.target.link.vote(labels.values, others), known) >= _LEARNT
    bar = right(predictions[in_fold], held_out)
    chance = np.sqrt(bar * (1 - bar) / len(held_out))
    return bool(
        learnt and right(labels.target.link.vote(labels.values, nearest), held_out) <= bar + chance
    )
