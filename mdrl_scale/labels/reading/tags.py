"""Turn several labels a row, as people give them, into a table of 1, 0, and -1 for unknown."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data.formats.cells import MISSING
from mdrl_scale.data.formats.lists import NO_TAGS, join_tags, printed_list
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.collector import Collector
from mdrl_scale.labels.reading.conflicts import UNLISTED, Answered
from mdrl_scale.labels.reading.listed import Listed
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reading.separators import Unclear, split_cells
from mdrl_scale.labels.reading.spellings import class_key, respellings
from mdrl_scale.labels.reading.tag_cells import JOINT, NO_LABEL, NONE, YES_OR_NO, check_labels
from mdrl_scale.labels.reading.weak import ABSTENTIONS, Named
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
        self,
        rows: int,
        marker: Any,
        *,
        merge: bool = True,
        separator: str | None = None,
        class_list: Listed | None = None,
    ) -> None:
        super().__init__(rows, class_list)
        self._marker, self._merge = None if marker is None else class_key(marker, True), merge
        self._key, self._separator = cache(partial(class_key, merge=merge)), separator
        self._names: dict[Any, str] = {}  # by key, as first spelt
        self._keys: list[Any] = []  # of the table's columns
        self._said: list[_Said] = []  # by each source
        if class_list:
            self._names = dict(zip(class_list.entries, class_list.names, strict=True))
            class_list.refuse_marker(self._marker)

    @classmethod
    def named(cls, names: np.ndarray, rows: int, marker: Any) -> "Tags":
        """Return a collector that is ready for `truth`, as if `finish` had given those names."""
        tags = cls(rows, marker)
        tags._names = {class_key(str(name), True): str(name) for name in names}
        tags._keys = list(tags._names)
        return tags

    def add(self, given: RawLabels) -> None:
        earlier = len(self._names)
        given = self._by_listed_names(given)
        said = self._read(given, self._names)
        if earlier and not self._listed and (new := list(self._names.values())[earlier:]):
            self.notes.append(
                f"{given.origin} brings new labels: {listed(new)}. Check the spelling."
            )
            for name in (name for name in new if class_key(name, True) in NONE):
                message = f"{name!r} in {given.origin} is read as a new label."
                self._warn(message, f"If no label applies, write {NO_TAGS}.")
        if given.columns is None:
            self._warn_of_markers(given, said)
        entries = _answered(given, said)
        self._record(given, entries)
        self._said.append(said)
        if len(entries) == len(self.labelled) and self._marker is None and given.columns is None:
            self._warn_of_empty_lists(given, said)

    def finish(
        self, *, need_labels: bool, ids: pa.Array | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the table and its tags, which are sorted unless they came as columns."""
        origin = self._origin
        by_column = bool(self._sources and self._sources[0].columns)
        keys = self._used_tags()
        check_labels(len(keys), origin)
        whole = all(type(key) is int for key in keys)
        names = np.array(keys, int) if whole else np.array([self._names[key] for key in keys], str)
        order = np.arange(len(names)) if by_column else np.argsort(names, kind="stable")
        self._keys = [keys[place] for place in order]
        pairs = zip(self._sources, self._said, strict=True)
        sources = [self._encoded(given, said, is_strict=True) for given, said in pairs]
        y = self._table(sources)
        self._settle(y, sources, self._spelt)
        if self._listed:  # a row may have answered only in columns that are not listed
            self.labelled[self.labelled] = (y[self.labelled] >= 0).any(axis=1)
        self._align({key: place for place, key in enumerate(self._keys)}, names[order])
        if need_labels and not (self._has_hints and keys):
            self._check(y, names[order], origin)
        if need_labels and self.labelled.any():
            self._tell_of_counts((y[(y >= 0).all(axis=1)] == 1).sum(axis=1), origin, by_column)
        return y, names[order]

    def truth(self, given: RawLabels, setting: str = "data.truth: ") -> np.ndarray:
        """Return the table of the true tags, leaving out a tag that no given label has."""
        seen, given = dict(self._names), self._by_listed_names(given)
        said = self._read(given, seen)
        named = {key for one in said for key in one or ()}
        if named and self._keys and named.isdisjoint(self._keys):
            raise InputError(
                f"{setting}{given.origin} holds {listed([seen[key] for key in named], 5)}, and "
                f"none of these is one of the labels, which are {listed(self._keys, 5)}."
            )
        return self._table([self._encoded(given, said)])

    def _by_listed_names(self, given: RawLabels) -> RawLabels:
        """Name numbered columns of yes and no by the list, if it has a name for each."""
        names = self._listed.names if self._listed else []
        numbers = [str(place) for place in range(len(names))]
        if not self._listed or given.columns != numbers:
            return given
        are_names = self._listed.entries.keys() & self._tag_keys(numbers, {}).values()
        return given if are_names else replace(given, columns=names)

    def _named_by(self, given: RawLabels) -> Named:
        seen, known = dict(self._names), set(self._names)
        said = self._read(self._by_listed_names(given), seen)
        abstentions = [{word: 1} for word in ABSTENTIONS if word not in known]
        return [
            None if one is None or one in abstentions else {k: seen[k] for k in one if one[k]}
            for one in said
        ]

    def _used_tags(self) -> list[Any]:
        """Return the keys of the listed tags, or else of all that a label or a vote names."""
        if not self._listed:
            self._check_weak(self._names)
            for column in self._weak:
                self._names |= {k: v for k, v in column.classes.items() if k not in self._names}
            return list(self._names)
        keys = self._listed.entries
        self._check_weak(keys)
        columns = [self._tag_keys(given.columns or (), {}) for given in self._sources]
        for given, own in zip(self._sources, columns, strict=True):
            self.warnings += self._listed.judge_columns([*own.values()], given.origin)
        # A program that gives a table expects predictions in the order of its columns.
        first = [key for own in columns[:1] for key in own.values() if key in keys]
        return list(dict.fromkeys([*first, *keys]))

    def _spelt(self, source: Answered, entry: int) -> str:
        said = self._said[[one is source.given for one in self._sources].index(True)]
        tags = said[source.given.index[entry]] or {}
        return join_tags([self._names[key] for key, answer in tags.items() if answer])

    def _read(self, given: RawLabels, names: dict[Any, str]) -> _Said:
        """Return what each distinct cell says, and add its new tags to `names`."""
        cells = [str(value) for value in given.values]
        if given.columns is not None:
            keys = self._tag_keys(given.columns, names)
            if len(set(map(self._key, given.columns))) < len(given.columns):
                raise InputError(f"{given.origin} names one label twice. Give each column once.")
            return [self._yes_or_no(given, place, [*keys.values()]) for place in range(len(cells))]
        places = [place for place, cell in enumerate(cells) if not self._is_marker(cell)]
        tags = self._split(given, places, names)
        keys = self._tag_keys(dict.fromkeys(chain(*tags)), names, may_respell=True)
        said: _Said = [None] * len(cells)
        for place, own in zip(places, tags, strict=True):
            said[place] = {keys[tag]: 1 for tag in own}
        return said

    def _tag_keys(
        self, tags: Collection[str], names: dict[Any, str], may_respell: bool = False
    ) -> dict[str, Any]:
        """Return the key of each tag as written, and add those that are new to `names`."""
        same = respellings(tags, names, self._merge) if may_respell else {}
        same = self._listed.aliases(tags) if self._listed else same
        keys = {tag: same.get(self._key(tag), self._key(tag)) for tag in tags}
        for tag, key in keys.items():
            names.setdefault(key, " ".join(tag.split()) if self._merge else tag.strip())
        return keys

    def _split(self, given: RawLabels, places: list[int], names: dict[Any, str]) -> list[list[str]]:
        """Return the tags of the distinct cells at those places."""

        known = {*names, *(self._listed.aliases(()) if self._listed else ())}

        def parted(cell: str) -> str | list[str]:
            if cell.startswith(JOINT):
                return [tag for tag in cell.split(JOINT) if tag.strip()]
            items = None if self._key(cell) in known else printed_list(cell)
            return cell if items is None else items

        cells = [parted(str(given.values[place])) for place in places]
        try:
            typed = given.reasons is not None
            return split_cells(cells, known, self._key, self._separator, typed=typed)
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
        is_usual &= not (self._listed and key in self._listed.entries)
        return key == self._marker or (self._marker != "" and is_usual)

    def _yes_or_no(self, given: RawLabels, place: int, keys: list[Any]) -> dict[Any, int] | None:
        said, cells = dict[Any, int](), given.values[place].split(JOINT)[1:]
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
                said[key] = max(answer, said.get(key, 0))  # the list may have merged two columns
        return said or None

    def _encoded(self, given: RawLabels, said: _Said, is_strict: bool = False) -> Answered:
        """Give each distinct cell a line of the table. If `is_strict`, other tags void a list."""
        columns = {key: column for column, key in enumerate(self._keys)}
        lines = np.full((len(said) + 1, len(columns)), -1, np.int8)
        for line, answers in zip(lines, said, strict=False):
            if answers is not None and given.columns is None:
                line[:] = 0
            for key, answer in (answers or {}).items():
                if key in columns:
                    line[columns[key]] = answer
                elif is_strict and given.columns is None:
                    line[:] = UNLISTED
                    break
        return Answered(given, lines)

    def _table(self, sources: Iterable[Answered]) -> np.ndarray:
        """Return the last answer in each cell."""
        y = np.full((len(self.labelled), len(self._keys)), -1, np.int8)
        for source in sources:
            given, entries, rows = source.given, source.entries, source.rows
            new = source.cells(entries)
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
