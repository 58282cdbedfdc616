"""Learn what each source's votes say of the true label.

Each vote, such as "rule 7 says sports", has a distribution of the true labels of the rows that get
it. That is one line of its source's confusion matrix. It is counted from the true labels, and from
what is believed of the other rows (Dawid and Skene 1979).
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from mdrl_scale.hints.odds import Odds
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.votes import Votes

_USUAL_ACCURACY, _PRIOR_ROWS = 0.75, 3  # the prior, and how many true labels it is worth
_GUESSED_ROWS = 4  # true labels, that any number of rows with a guessed label are worth
_LEAST_MISSED = 0.1  # of the rows with a tag, that a source is taken to overlook
_LEAST_KAPPA = 0.1  # a source that is surely no further above chance is ignored


@dataclass(frozen=True)
class Confusions:
    """The confusions of all sources. Each array has a line for each vote that was ever cast."""

    odds: Odds
    columns: np.ndarray  # of `Votes.named`
    weights: np.ndarray  # below 1 for a vote that others repeat
    coverage: np.ndarray  # the share of the rows that get it
    rates: np.ndarray  # and of those on which its source does not abstain
    counts: np.ndarray  # of the labels of its rows, true or guessed
    sizes: np.ndarray  # the number of those rows
    shares: np.ndarray  # of each label among all rows
    worth: np.ndarray  # of a true label of each class, in the counts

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
        # How often a source that answers casts this vote is known only of the sample.
        rates = named.sum(axis=0) / votes.cast.sum(axis=0).clip(1)[columns // votes.width]
        nothing = np.zeros((len(columns), votes.width), np.float32), np.zeros(len(columns))
        of_votes = columns, weights, coverage[columns], rates
        return cls(odds, *of_votes, *nothing, shares, np.ones(len(shares)))

    @property
    def named(self) -> np.ndarray:
        """The label that each vote names."""
        return self.columns % len(self.shares)

    @property
    def sources(self) -> np.ndarray:
        """The source that casts each vote."""
        return self.columns // len(self.shares)

    @property
    def _usual_precision(self) -> np.ndarray:
        """The prior chance that each vote is right."""
        shares, usual = self.shares[self.named], _USUAL_ACCURACY
        # A rule names one class, and is written to be right even if that is rare.
        precision = np.maximum(usual, 1 - (1 - shares) * (1 - usual) / usual)
        if self.odds.compete:
            # A source that names several errs on rows of any class, which swamps a rare one.
            right, wrong = usual * shares, (1 - usual) * (1 - shares) / (len(self.shares) - 1)
            several = np.bincount(self.sources)[self.sources] > 1
            precision = np.where(several, right / (right + wrong), precision)
        # A vote that is far commoner than its label cannot often be right.
        return np.maximum(np.minimum(precision, shares / self.coverage), shares)

    def lines(self, votes: Votes) -> sp.csr_array:
        """Return which of these votes each row gets."""
        return sp.csr_array(votes.named[:, self.columns].astype(np.float32))

    def truth_given(self, lines: np.ndarray, without: np.ndarray | None = None) -> np.ndarray:
        """Return the probability of each label given these votes, each `without` one true label."""
        named, shares = self.named[lines], self.shares
        precision = self._usual_precision[lines]
        others = (1 - precision) / (1 - shares[named]) if self.odds.compete else np.ones(len(lines))
        prior = others[:, None] * shares
        prior[np.arange(len(lines)), named] = precision
        counts, sizes = self.counts[lines], self.sizes[lines]
        if without is not None:
            own = without * self.worth
            counts = (counts - own).clip(0)
            sizes = (sizes - (own.sum(axis=1) if self.odds.compete else 1)).clip(0)
        return (counts + _PRIOR_ROWS * prior) / (sizes + _PRIOR_ROWS)[:, None]

    def evidence(
        self, lines: np.ndarray | None = None, without: np.ndarray | None = None
    ) -> np.ndarray:
        """Return what each vote adds to the logits of its row."""
        lines = np.arange(len(self.columns)) if lines is None else lines
        moved = self.odds.of(self.truth_given(lines, without)) - self.odds.of(self.shares)
        if not self.odds.compete:  # a vote speaks of its own tag, and takes the place of silence
            moved -= self._silence[lines, None]
            moved *= self.named[lines, None] == np.arange(len(self.shares))
        return (self.weights[lines, None] * moved).astype(np.float32)

    def of_silence(self, votes: Votes) -> np.ndarray | float:
        """Return what is added to each row's logits for the tags that its sources could name."""
        if self.odds.compete:
            return 0.0
        table = np.zeros((len(votes.sources), len(self.shares)), np.float32)
        table[self.sources, self.named] = self.weights * self._silence
        return votes.cast.astype(np.float32) @ table

    @property
    def _silence(self) -> np.ndarray:
        """The evidence for each vote's tag, where its source answers and does not name it."""
        lines, shares = np.arange(len(self.columns)), self.shares[self.named]
        missed = shares - self.rates * self.truth_given(lines)[lines, self.named]
        left = np.maximum(missed, _LEAST_MISSED * shares) / (1 - self.rates).clip(1e-9)
        return self.odds.of(np.minimum(left, shares)) - self.odds.of(shares)


