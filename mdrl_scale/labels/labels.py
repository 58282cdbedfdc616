"""The labels of some rows, as one value that every stage takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.labels.answers import Answers
from mdrl_scale.labels.splits import place_in_class
from mdrl_scale.store import Bundle
from mdrl_scale.targets import TARGETS, Scores, Target
from mdrl_scale.targets.parts import Decision

_LEAST_SAMPLED = 5  # labels of a stratum
FEWEST_TYPICAL = 2  # labels of a class, beside answers about hard rows


class Source(IntEnum):
    """Where a row's label came from."""

    NONE = 0
    GIVEN = 1  # it came with the data
    ANSWER = 2  # a review asked for it, because the row was hard
    AUDIT = 3  # a review asked for it, and drew the row at random
    SEED = 4  # its class lacks labels, and names or votes give the row that class
    PSEUDO = 5  # a model was sure of it
    STAND_IN = 6  # nothing tells of its class, which is never predicted. Methods need a row of each


@dataclass(frozen=True, eq=False)
class Labels:
    """Each row's label, where it came from, and the row's group. No method changes it in place."""

    target: Target
    values: np.ndarray  # one entry a row, as `target.encoding` holds it
    sources: np.ndarray  # of `Source`, as int8
    groups: np.ndarray | None = None  # rows with the same number share a fold

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        classes: np.ndarray,
        kind: str = "multiclass",
        answers: Answers | None = None,
        groups: np.ndarray | None = None,
    ) -> "Labels":
        """Fit a target of that kind to the values. All are `GIVEN`, apart from the `answers`."""
        target = TARGETS[kind].fit(values, classes)
        sources = _given(target, values)
        if answers is not None:
            for rows, source in (
                (answers.at_random, Source.AUDIT),
                (answers.suggested, Source.ANSWER),
            ):
                sources[rows[sources[rows] != Source.NONE]] = source
        return cls(target, values, sources, groups)

    def refitted(self, class_shares: str | Mapping[str, float] = "estimate") -> "Labels":
        """Fit the target again, so that it owes nothing to labels that were hidden since."""
        target = TARGETS[self.target.name].fit(self.values, self.target.classes)
        shares = target.shares.as_set(class_shares, self)
        return replace(self, target=replace(target, shares=shares))

    def with_decision(self, decision: Decision) -> "Labels":
        return replace(self, target=self.target.with_decision(decision))

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: slice | np.ndarray) -> "Labels":
        groups = None if self.groups is None else self.groups[rows]
        return Labels(self.target, self.values[rows], self.sources[rows], groups)

    def add(self, rows: np.ndarray, values: np.ndarray | float, source: Source) -> "Labels":
        """Return the labels of the same rows, with new ones for `rows`."""
        all_values, sources = self.values.copy(), self.sources.copy()
        all_values[rows], sources[rows] = values, source
        return replace(self, values=all_values, sources=sources)

    def hide(self, rows: np.ndarray) -> "Labels":
        """Return the labels of the same rows, with none for `rows`."""
        return self.add(rows, self.target.encoding.unlabelled, Source.NONE)

    def with_confident(self, predictions: Scores, ranks: Ranks, share: float) -> "Labels":
        """A collective: add the surest `share` of the local rows' predictions, as pseudo-labels."""
        rows, values = self.target.decision.confident(self, predictions, ranks, share)
        return self.add(rows, values, Source.PSEUDO)

    def rows_from(self, source: Source) -> np.ndarray:
        return np.flatnonzero(self.sources == source)

    @property
    def labelled(self) -> np.ndarray:
        """A mask of the rows of which anything is known."""
        return self.sources != Source.NONE

    @property
    def seeded(self) -> np.ndarray:
        """A mask of the rows that teach a class in place of a true label, and never judge."""
        return (self.sources == Source.SEED) | (self.sources == Source.STAND_IN)

    @property
    def known(self) -> np.ndarray:
        """A mask of the cells that hold an answer. Only tags have several cells a row."""
        return self.target.encoding.known(self.values)

    @property
    def complete(self) -> np.ndarray:
        """A mask of the rows of which nothing is left to predict."""
        return np.asarray(self.known.all(axis=1))

    @cached_property
    def strata(self) -> np.ndarray:
        """Each row's stratum, or -1 if it has no label. For classes that is the class."""
        if self.target.encoding.one_hot:
            return self.values
        strata = np.full(len(self), -1, np.int32)
        strata[self.labelled] = self.target.encoding.strata(self.values[self.labelled])
        return strata

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of labelled rows in each stratum."""
        count = len(self.target.encoding.stratum_names)
        return np.bincount(self.strata[self.labelled], minlength=count)

    @property
    def class_numbers(self) -> np.ndarray:
        """Each labelled row's class. Where there are no classes, all rows count as one."""
        return self.strata * self.target.encoding.one_hot

    @property
    def deciding_counts(self) -> np.ndarray:
        """The counts that limit what can be learnt: of every class, or else of the two largest."""
        return self.counts if self.target.encoding.one_hot else np.sort(self.counts)[-2:]

    @property
    def is_one_class(self) -> bool:
        """Whether no two rows differ in class, so that they cannot show a confusion."""
        return self.target.encoding.one_hot and bool(np.count_nonzero(self.counts) < 2)

    @property
    def atypical(self) -> np.ndarray:
        """A mask of the rows that were picked for being hard, and so do not stand for their class.

        A class with hardly any other label has to make do with them.
        """
        hard = self.sources == Source.ANSWER
        return hard & (self.hide(hard | self.seeded).counts >= FEWEST_TYPICAL)[self.strata]

    @property
    def key(self) -> object:
        """The value that stands for these labels in the key of a cached stage."""
        return self.target.encoding.key(self.values)

    @property
    def gaps(self) -> Gaps | None:
        return self.target.encoding.gaps(self.values)

    def right_hand_side(self, columns: range | None = None) -> np.ndarray:
        """Return the scores that would be exactly right, for the labelled rows alone."""
        return self.target.encoding.right_hand_side(self.values[self.labelled], columns)

    def right(self, decided: np.ndarray) -> np.ndarray:
        """Return whether each decided value agrees with the row's label."""
        return self.target.decision.right(self.values, decided)

    def predicted_right(self, predictions: np.ndarray) -> np.ndarray:
        """Return whether the decision on each prediction agrees with the row's label."""
        return self.right(self.target.decision.decide(Scores.dense(predictions))[0])

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        """Return the loss of each row's prediction. All rows must be labelled."""
        return self.target.link.losses(self.values, predictions)

    def score(self, predictions: np.ndarray) -> float:
        """Return the target's main measure, such as the accuracy. All rows must be labelled."""
        return self.target.measures.headline(self, predictions)

    def weights(self, shares: np.ndarray) -> np.ndarray:
        """Return weights by which these rows, all labelled, stand for rows of those shares."""
        return self.target.shares.weights(self, shares)

    def can_spare(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` that can be hidden and still leave something to learn.

        A class that has no other label keeps its first.
        """
        left = self.hide(rows).counts
        if not self.target.encoding.one_hot:
            return rows if np.count_nonzero(left) > 1 else rows[:0]
        classes, first = np.unique(self.strata[rows], return_index=True)
        return np.delete(rows, first[left[classes] == 0])

    def sample_labelled(self, size: int, random: np.random.Generator) -> np.ndarray:
        """Return about `size` labelled rows that stand for all, or all if there are no more."""
        rows = np.flatnonzero(self.labelled)
        if len(rows) <= size:
            return rows
        rows = random.permutation(rows)
        quota = np.maximum(self.counts * size // len(rows), _LEAST_SAMPLED)
        return rows[place_in_class(self.strata[rows]) < quota[self.strata[rows]]]

    def folds(self, count: int, seed: int) -> np.ndarray:
        """Return each row's fold, balanced by stratum. The rows of one group share a fold.

        It is -1 for a row with no label, and for one whose class could not be learnt without it.
        """
        if self.seeded.any():
            # A class's labels helped to pick its seeds, which would then give them away.
            alike = np.isin(self.strata, self.strata[self.seeded]) & self.target.encoding.one_hot
            return self.hide(self.seeded | alike).folds(count, seed)
        strata, of_classes = self.strata, self.target.encoding.one_hot
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(self.labelled))
        if of_classes:
            rows = rows[self.counts[strata[rows]] > 1]
        folds = np.full(len(self), -1)
        if self.groups is None:
            dealt = rows[np.argsort(strata[rows], kind="stable")]
            folds[dealt] = np.arange(len(dealt)) % count
            return folds
        # Each group is dealt as a row of its rarest class, so that this class reaches most folds.
        rows = rows[np.lexsort([strata[rows], self.counts[strata[rows]]])]
        _, first, groups = np.unique(self.groups[rows], return_index=True, return_inverse=True)
        folds[rows] = (np.argsort(np.argsort(first)) % count)[groups]
        if of_classes:  # a class that lies in one fold would be missing from its training
            classes = np.unique(np.column_stack([strata[rows], folds[rows]]), axis=0)[:, 0]
            folds[rows[np.bincount(classes)[strata[rows]] < 2]] = -1
        held = folds >= 0
        folds[held] = np.unique(folds[held], return_inverse=True)[1]
        return folds

    def with_values(self, values: np.ndarray) -> "Labels":
        """Return other labels of the same target, all `GIVEN`."""
        return Labels(self.target, values, _given(self.target, values))

    def state(self) -> Bundle:
        """Return the values and the target. A stored model has no use for sources or groups."""
        return {**self.target.state(), "values": self.values}

    @classmethod
    def from_state(cls, state: Bundle) -> "Labels":
        target = TARGETS[state["name"]].from_state(state)
        return cls(target, state["values"], _given(target, state["values"]))


def _given(target: Target, values: np.ndarray) -> np.ndarray:
    """Return the sources of values of which all that are known were given."""
    return np.asarray(target.encoding.known(values).any(axis=1)).astype(np.int8)
