"""What the collectors of classes, tags and numbers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.labels.answers import Answers, Reviews
from mdrl_scale.labels.class_list import ClassList
from mdrl_scale.labels.reading.conflicts import Answered, Settled, settle
from mdrl_scale.labels.reading.listed import Listed
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reading.weak import (
    Named,
    WeakColumn,
    as_votes,
    check_sources,
    note_abstentions,
    warn_of_unlisted,
)
from mdrl_scale.labels.votes import Votes


class Collector(ABC):
    """Collects labels from several sources. Its attributes are complete after `finish`."""

    def __init__(self, rows: int, class_list: Listed | None = None) -> None:
        self.labelled = np.zeros(rows, bool)
        self.votes: Votes | None = None
        self.class_list: ClassList | None = None
        self.notes: list[str] = []
        self.warnings: list[tuple[str, str]] = []  # message and advice
        self._sources: list[RawLabels] = []
        self._reviews, self._settled = Reviews(), Settled()
        self._listed = class_list
        self._weak: list[WeakColumn] = []

    @property
    def answers(self) -> Answers:
        answers, found = self._reviews.finish(self.labelled, self._has_hints), self._settled
        return replace(
            answers, unlisted=found.unlisted, conflicts=found.conflicts, agreement=found.agreement
        )

    def add_weak(self, name: str, given: RawLabels) -> None:
        """Take in a column of weak labels, after all the true ones."""
        self._weak.append(WeakColumn.of(name, given, self._named_by(given)))

    @abstractmethod
    def add(self, given: RawLabels) -> None:
        """Take in the labels of one column, array or file."""

    @abstractmethod
    def finish(
        self, *, need_labels: bool, ids: pa.Array | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's label, and the names of the classes or tags.

        With `need_labels`, labels that nothing can be learnt from are refused. `ids` name rows in
        warnings.
        """

    @abstractmethod
    def truth(self, given: RawLabels) -> np.ndarray:
        """Encode the true labels as `finish` encoded the given ones. Call it after `finish`."""

    def _named_by(self, given: RawLabels) -> Named:
        """Return what each distinct cell of a weak column votes for. Numbers have no votes."""
        raise NotImplementedError

    @property
    def _has_hints(self) -> bool:
        return bool(self._listed or self._weak)

    @property
    def _origin(self) -> str:
        weak = (
            [one.given.origin for one in self._weak]
            if len(self._weak) < 2
            else ["the weak columns"]
        )
        return " and ".join(given.origin for given in self._sources) or "".join(weak)

    def _record(self, given: RawLabels, entries: np.ndarray) -> None:
        """Mark the rows of a source's `entries` as labelled."""
        rows, first = given.rows_of(entries), not self.labelled.any()
        self._reviews.add(given, entries, entries[self.labelled[rows]], first)
        self.labelled[rows] = True
        self._sources.append(given)

    def _warn(self, message: str, advice: str) -> None:
        self.warnings.append((message, advice))

    def _settle(
        self, table: np.ndarray, sources: Sequence[Answered], spell: Callable[[Answered, int], str]
    ) -> None:
        """Mend the `table` as `settle` does, and tell of conflicts and of unlisted answers."""
        self._settled = found = settle(table, sources, spell)
        doubted = np.array([*found.conflicts, *found.unlisted], np.int64)
        self.labelled[doubted] = (table[doubted] >= 0).any(axis=1)
        self.notes += found.notes
        if self._listed:
            count = int(self.labelled.sum())
            self.warnings += self._listed.judge_unlisted(found.unlisted, count, self._origin)
        self.warnings += found.warnings

    def _check_weak(self, known: Collection[Any]) -> None:
        """Check the weak labels against the `known` keys, of the list or of the true labels."""
        self.notes += note_abstentions(self._weak)
        if self._listed:
            self.warnings += warn_of_unlisted(self._weak, known, self._listed.origin)
        else:
            self.warnings += check_sources(self._weak, known, int(self.labelled.sum()))

    def _align(self, places: Mapping[Any, int], classes: np.ndarray) -> None:
        """Put the votes and the list in the order of the `classes`, whose keys have `places`."""
        if self._listed:
            self.class_list = self._listed.described(
                sorted(places, key=places.__getitem__), classes
            )
        if self._weak:
            self.votes = as_votes(self._weak, places, len(self.labelled))
            if not self.votes.cast.nnz:
                self._warn("No weak label names a class.", "Check their columns.")
