"""Learn what each source's votes say of the true label.

Each vote, such as "rule 7 says sports", has a distribution of the true labels of the rows that get
it. That is one line of its source's confusion matrix. It is counted from the true labels, and from
what everything but that vote says of the other rows, so that no source vouches for itself.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from mdrl_scale.hints.odds import Odds
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.votes import Votes

_USUAL_PRECISION, _PRIOR_ROWS = 0.75, 3  # the prior, and how many true labels it is worth
_GUESSED_ROWS = 10  # true labels, that any number of rows with a guessed label are worth
_LEAST_KAPPA = 0.1  # a source that is surely no further above chance is ignored


@dataclass(frozen=True)
class Confusions:
    """The confusions of all sources. Each array has a line for each vote that was ever cast."""

    odds: Odds
    columns: np.ndarray  # of `Votes.named`
    weights: np.ndarray  # below 1 for a vote that others repeat
    coverage: np.ndarray  # the share of the rows that get it
    counts: np.ndarray  # of the labels of its rows, true or guessed
    sizes: np.ndarray  # the number of those rows
    shares: np.ndarray  # of each label among all rows

    @classmethod
    def unseen(
        cls, votes: Votes, coverage: np.ndarray, shares: np.ndarray, odds: Odds
    ) -> "Confusions":
        """Return the prior. `coverage` has an entry for each column of `votes.named`."""
        columns = np.flatnonzero(coverage)
        named = votes.named[:, columns].astype(np.float32)
        both = sp.csr_array(named.T @ named)
        scale = sp.diags_array(1 / np.sqrt(both.diagonal().clip(1)))
        # Sources that copy each other share one say.
        weights = 1 / (scale @ both @ scale).power(2).sum(axis=1).clip(1)
        counts, sizes = np.zeros((len(columns), votes.width), np.float32), np.zeros(len(columns))
        return cls(odds, columns, weights, coverage[columns], counts, sizes, shares)

    @property
    def named(self) -> np.ndarray:
        """The label that each vote names."""
        return self.columns % len(self.shares)

    @property
    def sources(self) -> np.ndarray:
        """The source that casts each vote."""
        return self.columns // len(self.shares)

    def lines(self, votes: Votes) -> sp.csr_array:
        """Return which of these votes each row gets."""
        return sp.csr_array(votes.named[:, self.columns].astype(np.float32))

    def truth_given(self, lines: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
        """Return the probability of each label given these votes, each `without` one true label."""
        named, shares = self.named[lines], self.shares
        # A vote that is far commoner than its label cannot often be right.
        precision = np.minimum(shares[named] / self.coverage[lines], _USUAL_PRECISION)
        precision = np.maximum(precision, shares[named])
        others = (1 - precision) / (1 - shares[named]) if self.odds.compete else np.ones(len(lines))
        prior = others[:, None] * shares
        prior[np.arange(len(lines)), named] = precision
        counts, sizes = self.counts[lines], self.sizes[lines]
        if without is not None:
            counts, sizes = (counts - without).clip(0), (sizes - 1).clip(0)
        return (counts + _PRIOR_ROWS * prior) / (sizes + _PRIOR_ROWS)[:, None]

    def evidence(
        self, lines: np.ndarray | None = None, without: np.ndarray | None = None
    ) -> np.ndarray:
        """Return what each vote adds to the logits of its row."""
        lines = np.arange(len(self.columns)) if lines is None else lines
        moved = self.odds.of(self.truth_given(lines, without)) - self.odds.of(self.shares)
        return (self.weights[lines, None] * moved).astype(np.float32)


class Tally:
    """Counts the labels of the rows that get each vote, anew in each step of the label model."""

    def __init__(self, unseen: Confusions, votes: Votes, labels: Labels) -> None:
        self._lines, self._open = unseen.lines(votes), ~labels.labelled
        self._sources = len(votes.sources)
        of_labelled, by_vote = self._lines[labels.labelled], sp.csc_array(self._lines[self._open])
        self._rows = np.split(by_vote.indices, by_vote.indptr[1:-1])  # open ones, of each vote
        self._guessed = np.diff(by_vote.indptr)
        # A tag that is not known of a row counts as its share.
        true = np.where(labels.known[labels.labelled], labels.right_hand_side(), unseen.shares)
        self._true, self._labelled = of_labelled.T @ true, of_labelled.sum(axis=0)
        self.useless = np.zeros(self._sources, bool)
        self._adopt(replace(unseen, counts=self._true, sizes=self._labelled))

    def recount(self, logits: np.ndarray, shares: np.ndarray) -> None:
        """Guess the labels of each vote's rows, from their `logits` and their other votes."""
        old, total = self.confusions, (logits + self.evidence)[self._open]
        guesses = np.zeros_like(self._true)
        for line, (rows, own) in enumerate(zip(self._rows, old.evidence(), strict=True)):
            guesses[line] = old.odds.probabilities(total[rows] - own).sum(axis=0)
        usual = old.odds.probabilities(logits + self.evidence).mean(axis=0)
        self.useless = self._near_chance(self._true + guesses, usual)
        trust = _GUESSED_ROWS / (self._guessed + _GUESSED_ROWS)
        counts, sizes = (
            self._true + trust[:, None] * guesses,
            self._labelled + trust * self._guessed,
        )
        self._adopt(replace(old, counts=counts, sizes=sizes, shares=shares.clip(1e-6, 1 - 1e-6)))

    def _adopt(self, confusions: Confusions) -> None:
        self.confusions, self.evidence = confusions, self._lines @ confusions.evidence()

    def _near_chance(self, counts: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """Mark the sources that agree with the other evidence little more than chance would."""
        named, rows = self.confusions.named, self._labelled + self._guessed
        hits, chance, total = (
            np.bincount(self.confusions.sources, values, self._sources)
            for values in (counts[np.arange(len(rows)), named], rows * usual[named], rows)
        )
        # The root is at least two standard errors.
        return hits - chance + np.sqrt(total) < _LEAST_KAPPA * (total - chance)
