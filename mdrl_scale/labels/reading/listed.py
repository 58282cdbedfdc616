"""The classes that the user lists, and which spellings and former names stand for each."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.lists import split_tags
from mdrl_scale.errors import InputError
from mdrl_scale.labels.class_list import ClassList
from mdrl_scale.labels.reading.spellings import class_key, respellings
from mdrl_scale.text import listed


@dataclass(frozen=True)
class Entry:
    """One class of the list, as written."""

    name: Any
    description: str = ""
    former: Sequence[Any] = ()


class Listed:
    """A checked list of classes. Each is known by the `class_key` of its name."""

    def __init__(
        self, entries: Sequence[Entry], origin: str, *, merge: bool, from_text: bool
    ) -> None:
        """`from_text` says that the type of the names is yet to be guessed."""
        self.origin, self.from_text, self._merge = origin, from_text, merge
        self.entries: dict[Any, Entry] = {}
        self._renamed: dict[Any, Any] = {}  # the key of each former name, to that of its class
        for entry in entries:
            if (other := self.entries.setdefault(class_key(entry.name, merge), entry)) is not entry:
                also = "" if other.name == entry.name else f", also as {entry.name!r}"
                raise InputError(f"{origin} lists {other.name!r} twice{also}. Give it one line.")
        if len(entries) < 2:
            has = f"only {entries[0].name!r}" if entries else "no class"
            raise InputError(f"{origin} lists {has}. List at least two, each on its own.")
        if len(entries) > limits.MOST_CLASSES:
            raise InputError(
                f"{origin} lists {len(entries):,} classes, and the limit is "
                f"{limits.MOST_CLASSES:,}. Is it the right file?"
            )
        for key, entry in self.entries.items():
            for name in entry.former:
                self._add_former(name, key)

    def aliases(self, values: Collection[Any], are_numbers: bool = False) -> dict[Any, Any]:
        """Map the keys of former names, and of the `values` that are respelt, to listed keys."""
        same = respellings(values, [*self.entries, *self._renamed], self._merge, are_numbers)
        return self._renamed | {key: self._renamed.get(to, to) for key, to in same.items()}

    def refuse_marker(self, marker: Any) -> None:
        """Refuse a list that has the class whose key is the `marker` for no label."""
        if entry := self.entries.get(marker):
            raise InputError(
                f"{self.origin} lists {entry.name!r}, which data.unlabelled (`unlabelled` in "
                "Python) says is no label. Take it out of one of the two."
            )

    def renaming_notes(self, values: Collection[Any], origin: str) -> list[str]:
        """Return a note on those of a source's `values` that are former names, if any are."""
        former = [value for value in values if class_key(value, self._merge) in self._renamed]
        note = f"Renamed {listed(former)} in {origin}, as {self.origin} says."
        return [note] if former else []

    def described(self, keys: Sequence[Any], classes: np.ndarray) -> ClassList:
        """Return the list in the order of the target's `classes`, whose `keys` are given."""
        return ClassList(list(map(str, classes)), [self.entries[key].description for key in keys])

    def judge_unlisted(
        self, unlisted: Mapping[int, str], labelled: int, origin: str
    ) -> list[tuple[str, str]]:
        """Return a warning of the answers outside the list, or refuse them if they are the most."""
        if not unlisted:
            return []
        texts, names = list(dict.fromkeys(unlisted.values())), self.names
        # In a cell of tags, only some are at fault.
        slip = next((tag for tag in split_tags(texts[0], ";") if tag not in names), texts[0])
        close = difflib.get_close_matches(slip, names, n=1)
        hint = f" Is {slip!r} meant to be {close[0]!r}?" if close else ""
        fault = (
            f"{len(unlisted):,} of the {len(unlisted) + labelled:,} labels in {origin} name a "
            f"class that {self.origin} does not list: {listed(texts, 5)}."
        )
        way_out = "add it to the list, or name it in the column `former` of the class that it means"
        if len(unlisted) > labelled:
            raise InputError(f"{fault} The list has {listed(names, 5)}. For each one, {way_out}.")
        advice = (
            f"Those rows have no label, and the review asks again. If it is no slip, {way_out}."
        )
        return [(fault + hint, advice)]

    def judge_columns(self, keys: Sequence[Any], origin: str) -> list[tuple[str, str]]:
        """Do as `judge_unlisted` does for columns of yes and no, whose tags have those `keys`."""
        if not (outside := [key for key in keys if key not in self.entries]):
            return []
        fault = f"{origin} has columns for {listed(outside, 5)}, which {self.origin} does not list."
        if 2 * len(outside) > len(keys):
            raise InputError(f"{fault} The list has {listed(self.names, 5)}. Name them alike.")
        return [(f"{fault} They are left out.", "To learn them, add them to the list.")]

    @property
    def names(self) -> list[str]:
        return [str(entry.name) for entry in self.entries.values()]

    def _add_former(self, name: Any, key: Any) -> None:
        former, heir = class_key(name, self._merge), self.entries[key].name
        if former == key:
            return
        if former in self.entries:
            raise InputError(
                f"{self.origin}: {name!r} is a class, and also a former name of {heir!r}. To merge "
                "the two, delete its own line. Otherwise take it out of the former names."
            )
        if (other := self._renamed.setdefault(former, key)) != key:
            raise InputError(
                f"{self.origin}: {name!r} is a former name of both {self.entries[other].name!r} "
                f"and {heir!r}. If it was split, list it under neither, and the review asks about "
                "its rows."
            )
