"""Learn what each source's votes say of the true label.

Each vote, such as "rule 7 says sports", has a distribution of the true labels of the rows that get
it. That is one line of its source's confusion matrix. It is counted from the true labels, and from
what is believed of the other rows (Dawid and Skene 1979).
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from mdrl_scale.hints.odds import Odds
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.labels.votes import Votes

_USUAL_ACCURACY, _PRIOR_ROWS = 0.75, 3  # the prior, and how many true labels it is worth
_GUESSED_ROWS = 4  # true labels, that any number of rows with a guessed label are worth
_LEAST_MISSED = 0.1  # of the rows with a tag, that a source is taken to overlook
# Shares of the way from chance to perfect agreement
_LEAST_KAPPA, _GOOD_KAPPA = 0.1, 0.3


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
    """Counts the labels of the rows that get each vote, anew in each step of the label model.

    A review picks rows on which the sources look wrong. So its answers are no sample of their own,
    and count among the guesses.
    """

    def __init__(self, unseen: Confusions, votes: Votes, labels: Labels) -> None:
        self._votes, self._lines = votes, unseen.lines(votes)
        self.voted = (np.diff(self._lines.indptr) > 0) & ~labels.labelled  # a mask of the rows
        hard = labels.sources == Source.ANSWER
        typical, answers = labels.hide(hard), labels.take(hard)
        self._open, self._hard = ~typical.labelled, hard
        self._answers = unseen.odds.certain(answers.right_hand_side()) * answers.known
        self._by_vote = sp.csr_array(self._lines[self._open].T)
        # A tag that is not known of a row counts as its share.
        true = np.where(typical.known[typical.labelled], typical.right_hand_side(), unseen.shares)
        of_labelled = self._lines[typical.labelled]
        self._true, self._labelled = of_labelled.T @ true, of_labelled.sum(axis=0)
        self.confusions, self._of_class = unseen, typical.counts
        usual = unseen.truth_given(np.arange(len(unseen.columns)))
        self._adopt(unseen.shares, usual, unseen.sizes)

    def recount(self, logits: np.ndarray, shares: np.ndarray) -> None:
        """Guess the labels of each vote's rows, from their `logits` and their votes."""
        sums = self._by_vote @ self.confusions.odds.probabilities(self._of_open_rows(logits))
        guessed = self._by_vote.sum(axis=1)
        worth = _GUESSED_ROWS * guessed / (guessed + _GUESSED_ROWS)
        self._adopt(shares.clip(1e-6, 1 - 1e-6), sums / guessed.clip(1)[:, None], worth)

    def useless(self, logits: np.ndarray) -> np.ndarray:
        """Mark the sources that agree with all other evidence little more than chance would."""
        confusions, by_vote, total = self.confusions, self._by_vote, self._of_open_rows(logits)
        named, chances = confusions.named, confusions.odds.probabilities
        usual = confusions.odds.mean(chances(logits + self.evidence))
        rows_of_each = np.split(by_vote.indices, by_vote.indptr[1:-1])
        each = zip(rows_of_each, confusions.evidence(), named, strict=True)
        guessed = [chances(total[rows] - own)[:, code].sum() for rows, own, code in each]
        true = self._true[np.arange(len(named)), named]

        def lead(right: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
            """Return each source's hits over chance, the most possible, and their error."""
            hits, chance, cast = (
                np.bincount(confusions.sources, values, len(self._votes.sources))
                for values in (right, rows * shares[named], rows)
            )
            return hits - chance, cast - chance, np.sqrt(cast) / 2

        over, most, error = lead(true + guessed, self._labelled + by_vote.sum(axis=1), usual)
        # A source that is not clearly above chance need only be surely far from a good one.
        least = np.where(over > 2 * error, _LEAST_KAPPA, _GOOD_KAPPA) * most
        # True labels vouch for a source that knows what the features and the others do not.
        of_labels = (
            self._of_class / max(self._of_class.sum(), 1) if confusions.odds.compete else usual
        )
        by_labels, _, of_few = lead(true, self._labelled, of_labels)
        return (over + 2 * error < least) & (by_labels <= 3 * of_few)

    def _of_open_rows(self, logits: np.ndarray) -> np.ndarray:
        total = logits + self.evidence
        total[self._hard] += self._answers
        return total[self._open]

    def _adopt(self, shares: np.ndarray, guesses: np.ndarray, guessed: np.ndarray) -> None:
        """Count the true labels, and each vote's `guesses` as if from so many labels.

        Labels may have been gathered class by class. So a class with more than its share counts
        for fewer, and one with less is made up by the guesses.
        """
        counts = self._true + guessed[:, None] * guesses
        sizes, worth = self._labelled + guessed, np.ones(len(shares))
        if self.confusions.odds.compete:
            due = self._of_class.sum() * shares
            worth = np.minimum(due / self._of_class.clip(1), 1)
            rates = (guesses * self.confusions.coverage[:, None] / shares).clip(None, 1)
            counts += (due - self._of_class).clip(0) * rates - (1 - worth) * self._true
            sizes = counts.sum(axis=1)
        found = replace(self.confusions, counts=counts, sizes=sizes, shares=shares, worth=worth)
        self.confusions = found
        self.evidence = self._lines @ found.evidence() + found.of_silence(self._votes)
