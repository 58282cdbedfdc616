"""Turn several labels a row, as people give them, into a table of 1, 0, and -1 for unknown."""

from collections.abc import Iterable
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data.formats.cells import MISSING
from mdrl_scale.data.formats.lists import NO_TAGS, printed_list
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.collector import Collector
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reading.separators import Unclear, split_cells
from mdrl_scale.labels.reading.spellings import class_key, respellings
from mdrl_scale.labels.reading.tag_cells import JOINT, NO_LABEL, NONE, YES_OR_NO, check_labels
from mdrl_scale.text import listed

_TELLING_ROWS = 20
# For each distinct cell, a 1 or 0 by the key of each label, or None if the cell says nothing.
_Said = list[dict[Any, int] | None]


class Tags(Collector):
    """Collects a yes, a no or nothing for each row and tag.

    A list of tags says no to every other label. A column of yes and no speaks of its own alone. An
    answer that repeats a suspect's tags only confirms what was known, so unknown cells stay so.
    """

    def __init__(
        self, rows: int, marker: Any, *, merge: bool = True, separator: str | None = None
    ) -> None:
        super().__init__(rows)
        self._marker, self._merge = None if marker is None else class_key(marker, True), merge
        self._key, self._separator = cache(partial(class_key, merge=merge)), separator
        self._names: dict[Any, str] = {}  # by key, as first spelt
        self._keys: list[Any] = []  # of the table's columns
        self._said: list[_Said] = []  # by each source

    @classmethod
    def named(cls, names: np.ndarray, rows: int, marker: Any) -> "Tags":
        """Return a collector that is ready for `truth`, as if `finish` had given those names."""
        tags = cls(rows, marker)
        tags._names = {class_key(str(name), True): str(name) for name in names}
        tags._keys = list(tags._names)
        return tags

    def add(self, given: RawLabels) -> None:
        earlier = len(self._names)
        said = self._read(given, self._names)
        if earlier and (new := list(self._names.values())[earlier:]):
            self.notes.append(
                f"{given.origin} brings new labels: {listed(new)}. Check the spelling."
            )
            for name in (name for name in new if class_key(name, True) in NONE):
                message = f"{name!r} in {given.origin} is read as a new label."
                self._warn(message, f"If no label applies, write {NO_TAGS}.")
        if given.columns is None:
            self._warn_of_markers(given, said)
        entries = _answered(given, said)
        self._record(given, entries, first=not earlier)
        self._said.append(said)
        if len(entries) == len(self.labelled) and self._marker is None and given.columns is None:
            self._warn_of_empty_lists(given, said)

    def finish(
        self, *, need_labels: bool, ids: pa.Array | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the table and its tags, which are sorted unless they came as columns."""
        origin = self._origin
        check_labels(len(self._names), origin)
        whole = all(type(key) is int for key in self._names)
        keys = list(self._names)
        names = np.array(keys, int) if whole else np.array(list(self._names.values()), str)
        by_column = bool(self._sources and self._sources[0].columns)
        order = np.arange(len(names)) if by_column else np.argsort(names, kind="stable")
        self._keys = [keys[place] for place in order]
        y = self._table(zip(self._sources, self._said, strict=True))
        if need_labels:
            self._check(y, names[order], origin)
            self._tell_of_counts((y[(y >= 0).all(axis=1)] == 1).sum(axis=1), origin, by_column)
        return y, names[order]

    def truth(self, given: RawLabels, setting: str = "data.truth: ") -> np.ndarray:
        """Return the table of the true tags, leaving out a tag that no given label has."""
        seen = dict(self._names)
        said = self._read(given, seen)
        named = {key for one in said for key in one or ()}
        if named and self._keys and named.isdisjoint(self._keys):
            raise InputError(
                f"{setting}{given.origin} holds {listed([seen[key] for key in named], 5)}, and "
                f"none of these is one of the labels, which are {listed(self._keys, 5)}."
            )
        return self._table([(given, said)])

    def _read(self, given: RawLabels, names: dict[Any, str]) -> _Said:
        """Return what each distinct cell says, and add its new tags to `names`."""

        def key_of(name: str) -> Any:
            key = self._key(name)
            names.setdefault(key, " ".join(name.split()) if self._merge else name.strip())
            return key

        cells = [str(value) for value in given.values]
        if given.columns is not None:
            keys = [key_of(name) for name in given.columns]
            if len(set(keys)) < len(keys):
                raise InputError(f"{given.origin} names one label twice. Give each column once.")
            return [self._yes_or_no(given, place, keys) for place in range(len(cells))]
        places = [place for place, cell in enumerate(cells) if not self._is_marker(cell)]
        tags = self._split(given, places, names)
        same = respellings({*chain(*tags)}, names, self._merge)
        said: _Said = [None] * len(cells)
        for place, own in zip(places, tags, strict=True):
            keys = [same[key] if (key := self._key(tag)) in same else key_of(tag) for tag in own]
            said[place] = dict.fromkeys(keys, 1)
        return said

    def _split(self, given: RawLabels, places: list[int], names: dict[Any, str]) -> list[list[str]]:
        """Return the tags of the distinct cells at those places."""

        def parted(cell: str) -> str | list[str]:
            if cell.startswith(JOINT):
                return [tag for tag in cell.split(JOINT) if tag.strip()]
            items = None if self._key(cell) in names else printed_list(cell)
            return cell if items is None else items

        cells = [parted(str(given.values[place])) for place in places]
        try:
            typed = given.reasons is not None
            return split_cells(cells, names, self._key, self._separator, typed=typed)
        except Unclear as doubt:
            place, mark = places[doubt.args[0]], doubt.args[1]
        value = {" ": "space", "\t": "tab"}.get(mark, f"\"'{mark}'\"")
        setting = "write ; in its place" if mark == "\n" else f"set data.separator={value}"
        raise InputError(
            f"{given.where_is(place)}: {mark!r} in {given.values[place]!r} could part tags, or be "
            f"part of a name. If it parts them in all cells, {setting}. If not, use one mark "
            "between tags, and name it, as in data.separator=\"';'\". From Python, give a list of "
            "tags for each row."
        )

    def _is_marker(self, cell: str) -> bool:
        key = class_key(cell.removeprefix(JOINT), True)
        is_usual = key in NO_LABEL or key in (-1, "[nan]", "[null]")
        return key == self._marker or (self._marker != "" and is_usual)

    def _yes_or_no(self, given: RawLabels, place: int, keys: list[Any]) -> dict[Any, int] | None:
        said, cells = {}, given.values[place].split(JOINT)[1:]
        for key, name, cell in zip(keys, given.columns or (), cells, strict=True):
            word = class_key(cell, True)
            answer = -1 if word in MISSING or word == self._marker else YES_OR_NO.get(word)
            if answer is None:
                raise InputError(
                    f"{given.where_is(place)}, column {name!r}: "
                    f"{cell!r} is neither yes nor no. Write 1 or 0, yes or no, or true or false. "
                    "Leave it empty, or write -1, where it is unknown."
                )
            if answer >= 0:
                said[key] = answer
        return said or None

    def _table(self, sources: Iterable[tuple[RawLabels, _Said]]) -> np.ndarray:
        y = np.full((len(self.labelled), len(self._keys)), -1, np.int8)
        columns = {key: column for column, key in enumerate(self._keys)}
        for given, said in sources:
            lines = np.full((len(said), len(columns)), -1 if given.columns else 0, np.int8)
            for line, answers in zip(lines, said, strict=True):
                for key, answer in (answers or {}).items():
                    if key in columns:
                        line[columns[key]] = answer
            entries = _answered(given, said)
            rows, new = given.rows_of(entries), lines[given.index[entries]]
            if given.reasons is not None and given.columns is None:
                asked = given.reasons[entries] == "suspect_label"
                as_before = ((new == 1) == (y[rows] == 1)).all(axis=1) & (y[rows] >= 0).any(axis=1)
                new[asked & as_before] = -1
            y[rows] = np.where(new < 0, y[rows], new)
        return y

    def _check(self, y: np.ndarray, names: np.ndarray, origin: str) -> None:
        known = y[self.labelled]
        yes, no = (known == 1).any(axis=0), (known == 0).any(axis=0)
        if not (yes & no).any():
            raise InputError(
                f"There is nothing to learn from {origin}: no label has both a row that has it and "
                "a row that does not. Label more rows; task=suggest picks good ones. If 1 and -1 "
                "mean yes and no, write 0 for no."
            )
        if unknown := names[~(yes | no)].tolist():
            raise InputError(
                f"No row of {origin} says yes or no to {listed(unknown)}. Fill in some, or leave "
                "it out of the labels."
            )
        if alike := names[yes != no].tolist():
            self._warn(
                f"All the labelled rows agree on {listed(alike)}, so every row gets that.",
                "Label some rows that differ.",
            )

    def _tell_of_counts(self, counts: np.ndarray, origin: str, by_column: bool) -> None:
        """Warn if the `counts` of tags in the wholly known rows suggest a misunderstanding."""
        if len(counts) >= _TELLING_ROWS and (counts == 1).all():
            message = f"Each labelled row of {origin} has exactly one label."
            advice = "If that must be so, give one class a row; of one-hot rows, the argmax."
            self._warn(message, advice)
        elif counts.all() and not by_column and not self.labelled.all():
            self.notes.append(
                f"Every labelled row of {origin} has a label, so nearly all rows will get one. An "
                f"empty cell means not yet labelled: where no label applies, write {NO_TAGS}."
            )

    def _warn_of_markers(self, given: RawLabels, said: _Said) -> None:
        for cell, tags in zip(given.values, said, strict=True):
            name = str(cell).removeprefix(JOINT)
            if tags is None and self._key(name) in self._names:
                message = f"{name!r} alone in a cell of {given.origin} is read as not yet labelled."
                advice = "It is a label in other cells. To keep it, set data.unlabelled=\"''\"."
                self._warn(message, advice)

    def _warn_of_empty_lists(self, given: RawLabels, said: _Said) -> None:
        empty = int(np.array([one == {} for one in said])[given.index].sum())
        if 2 * empty > len(given.index):
            self._warn(
                f"Every row of {given.origin} counts as labelled: its {empty:,} empty lists "
                "say that no label applies.",
                f"If they mean not yet labelled, set data.unlabelled=\"'{NO_TAGS}'\".",
            )


def _answered(given: RawLabels, said: _Said) -> np.ndarray:
    """Return the entries that say anything."""
    return np.flatnonzero(np.array([*(one is not None for one in said), False])[given.index])
