"""The label model: what class names, votes, true labels and the rows say of each other.

It is fitted by expectation maximisation. Each step learns from the present beliefs about the rows
how each class looks and how each source errs, and those give the next beliefs.
"""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.hints.neighbourhoods import LeaveOneOut, Neighbourhoods, unit_rows
from mdrl_scale.hints.odds import Odds
from mdrl_scale.hints.sources import Confusions, Tally
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.votes import Votes

_PRIOR_LABELS = 10  # that the first guess of the shares is worth
# True labels weigh as much as this share of all rows, once there are so many, and so many a class.
_TRUE_WEIGHT, _AMPLE, _AMPLE_A_CLASS = 0.7, 30, 3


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
    odds, labelled = Odds(labels.target.encoding.one_hot), labels.labelled
    true, known = labels.right_hand_side().astype(np.float32), labels.known[labelled]
    shares, weights = _first_shares(labels, votes, coverage), _row_weights(labels)
    tally = (
        Tally(Confusions.unseen(votes, coverage, shares, odds), votes, labels) if votes else None
    )
    learner = _ByVotes(rows, weights, odds, shares)
    if similarities is not None:
        learner = _ByNames(rows, weights, odds, shares, similarities, labels)

    def believed(logits: np.ndarray) -> np.ndarray:
        probabilities = odds.probabilities(logits + tally.evidence if tally else logits)
        probabilities[labelled] = np.where(known, true, probabilities[labelled])
        return probabilities

    logits = learner.first_logits()
    for _ in range(learner.steps):
        beliefs = believed(logits)
        logits = learner.logits(beliefs)
        if not odds.compete:  # no rival keeps a tag from spreading to all rows
            logits += odds.offsets_for(logits, shares)
        if tally:
            tally.recount(logits, weights @ beliefs / weights.sum() if odds.compete else shares)
    useless = tally.useless if tally else np.empty(0, bool)
    return Beliefs(logits, believed(logits), tally.confusions if tally else None, useless)


class _ByVotes:
    """Learns the classes by ridge regression, which follows whatever features the sources read."""

    steps = 5
    _RIDGE = 3.0  # its weight in the logits
    _SHARES = 0.5  # the regression leans to large classes already

    def __init__(
        self, rows: Neighbourhoods, weights: np.ndarray, odds: Odds, shares: np.ndarray
    ) -> None:
        self.rows, self.weights, self.odds, self.shares = rows, weights, odds, shares
        self.ridge = LeaveOneOut(rows.basis, weights)

    def first_logits(self) -> np.ndarray:
        return np.tile(self.odds.of(self.shares), (len(self.weights), 1))

    def logits(self, beliefs: np.ndarray) -> np.ndarray:
        fitted, shares = self.ridge(beliefs), self.weights @ beliefs / self.weights.sum()
        by_rows = self.odds.standardised(fitted - fitted.mean(axis=0))
        return self._RIDGE * by_rows + self._SHARES * self.odds.of(shares)


class _ByNames(_ByVotes):
    """Learns the classes as clusters around their names, since a name only points at its rows."""

    steps = 8
    # The weights in the logits
    _NAMES, _NEAR_LABELS, _MEANS, _RIDGE = 2.0, 8.0, (3.0, 2.0), 1.5
    _HALF_TRUSTED = 100  # rows a class, with which the clusters have half of their say
    _FIRST = 0.15  # of the names' weight, in the first beliefs
    _OWN = 0.3  # the weight of a row's own similarities, beside those around it
    # Classes need not be even, so two corrections go only part of the way. A large class raises
    # its name's mean similarity, as a vague name does, and it spreads the regression's scores.
    _CENTRING, _SCALING = 0.25, 0.85

    def __init__(
        self,
        rows: Neighbourhoods,
        weights: np.ndarray,
        odds: Odds,
        shares: np.ndarray,
        similarities: np.ndarray,
        labels: Labels,
    ) -> None:
        super().__init__(rows, weights, odds, shares)
        self.trust = len(labels) / (len(labels) + self._HALF_TRUSTED * len(shares))
        smoothed = self.trust * rows.smooth(similarities) + self._OWN * similarities
        smoothed -= smoothed.mean(axis=1, keepdims=True)
        smoothed -= self.trust * self._CENTRING * smoothed.mean(axis=0)
        self.names = self._NAMES * odds.standardised(smoothed)
        # A true label overrules the names around it.
        near = np.zeros_like(smoothed)
        near[labels.labelled] = labels.right_hand_side()
        near = rows.smooth(near)
        total = near.sum(axis=1, keepdims=True)
        self.near_labels = self._NEAR_LABELS * near / (total + max(total.mean(), 0.01))

    def first_logits(self) -> np.ndarray:
        if self.odds.compete:
            # Vague first beliefs let each class find its cluster.
            return max(1 - self.trust, self._FIRST) * self.names + self.near_labels
        return self.names + self.odds.offsets_for(self.names, self.shares)

    def logits(self, beliefs: np.ndarray) -> np.ndarray:
        weighted, fitted = beliefs * self.weights[:, None], self.ridge(beliefs)
        fitted = (fitted - fitted.mean(axis=0)) / fitted.std(axis=0).clip(1e-9) ** self._SCALING
        logits = self._RIDGE * self.odds.standardised(fitted)
        for weight, rows in zip(self._MEANS, self.rows.directions, strict=True):
            logits += weight * self.odds.standardised(rows @ unit_rows(weighted.T @ rows).T)
        return self.names + self.near_labels + self.trust * logits


def _row_weights(labels: Labels) -> np.ndarray:
    ample = max(labels.labelled.sum(), _AMPLE, _AMPLE_A_CLASS * labels.target.width)
    weight = max(_TRUE_WEIGHT * len(labels) / ample, 1)
    return np.where(labels.labelled, weight, 1).astype(np.float32)


def _first_shares(labels: Labels, votes: Votes | None, coverage: np.ndarray) -> np.ndarray:
    """Guess the shares from the true labels. Only the votes can tell how many tags a row has."""
    width = labels.target.width
    guess = np.full(width, 1 / max(width, 2))
    if votes and not labels.target.encoding.one_hot:
        by_source = coverage.reshape(-1, width)
        cast = votes.cast.mean(axis=0) @ by_source.any(axis=1)
        guess = (by_source.sum(axis=0) / max(cast, 1e-9)).clip(0.1 / width, 0.9)
    known = labels.known[labels.labelled].sum(axis=0)
    return (labels.right_hand_side().sum(axis=0) + _PRIOR_LABELS * guess) / (known + _PRIOR_LABELS)
