"""The label model: what class names, votes, true labels and the rows say of each other.

It is fitted by expectation maximisation. Each step learns from the present beliefs about the rows
how each class looks and how each source errs, and those give the next beliefs.
"""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.hints.by_names import ByNames, Leaning
from mdrl_scale.hints.by_votes import ByVotes
from mdrl_scale.hints.neighbourhoods import Neighbourhoods
from mdrl_scale.hints.odds import Odds
from mdrl_scale.hints.sources import Confusions, Tally
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.votes import Votes

_STEPS = 8
_PRIOR_LABELS = 3  # a class, that the first guess of the shares is worth
# Among many classes, one takes its neighbour's rows by chance. Among few, a small one takes a
# cluster of a large one.
_MANY_CLASSES = 10
_EVEN = Leaning(centring=1, power=-3, sharpness=0.5, half_trusted=20)
_SKEWED = Leaning(centring=0, power=3)
# The share of the rows' similarity to their class's name that each of the two must keep
_KEPT_IF_EVEN, _KEPT_IF_SKEWED = 0.975, 0.95
_LEAST_AGREEMENT = 0.02  # that skewed shares must gain between neighbours


@dataclass(frozen=True)
class Beliefs:
    """What the label model believes of each row, and of the sources."""

    logits: np.ndarray  # by all but the row's own votes
    probabilities: np.ndarray  # with those, and with its true label
    confusions: Confusions | None
    useless: np.ndarray  # a mask of the sources


def fit_label_model(
    rows: Neighbourhoods,
    similarities: np.ndarray | None,
    votes: Votes | None,
    coverage: np.ndarray,
    labels: Labels,
) -> Beliefs:
    """Fit to the rows' `similarities` to the class names, to their votes, or to both.

    `coverage` is the share of all rows that get each vote, or 0 for one that is to be ignored.
    """
    plain = _fit(rows, similarities, votes, coverage, labels, Leaning())
    if similarities is None or votes or labels.labelled.any() or not labels.target.encoding.one_hot:
        return plain
    # With only the names, nothing tells the shares. So another guess is tried, and the rows decide.
    has_many = labels.target.width >= _MANY_CLASSES
    other = _fit(rows, similarities, None, coverage, labels, _EVEN if has_many else _SKEWED)
    old, new = (one.logits.argmax(axis=1) for one in (plain, other))
    centred, places = similarities - similarities.mean(axis=1, keepdims=True), np.arange(len(old))
    before, after = centred[places, old].sum(), centred[places, new].sum()
    if has_many:
        return other if after >= _KEPT_IF_EVEN * before else plain
    cuts_less = rows.agreement(new) > rows.agreement(old) + _LEAST_AGREEMENT
    return other if cuts_less and after >= _KEPT_IF_SKEWED * before else plain


def _fit(
    rows: Neighbourhoods,
    similarities: np.ndarray | None,
    votes: Votes | None,
    coverage: np.ndarray,
    labels: Labels,
    leaning: Leaning,
) -> Beliefs:
    odds = Odds(labels.target.encoding.one_hot, votes.weights if votes else None)
    shares = _first_shares(labels, votes, coverage)
    tally = (
        Tally(Confusions.unseen(votes, coverage, shares, odds), votes, labels) if votes else None
    )
    learner: ByVotes | ByNames
    if similarities is None:
        learner = ByVotes(rows, labels, odds, shares)
    else:
        voted = tally.voted if tally else np.zeros(len(labels), bool)
        learner = ByNames(rows, labels, odds, shares, similarities, voted, leaning)
    true, known = odds.certain(labels.right_hand_side()), labels.known[labels.labelled]

    def evidence() -> np.ndarray:
        """Return what each row's true label, or else its votes, add to its logits."""
        own = tally.evidence.copy() if tally else np.zeros((len(labels), len(shares)), np.float32)
        own[labels.labelled] = np.where(known, true, own[labels.labelled])
        return own

    for _ in range(_STEPS):
        learner.step(evidence())
        if tally:
            tally.recount(learner.logits, learner.shares)
    probabilities = odds.probabilities(learner.logits + evidence())
    if tally is None:
        return Beliefs(learner.calibrated, probabilities, None, np.empty(0, bool))
    return Beliefs(
        learner.calibrated, probabilities, tally.confusions, tally.useless(learner.logits)
    )


def _first_shares(labels: Labels, votes: Votes | None, coverage: np.ndarray) -> np.ndarray:
    """Guess the share of each class or tag, from how often true labels and votes name it."""
    width = labels.target.width
    guess = np.full(width, 1 / max(width, 2))
    if votes:
        by_source = coverage.reshape(-1, width)
        cast = by_source.sum()
        if not labels.target.encoding.one_hot:
            cast = np.average(
                votes.cast @ (by_source.sum(axis=1) > 0).astype(int), weights=votes.weights
            )
        guess = (0.99 * by_source.sum(axis=0) / max(cast, 1e-9) + 0.01 * guess).clip(None, 0.99)
    known, prior = labels.known[labels.labelled].sum(axis=0), _PRIOR_LABELS * width
    return (labels.right_hand_side().sum(axis=0) + prior * guess) / (known + prior)
