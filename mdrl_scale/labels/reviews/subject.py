"""Describe what a run labels, so that a later run can tell whether it labels the same thing.

Paths say nothing of that: a file may be renamed, or filled with other rows. A sample of rows does.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.labels.reading.spellings import class_key
from mdrl_scale.labels.reviews.fingerprinting import take_fingerprints
from mdrl_scale.labels.reviews.fingerprints import Fingerprint
from mdrl_scale.labels.reviews.following import known_parts
from mdrl_scale.labels.reviews.row_content import RowContent
from mdrl_scale.store import content_key
from mdrl_scale.text import folded

_SAMPLE = 64  # rows or edges
_FEWEST = 3  # of the sample that must be left, since one or two may agree by chance
_UNEDITED = 0.9  # of the sample, for rows with no ids to count as still in their places


class Likeness(IntEnum):
    """How today's rows compare with those of an earlier run."""

    OTHER = 0
    MOVED = 1  # they are still there, and only their content finds them
    SAME = 2  # their ids, or their numbers, name the same rows


@dataclass(frozen=True)
class Subject:
    """The rows that a run labelled, and the question that it asked of them."""

    key: str  # of the features
    id: str | None
    label: list[str]
    target: str
    names: list[str] = field(default_factory=list)  # of the sample's rows
    marks: list[str] = field(default_factory=list)  # what shows that they are the same rows
    classes: list[str] = field(default_factory=list)
    lineage: str = ""  # changes when plain labels are replaced by unlike ones


class Rows(Protocol):
    """Today's rows, as evidence. Its methods are collectives."""

    @property
    def key(self) -> str: ...

    @property
    def names(self) -> list[str]:
        """The ids or numbers of a sample."""

    def marks(self) -> list[str]:
        """Return something of each row of the sample that other data would not have."""

    def likeness(self, then: Subject) -> Likeness:
        """Compare them with an earlier sample."""


class Recogniser:
    """Compares today's run with the `subjects` of earlier ones, each at most once."""

    def __init__(self, rows: Rows, settings: DataSettings, subjects: dict[str, Subject]) -> None:
        self.classes: list[str] = []  # of today's labels that are no answers, if they say
        self.lineage: str | None = None  # as in `Subject`, once it is known
        self.likeness: dict[str, int] = {}  # by subject, once it has concluded
        self._rows, self._subjects = rows, subjects
        self._of_rows: dict[str, Likeness] = {}
        self._name = ""
        self._now = Subject(
            rows.key, settings.id, settings.label_columns, settings.target, rows.names
        )

    def go_on(self, among: Collection[str]) -> None:
        """A collective: where today's `classes` or `lineage` are open, take the latest subject's.

        That is the latest one `among` these names with which today's run agrees otherwise.
        """
        names = (name for name in reversed(self._subjects) if name in among and self._compare(name))
        latest = next(map(self._subjects.__getitem__, names), self._now)
        self.classes = self.classes or latest.classes
        self.lineage = latest.lineage if self.lineage is None else self.lineage

    def lineage_of(self, names: list[str]) -> str | None:
        """A collective: return the lineage of the last of these subjects that is like today's."""
        return next((self._subjects[n].lineage for n in reversed(names) if self._compare(n)), None)

    def best_of(self, names: list[str]) -> Likeness:
        """A collective: compare today's run with the likest of these subjects."""
        best = Likeness.OTHER
        for name in reversed(names):
            best = best if best == Likeness.SAME else max(best, self._compare(name))
        return best

    def conclude(self, last: str, before: Mapping[str, int]) -> None:
        """A collective: describe today's subject. The `last` run found the likeness `before`."""
        step = self._compare(last)
        self.likeness = {name: min(step, then) for name, then in before.items()}
        self.likeness |= {name: self._compare(name) for name in self._of_rows}
        for name, then in reversed(self._subjects.items()):
            if self._has_rows_of(then) and then.names == self._now.names and self._compare(name):
                self._name, self._now = name, then
                return
        self._now = replace(self._now, marks=self._rows.marks(), lineage=self.lineage or "")
        self._name = content_key(self._now, self.classes)[:8]

    def add_subject(self, classes: Iterable[object]) -> str:
        """Add today's subject, which turned out to have these classes, and return its name."""
        now = replace(self._now, classes=sorted({*self._now.classes, *map(class_name, classes)}))
        # An earlier release recorded no sample, so today's stands in where the rows are the same.
        bare = [n for n, then in self._subjects.items() if self.likeness.get(n) and not then.names]
        self._subjects.pop(self._name, None)  # so that the latest comes last
        self._subjects.update(dict.fromkeys([*bare, self._name], now))
        self.likeness[self._name] = Likeness.SAME
        return self._name

    def _compare(self, name: str) -> Likeness:
        then, now = self._subjects.get(name), self._now
        if then is None or _question(then) != _question(now):
            return Likeness.OTHER
        if self.lineage not in (None, then.lineage):
            return Likeness.OTHER
        # Labels that share no class with the earlier ones answer another question.
        if self.classes and then.classes and {*then.classes}.isdisjoint(self.classes):
            return Likeness.OTHER
        if name not in self._of_rows:
            is_same = self._has_rows_of(then)
            self._of_rows[name] = Likeness.SAME if is_same else self._rows.likeness(then)
        return self._of_rows[name]

    def _has_rows_of(self, then: Subject) -> bool:
        now = self._now
        return (then.key, then.id) == (now.key, now.id) and then.names in ([], now.names)


