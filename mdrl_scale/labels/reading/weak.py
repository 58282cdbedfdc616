"""Collect the columns of weak labels, check them against the classes, and make them `Votes`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reading.tag_cells import JOINT
from mdrl_scale.labels.votes import Votes
from mdrl_scale.text import listed

ABSTENTIONS = ("abstain", "abstained")
_MANY_VALUES = 20  # up to so many, a column's values may be classes however rare they are
_MOSTLY_DISTINCT = 0.9  # values for each vote, as in free text
_AMPLE_LABELS, _AMPLE_A_CLASS = 20, 5
_MOST_WARNINGS = 3
# For each distinct cell, the spelling of each class that it names by its key, or None to abstain.
Named = list[dict[Any, Any] | None]


@dataclass(frozen=True, eq=False)
class WeakColumn:
    """One source, with only the rows on which it votes."""

    name: str
    given: RawLabels  # with an entry for each of those
    rows: np.ndarray
    named: Named

    @classmethod
    def of(cls, name: str, given: RawLabels, named: Named) -> "WeakColumn":
        votes = np.array([*(one is not None for one in named), False])[given.index]
        rows = np.flatnonzero(votes).astype(np.min_scalar_type(-len(votes)))
        index = given.index[rows].astype(np.min_scalar_type(-len(named) - 1))
        return cls(name, replace(given, index=index), rows, named)

    @property
    def classes(self) -> dict[Any, Any]:
        """The spelling of each class that it names, by its key."""
        return {key: name for one in reversed(self.named) for key, name in (one or {}).items()}

    def voting_rows(self, classes: Collection[Any]) -> np.ndarray:
        """Return the rows of its votes for any of the `classes`, and of those for no tag at all."""
        counts = [one == {} or any(key in classes for key in one or ()) for one in self.named]
        return self.rows[np.array(counts, bool)[self.given.index]]

    def rows_by_class(self, places: Mapping[Any, int]) -> list[np.ndarray]:
        """Return the rows of its votes for each class, in the order of their `places`."""
        values: list[list[int]] = [[] for _ in places]
        for value, keys in enumerate(self.named):
            for key in places.keys() & (keys or ()):
                values[places[key]].append(value)
        votes = _of_columns(values, len(self.named)).tocsr()[self.given.index].tocsc()
        return [self.rows[votes.indices[start:stop]] for start, stop in pairwise(votes.indptr)]


def check_sources(
    columns: Sequence[WeakColumn], known: Collection[Any], labels: int
) -> list[tuple[str, str]]:
    """Refuse a column that holds no labels of this task, and warn of classes that no label has.

    `known` has the keys of the classes of the true labels, of which there are `labels`.
    """
    everything: dict[Any, Any] = {}
    is_ample = labels >= max(_AMPLE_LABELS, _AMPLE_A_CLASS * len(known))
    for column in columns:
        _refuse_free_values(column, known, is_ample)
        everything = column.classes | everything
    # The labels may have missed the rare class of a rule, and if they are few, some more.
    fewest = 2 if is_ample else max(2, len(known) // 2)
    groups = [(column.given.origin, column.classes) for column in columns]
    for origin, classes in (*groups, ("the weak labels", everything)):
        if labels >= _AMPLE_LABELS and len(classes) >= fewest and classes.keys().isdisjoint(known):
            raise InputError(
                f"The votes of {origin} are for {listed([*classes.values()], 5)}, and none of "
                f"these is a class of the labels, which are {listed([*known], 5)}. Spell them "
                "alike, or list the classes in data.classes, with the votes' as former names."
            )
    if not labels or not (new := [name for key, name in everything.items() if key not in known]):
        return []
    return [
        (
            f"Only weak labels name {listed(new)}, so no true label can check those classes.",
            "If they are classes, label a few of their rows. If not, list the classes in "
            "data.classes, and other votes abstain.",
        )
    ]


def _refuse_free_values(column: WeakColumn, known: Collection[Any], is_ample: bool) -> None:
    """Refuse a column of many new values that seldom repeat, or that ample labels never have."""
    new = {key: name for key, name in column.classes.items() if key not in known}
    if len(new) <= _MANY_VALUES:
        return
    votes = len(column.given.index)
    counts = np.bincount(column.given.index, minlength=len(column.named))
    uses = counts @ [len(one or ()) for one in column.named]
    new_uses = counts @ [sum(key in new for key in one or ()) for one in column.named]
    has_fractions = any(isinstance(key, float) and key % 1 != 0 for key in new)
    if has_fractions or len(new) > _MOSTLY_DISTINCT * uses or (is_ample and 2 * new_uses > uses):
        raise InputError(
            f"{column.given.origin} has {len(new):,} different values in {votes:,} votes, such as "
            f"{listed([*new.values()], 3)}, so it seems to hold texts, ids or scores. Weak labels "
            "must name classes: leave it out of them, or list the classes in data.classes."
        )


def note_abstentions(columns: Sequence[WeakColumn]) -> list[str]:
    """Return a note on the values that were taken to abstain, since one could be a class."""
    values = dict.fromkeys(
        str(value).strip().removeprefix(JOINT)
        for column in columns
        for value, named in zip(column.given.values, column.named, strict=True)
        if named is None and column.given.columns is None
    )
    note = f"Weak labels of {listed([*values])} abstain. To make one a class, list the classes."
    return [note] if values else []


def warn_of_unlisted(
    columns: Sequence[WeakColumn], known: Collection[Any], origin: str
) -> list[tuple[str, str]]:
    """Warn of the votes for classes outside the list of that `origin`, whose keys are `known`."""
    found = []
    for column in columns:
        if outside := [name for key, name in column.classes.items() if key not in known]:
            found.append(f"{listed(outside, 5)} in {column.name!r}")
    if not found:
        return []
    more = len(found) - _MOST_WARNINGS
    return [
        (
            f"Votes for classes that {origin} does not list are ignored: "
            f"{'; '.join(found[:_MOST_WARNINGS])}{f'; and in {more:,} more columns' * (more > 0)}.",
            "To count them, list each as a class, or in the column `former` of the class that it "
            "means.",
        )
    ]


def as_votes(columns: Sequence[WeakColumn], places: Mapping[Any, int], total: int) -> Votes:
    """Return the votes on `total` rows. `places` has each class's number by its key."""
    cast = _of_columns([column.voting_rows(places) for column in columns], total).tocsr()
    named = _of_columns([rows for one in columns for rows in one.rows_by_class(places)], total)
    return Votes([column.name for column in columns], cast, named.tocsr())


def _of_columns(columns: Sequence[Any], height: int) -> sp.csc_array:
    """Return a matrix that is true at the given rows of each column."""
    ends = np.cumsum([0, *map(len, columns)])
    dtype = np.int32 if max(ends[-1], height) < 2**31 else np.int64
    rows = np.concatenate([[], *columns], dtype=dtype, casting="unsafe")
    parts = np.ones(len(rows), bool), rows, ends.astype(dtype)
    return sp.csc_array(parts, shape=(height, len(columns)))
