"""A brief training in one fold, to tell whether the folds' networks are worth their time."""

from dataclasses import replace

import numpy as np

from mdrl_scale.config.candidate import Candidate, SpaceChoice
from mdrl_scale.embed.embedding import TrainingData
from mdrl_scale.embed.training_config import mdrl_steps
from mdrl_scale.graph import search
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.selector import EnsembleSelector

_STEPS = 200
_VOTERS = 5
_LEARNT = 0.9  # share of its own labels that a network gets right once it has stopped gaining


def without_hopeless_networks(pool: list[Candidate], selector: EnsembleSelector) -> list[Candidate]:
    """A collective: drop the candidates that need a network, if a brief one shows no promise."""
    validation, labels = selector.validation, selector.validation.labels
    learned = next((one.space for one in pool if one.space.round), None)
    if learned is None or not validation.count or "network_probe" not in labels.target.steps:
        return pool
    # With few labels, training in full takes little longer. On small data, little follows it.
    if mdrl_steps(int(labels.counts.sum())) <= (2 if selector.budget else 3) * _STEPS:
        return pool
    others = [one for one in pool if not one.space.round]
    validation.run(others)
    hopeless = _is_hopeless(validation, learned, selector.select(others).predictions)
    return others if validation.job.ranks.agreed(hopeless) else pool


def _is_hopeless(validation: CrossValidation, space: SpaceChoice, predictions: np.ndarray) -> bool:
    """Return whether the network does no better on held-out rows, and will not with more steps.

    That is so if it has learnt its labels by heart, or does no better even on those. `predictions`
    are for the held-out rows, from the candidates that need no network.
    """
    from mdrl_scale.embed.stack import fit_stack

    config, job, in_fold = validation.config, validation.job.alone(), validation.fold == 0
    held_out = validation.rows[in_fold]
    known = np.flatnonzero(validation.labels.hide(held_out).labelled)
    scaled, labels = validation.features.scaled(space), validation.labels.take(known)
    data = TrainingData(scaled[known], labels.strata)
    brief = replace(config.embed.for_training, steps=_STEPS)
    (network,) = fit_stack([data], len(known), brief, config.trainer, job)
    if network.collapsed:
        return False
    points = network.transform(scaled[known])
    others = search(points, points, _VOTERS + 1, job)[1][:, 1:]
    nearest = search(network.transform(scaled[held_out]), points, _VOTERS, job)[1]
    vote, judges = labels.target.link.vote, validation.labels.take(held_out)
    own = labels.score(vote(labels.values, others))
    bar = judges.score(predictions[in_fold])
    bar += np.sqrt(bar * (1 - bar) / len(held_out))  # a standard error
    return bool(not bar < own < _LEARNT and judges.score(vote(labels.values, nearest)) <= bar)
