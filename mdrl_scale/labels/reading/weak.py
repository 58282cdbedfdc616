"""Collect the columns of weak labels, check them against the classes, and make them `Votes`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.raw import RawLabels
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
    given: RawLabels  # its `rows` are those
    named: Named

    @classmethod
    def of(cls, name: str, given: RawLabels, named: Named) -> "WeakColumn":
        votes = np.array([*(one is not None for one in named), False])[given.index]
        rows = np.flatnonzero(votes).astype(np.min_scalar_type(-len(votes)))
        index = given.index[rows].astype(np.min_scalar_type(-len(named) - 1))
        return cls(name, replace(given, rows=rows, index=index), named)

    @property
    def classes(self) -> dict[Any, Any]:
        """The spelling of each class that it names, by its key."""
        return {key: name for one in reversed(self.named) for key, name in (one or {}).items()}


def check_sources(
    columns: Sequence[WeakColumn], known: Collection[Any], labels: int
) -> list[tuple[str, str]]:
    """Refuse a column that holds no labels of this task, and warn of classes that no label has.

    `known` has the keys of the classes of the true labels, of which there are `labels`.
    """
    everything: dict[Any, Any] = {}
    is_ample = labels >= max(_AMPLE_LABELS, _AMPLE_A_CLASS * len(known))
    for column in columns:
        _refuse_free_values(column, known)
        everything = column.classes | everything
    # A rule that names one class may name a rare one, which the labels have missed.
    groups = [(column.given.origin, column.classes) for column in columns]
    for origin, classes in (*groups, ("the weak labels", everything)):
        if is_ample and len(classes) > 1 and classes.keys().isdisjoint(known):
            raise InputError(
                f"There is {listed([*classes.values()], 5)} in {origin}, and none of these is a "
                f"class of the labels, which are {listed([*known], 5)}. Spell the votes as the "
                "labels, or list the classes in data.classes with the votes' names as former names."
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


def _refuse_free_values(column: WeakColumn, known: Collection[Any]) -> None:
    new = {key: name for key, name in column.classes.items() if key not in known}
    votes = len(column.given.index)
    counts = np.bincount(column.given.index, minlength=len(column.named))
    uses = sum(count * len(one or ()) for count, one in zip(counts, column.named, strict=True))
    has_fractions = any(isinstance(key, float) and key % 1 != 0 for key in new)
    if len(new) > _MANY_VALUES and (has_fractions or len(new) > _MOSTLY_DISTINCT * uses):
        raise InputError(
            f"{column.given.origin} has {len(new):,} different values in {votes:,} votes, such as "
            f"{listed([*new.values()], 3)}, so it seems to hold texts, ids or scores. Weak labels "
            "must name classes: leave it out of them, or list the classes in data.classes."
        )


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
    width = len(places)
    cast, named = [], []
    for column in columns:
        own = [[places[key] for key in one or () if key in places] for one in column.named]
        # A vote for no tag at all is a vote, unlike one for unlisted classes alone.
        counts = [bool(kept) or one == {} for kept, one in zip(own, column.named, strict=True)]
        index, rows = column.given.index, column.given.rows
        assert rows is not None
        cast.append(rows[np.array(counts, bool)[index]])
        voters: list[list[int]] = [[] for _ in range(width)]
        for value, classes in enumerate(own):
            for place in classes:
                voters[place].append(value)
        by_value = _of_columns(voters, len(own)).tocsr()
        by_class = by_value[index].tocsc()
        named += np.split(rows[by_class.indices], by_class.indptr[1:-1]) if width else []
    matrices = (_of_columns(one, total).tocsr() for one in (cast, named))
    return Votes([column.name for column in columns], *matrices)


def _of_columns(columns: Sequence[Any], height: int) -> sp.csc_array:
    """Return a matrix that is true at the given rows of each column."""
    ends = np.cumsum([0, *map(len, columns)])
    dtype = np.int32 if max(ends[-1], height) < 2**31 else np.int64
    rows = np.concatenate([[], *columns], dtype=dtype, casting="unsafe")
    parts = np.ones(len(rows), bool), rows, ends.astype(dtype)
    return sp.csc_array(parts, shape=(height, len(columns)))