def class_name(name: object) -> str:
    """Spell a class so that its type, case and spacing do not matter."""
    return str(class_key(str(name).removesuffix(".0"), True))


def _question(subject: Subject) -> tuple[str, set[str]]:
    return subject.target, set(map(folded, subject.label))


@dataclass(frozen=True)
class TableRows:
    """The rows of a table or an array, which are known by the hashes of their cells."""

    content: RowContent
    index: RowIndex
    key: str

    @property
    def names(self) -> list[str]:
        return _names(self.index, _spread(self.index.count))

    def marks(self) -> list[str]:
        rows, is_numbered = _spread(self.index.count), self.index.ids is None
        prints = take_fingerprints(self.content, self.key, rows, count_alike=is_numbered)
        return [one.as_cell() for one in prints]

    def likeness(self, then: Subject) -> Likeness:
        prints = [one for one in map(Fingerprint.from_cell, then.marks) if one]
        if not prints or not (parts := known_parts(prints[0], self.content)[0]):
            return Likeness.OTHER
        wanted = np.array([[one.features[part.tag] for part in parts] for one in prints], np.uint64)
        rows, is_numbered = self.index.match(pa.array(then.names)), prints[0].alike > 0
        if _enough(left := rows >= 0):
            agree = (self.content.hashes(parts, rows[left]) == wanted[left]).any(axis=0)
            if (same := _unchanged(wanted[left], agree)).any():
                # A row that is added or deleted renumbers all after it, so the last one shows it.
                in_place = same[-1] and same.mean() >= _UNEDITED
                return Likeness.SAME if in_place or not is_numbered else Likeness.MOVED
        if not is_numbered:
            return Likeness.OTHER
        found = self.content.search(parts, wanted, len(parts))
        # Where columns have few values, any data has lookalikes, but seldom equally many.
        same = np.array([len(a.rows) == b.alike for a, b in zip(found, prints, strict=True)])
        expected = len(prints) * min(1, self.index.count / prints[0].rows)
        return Likeness.MOVED if _enough(same) and 2 * same.sum() > expected else Likeness.OTHER


@dataclass(frozen=True)
class GraphRows:
    """The nodes of a graph with no features, which are known by their edges."""

    edges: Any  # scipy CSR
    index: RowIndex

    @property
    def key(self) -> str:
        return content_key(self.edges.indptr, self.edges.indices)

    @property
    def names(self) -> list[str]:
        sources = np.searchsorted(self.edges.indptr, _spread(self.edges.nnz), "right") - 1
        return _names(self.index, sources)

    def marks(self) -> list[str]:
        return _names(self.index, self.edges.indices[_spread(self.edges.nnz)])

    def likeness(self, then: Subject) -> Likeness:
        ends = [self.index.match(pa.array(one, pa.string())) for one in (then.names, then.marks)]
        if not _enough(left := np.minimum(*ends) >= 0):
            return Likeness.OTHER
        linked = np.asarray(self.edges[ends[0][left], ends[1][left]]) != 0
        return Likeness.SAME if linked.mean() > 0.5 else Likeness.OTHER


@dataclass(frozen=True)
class FixedRows:
    """Rows that never change, as the demo's."""

    key: str
    names: list[str] = field(default_factory=list)

    def marks(self) -> list[str]:
        return []

    def likeness(self, then: Subject) -> Likeness:
        return Likeness.OTHER


def _unchanged(wanted: np.ndarray, agree: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that are as they were, which is all False unless most are.

    A few columns may have been rewritten. The others must then tell the rows apart, since a
    column that is mostly zero agrees with any data.
    """
    steady = agree.mean(axis=0) > 0.5
    same = agree[:, steady].all(axis=1) & (steady.mean() > 0.5)
    told_apart = len(np.unique(wanted[same][:, steady], axis=0)) if same.any() else 0
    return same & (same.mean() > 0.5) & (2 * told_apart > len(np.unique(wanted, axis=0)))


def _enough(mask: np.ndarray) -> bool:
    return bool(mask.any() and mask.sum() >= min(_FEWEST, len(mask)))


def _spread(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _SAMPLE)).astype(np.int64)


def _names(index: RowIndex, rows: np.ndarray) -> list[str]:
    names = pa.array(rows) if index.ids is None else index.ids.take(rows)
    return names.cast(pa.large_string()).to_pylist()
