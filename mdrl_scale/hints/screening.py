"""Decide which hints teach. A source that is useless or adversarial is ignored altogether."""

from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

from mdrl_scale.hints.hints import Hints
from mdrl_scale.hints.label_model import Beliefs
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.votes import Votes

_LEAST_KAPPA, _BY_CHANCE = 0.3, 1e-3
_AS_WIDE = 0.8  # of the coverage of the widest useless source
_LEAST_GAIN = 0.05  # a share of all rows, whose votes must be foreseen better without the names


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
    if plain.votes is None or others.useless[plain.counted].all():
        return named, beliefs
    guesses, other_guesses = beliefs.logits.argmax(axis=1), others.logits.argmax(axis=1)
    by_chance = _chance(guesses, other_guesses, plain.votes.width)
    if np.mean(guesses == other_guesses) < by_chance / 2 and not labels.labelled.any():
        # The rows cannot tell a consistent liar from the truth, so the larger side wins.
        keeps_names = named.counted.sum() + listed >= plain.counted.sum()
    else:
        gains = _agreeing(plain, other_guesses) - _agreeing(plain, guesses)
        keeps_names = gains.mean() <= max(_LEAST_GAIN, 2 * np.sqrt(gains @ gains) / len(gains))
    return (named, beliefs) if keeps_names else (plain, others)


def precisions(votes: Votes, coverage: np.ndarray, beliefs: Beliefs) -> np.ndarray:
    """Estimate the share of each source's votes that are right, or NaN if it has none.

    `votes` are on the rows of the beliefs, and `coverage` counts those of all rows.
    """
    rows, columns = votes.named.nonzero()
    # An ignored source had no say in the beliefs, so they can judge it as they are.
    believed = np.bincount(
        columns, beliefs.probabilities[rows, columns % votes.width], len(coverage)
    )
    right = believed / np.bincount(columns, minlength=len(coverage)).clip(1)
    if confusions := beliefs.confusions:
        lines = np.arange(len(confusions.columns))
        right[confusions.columns] = confusions.truth_given(lines)[lines, confusions.named]
    hits, total = (one.reshape(-1, votes.width).sum(axis=1) for one in (coverage * right, coverage))
    return np.divide(hits, total, out=np.full(len(total), np.nan), where=total > 0)


def _without_useless(hints: Hints, labels: Labels) -> tuple[Hints, Beliefs]:
    """Fit again without the sources that prove useless, unless nothing else could teach."""
    while (beliefs := hints.fit(labels)).useless.any():
        has_others = hints.similarities is not None or labels.labelled.any()
        if beliefs.useless[hints.counted].all() and not has_others:
            break
        # The widest go first, as they may have made others look useless.
        widths = hints.coverage.reshape(-1, hints.points.classes).sum(axis=1) * beliefs.useless
        coverage = hints.coverage * np.repeat(
            widths < _AS_WIDE * widths.max(), hints.points.classes
        )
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
