"""Decide which hints teach. A source that is useless or adversarial is ignored altogether."""

from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from mdrl_scale.hints.hints import Hints
from mdrl_scale.hints.label_model import Beliefs
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.votes import Votes

_LEAST_KAPPA, _BY_CHANCE = 0.3, 1e-3
_GUESSED_ROWS = 100  # true labels, that any number of guessed ones are worth to an estimate


def names_agree(similarities: np.ndarray, y: np.ndarray) -> bool:
    """Return whether nearest names and labels agree well by Cohen's kappa, and beyond chance."""
    if not len(y):
        return False
    guesses = similarities.argmax(axis=1)
    chance = _chance(guesses, y, similarities.shape[1])
    hits = int((guesses == y).sum())
    well = hits / len(y) - chance >= _LEAST_KAPPA * (1 - chance)
    return bool(well and bdtrc(hits - 1, len(y), chance) < _BY_CHANCE)


def screened(hints: Hints, labels: Labels, listed: bool) -> tuple[Hints, Beliefs]:
    """Return the hints without the useless ones, and the beliefs that they lead to.

    Names describe what a text is about, and rules may ask something else. So where there are both,
    the label model is fitted with and without the names, which the user may have `listed`.
    """
    named, beliefs = _without_useless(hints, labels)
    if hints.similarities is None or hints.votes is None:
        return named, beliefs
    plain, others = _without_useless(replace(hints, similarities=None), labels)
    if plain.votes is None or others.useless[counted(plain)].all():
        return named, beliefs
    guesses, other_guesses = beliefs.logits.argmax(axis=1), others.logits.argmax(axis=1)
    opposed = (
        np.mean(guesses == other_guesses) < _chance(guesses, other_guesses, plain.votes.width) / 2
    )
    if opposed and not labels.labelled.any():
        # The rows cannot tell a consistent liar from the truth, so the larger side wins.
        keeps_names = counted(named).sum() + listed >= counted(plain).sum()
    else:
        gains = _agreeing(plain, other_guesses) - _agreeing(plain, guesses)
        keeps_names = gains.sum() <= 2 * np.sqrt(gains @ gains)
    return (named, beliefs) if keeps_names else (plain, others)


def counted(hints: Hints) -> np.ndarray:
    """Return a mask of the sources that have a vote which counts."""
    return hints.coverage.reshape(-1, hints.points.classes).sum(axis=1) > 0


def precisions(votes: Votes, beliefs: Beliefs, labels: Labels) -> np.ndarray:
    """Estimate the share of each source's votes that are right, on the rows of the beliefs."""
    rows, columns = votes.named.nonzero()
    sources, named = np.divmod(columns, votes.width)
    right, true = beliefs.probabilities[rows, named], labels.labelled[rows]
    guessed = np.bincount(sources[~true], minlength=len(votes.sources))
    weights = np.where(true, 1, (_GUESSED_ROWS / (guessed + _GUESSED_ROWS))[sources])
    hits, total = (
        np.bincount(sources, one, len(votes.sources)) for one in (weights * right, weights)
    )
    return np.divide(hits, total, out=np.full(len(total), np.nan), where=total > 0)


def _without_useless(hints: Hints, labels: Labels) -> tuple[Hints, Beliefs]:
    """Fit again without the sources that prove useless, unless nothing else could teach."""
    while (beliefs := hints.fit(labels)).useless.any():
        coverage = hints.coverage * np.repeat(~beliefs.useless, hints.points.classes)
        if not (coverage.any() or hints.similarities is not None or labels.labelled.any()):
            break
        hints = replace(hints, coverage=coverage, votes=hints.votes if coverage.any() else None)
    return hints, beliefs


def _agreeing(hints: Hints, guesses: np.ndarray) -> np.ndarray:
    """Return the share of each row's votes that name its guess."""
    assert hints.votes is not None
    rows, columns = hints.votes.named.nonzero()
    counts = hints.coverage[columns] > 0
    hits = counts & (columns % hints.votes.width == guesses[rows])
    return np.bincount(rows, hits, len(guesses)) / np.bincount(rows, counts, len(guesses)).clip(1)


def _chance(guesses: np.ndarray, others: np.ndarray, classes: int) -> float:
    """Return how often two lists of classes would agree if they were shuffled."""
    first, second = (np.bincount(one, minlength=classes) / len(one) for one in (guesses, others))
    return float(first @ second)