class Tally:
    """Counts the labels of the rows that get each vote, anew in each step of the label model."""

    def __init__(self, unseen: Confusions, votes: Votes, labels: Labels) -> None:
        self._lines, self._open = unseen.lines(votes), ~labels.labelled
        self._votes = votes
        of_labelled = self._lines[labels.labelled]
        self._by_vote = sp.csr_array(self._lines[self._open].T)
        # A tag that is not known of a row counts as its share.
        true = np.where(labels.known[labels.labelled], labels.right_hand_side(), unseen.shares)
        self._true, self._labelled = of_labelled.T @ true, of_labelled.sum(axis=0)
        self.confusions, self._of_class = unseen, labels.counts
        # Before any guess, the prior says how often the rows of a class get each vote.
        usual = unseen.truth_given(np.arange(len(unseen.columns))) * unseen.coverage[:, None]
        self._adopt(unseen.shares, usual / unseen.shares, unseen.counts, unseen.sizes)

    def recount(self, logits: np.ndarray, shares: np.ndarray) -> None:
        """Guess the labels of each vote's rows, from their `logits` and their votes."""
        beliefs = self.confusions.odds.probabilities(logits + self.evidence)[self._open]
        guessed = self._by_vote.sum(axis=1)
        trust = _GUESSED_ROWS / (guessed + _GUESSED_ROWS)
        sums, shares = self._by_vote @ beliefs, shares.clip(1e-6, 1 - 1e-6)
        self._adopt(
            shares, sums / beliefs.sum(axis=0).clip(1e-9), trust[:, None] * sums, trust * guessed
        )

    def useless(self, logits: np.ndarray) -> np.ndarray:
        """Mark the sources that agree with all other evidence little more than chance would."""
        confusions, by_vote, total = self.confusions, self._by_vote, logits + self.evidence
        named, chances = confusions.named, confusions.odds.probabilities
        usual, total = chances(total).mean(axis=0), total[self._open]
        rows_of_each = np.split(by_vote.indices, by_vote.indptr[1:-1])
        each = zip(rows_of_each, confusions.evidence(), named, strict=True)
        guessed = [chances(total[rows] - own)[:, code].sum() for rows, own, code in each]
        right = self._true[np.arange(len(named)), named] + guessed
        rows = self._labelled + by_vote.sum(axis=1)
        hits, chance, cast = (
            np.bincount(confusions.sources, values, len(self._votes.sources))
            for values in (right, rows * usual[named], rows)
        )
        # The root is at least two standard errors.
        return hits - chance + np.sqrt(cast) < _LEAST_KAPPA * (cast - chance)

    def _adopt(
        self, shares: np.ndarray, rates: np.ndarray, guesses: np.ndarray, guessed: np.ndarray
    ) -> None:
        """Count the true labels as if the classes had these shares, and add the guesses.

        Labels may have been gathered class by class. So a class with too many counts for fewer,
        and one with too few is made up by the `rates` at which its rows get each vote.
        """
        counts, sizes, worth = self._true + guesses, self._labelled + guessed, np.ones(len(shares))
        if self.confusions.odds.compete:
            due = self._of_class.sum() * shares
            worth = np.minimum(due / self._of_class.clip(1), 1)
            counts = worth * self._true + (due - self._of_class).clip(0) * rates + guesses
            sizes = counts.sum(axis=1)
        found = replace(self.confusions, counts=counts, sizes=sizes, shares=shares, worth=worth)
        self.confusions = found
        self.evidence = self._lines @ found.evidence() + found.of_silence(self._votes)
