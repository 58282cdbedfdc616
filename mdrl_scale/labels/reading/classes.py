"""Turn labels as people give them into class numbers, with -1 for no label."""

from collections import Counter
from collections.abc import Collection
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.cells import MISSING
from mdrl_scale.data.formats.memory import vector
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.class_checks import refuse_continuous, too_few_message, warn_of_tags
from mdrl_scale.labels.reading.class_types import as_measurements, typed_classes, written_as
from mdrl_scale.labels.reading.collector import Collector
from mdrl_scale.labels.reading.conflicts import UNLISTED, Answered
from mdrl_scale.labels.reading.listed import Listed
from mdrl_scale.labels.reading.raw import RawLabels, check_count, raw_labels
from mdrl_scale.labels.reading.slips import Spelling, slip_warnings
from mdrl_scale.labels.reading.spellings import class_key, respellings
from mdrl_scale.labels.reading.weak import ABSTENTIONS, Named
from mdrl_scale.text import listed

_MARKERS = MISSING | {"unlabelled", "unlabeled"}
# What numpy, pandas and polars make of a missing value in an array of strings. "None" is not
# among them, since it is often a class.
_MISSING_AS_TEXT = ("nan", "NaN", "<NA>", "NaT")
_ONE_FOR_EACH_ROW = "Give one for each row, or a table with the columns id and label."


class Classes(Collector):
    """Collects one class for each row, and merges the spellings of a class."""

    def __init__(
        self,
        rows: int,
        marker: Any,
        *,
        merge: bool = True,
        guess: bool = True,
        class_list: Listed | None = None,
    ) -> None:
        """`marker` is the value for no label. If it is None, `guess` lets each source decide.

        Python's `y` is read without `guess`.
        """
        super().__init__(rows, class_list)
        self._from_python = not guess
        self._y = np.full(rows, -1, np.int32)
        self._marker = None if marker is None else class_key(marker, True)
        self._guess, self._merge = guess and marker is None, merge
        self._numbers: dict[Any, int] = {}  # by key
        self._spellings: list[Counter[Any]] = []
        self._first_given: list[tuple[Any, RawLabels]] = []
        self._codes: list[np.ndarray] = []  # for each source, the class number of each value
        self._hid_minus_one = self._marked = self._labels_optional = False
        if class_list:
            self._start_from(class_list)

    def add(self, given: RawLabels) -> None:
        marker = self._guessed_marker(given) if self._guess else self._marker
        counts = np.bincount(given.index[given.index >= 0], minlength=len(given.values))
        earlier = dict(self._numbers)
        same = self._respellings(given, earlier)
        numbers = np.full(len(given.values) + 1, -1, np.int32)
        # The commonest spelling of a class comes first, and names it.
        for position in np.argsort(-counts, kind="stable"):
            value = given.values[position]
            if marker is not None and class_key(value, True) == marker:
                self._hid_minus_one |= marker == -1
                self._marked = True
                continue
            key = class_key(value, self._merge)
            if self._listed and key not in earlier and key not in same:
                numbers[position] = -1 if self._means_no_label(value) else UNLISTED
                continue
            is_doubted = not (given.from_table or self._listed) and marker != ""
            if value in _MISSING_AS_TEXT and is_doubted:
                self._warn_of_missing(value, int(counts[position]), given)
                continue
            if isinstance(key, float) and not np.isfinite(key):
                where = given.where_is(position)
                raise InputError(f"{where}: the label is infinite (inf), which is no class.")
            if key in same:
                numbers[position] = earlier[same[key]]
                continue
            if key not in self._numbers:
                self._add_class(key, value, given)
            numbers[position] = self._numbers[key]
            self._spellings[numbers[position]][value] += int(counts[position])
        if earlier and (new := [value for value, _ in self._first_given[len(earlier) :]]):
            self.notes.append(
                f"{given.origin} brings new classes: {listed(new)}. Check the spelling."
            )
        if self._listed:
            self.notes += self._listed.renaming_notes(given.values, given.origin)
        codes = numbers[given.index]
        entries = np.flatnonzero(codes != -1)
        self._record(given, entries)
        self._y[given.rows_of(entries)] = np.maximum(codes[entries], -1)
        self._codes.append(numbers)
        self._marked |= bool((given.index < 0).any())

    def finish(
        self, *, need_labels: bool, ids: pa.Array | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the class number of each row, and the sorted classes."""
        lines = zip(self._sources, self._codes, strict=True)
        self._settle(self._y[:, None], [Answered(a, b[:, None]) for a, b in lines], self._spelt)
        used = self._used_classes()
        counts = np.bincount(self._y[self._y >= 0], minlength=len(self._spellings))
        origin = self._origin
        check_count(len(used), origin)
        classes = self._typed(used)
        if not self._listed:
            given, from_text = counts[used] > 0, all(one.from_text for one in self._sources)
            measured = as_measurements(classes[given]) if from_text else classes[given]
            self.notes += refuse_continuous(measured, counts[used[given]], len(self._y), origin)
            slips = self._slips(used[given], counts, ids)
            self.warnings[:0] = warn_of_tags(classes, origin) + slips
        if need_labels and len(classes) < 2:
            message = too_few_message(classes, origin, hid_minus_one=self._hid_minus_one)
            raise InputError(" ".join([message, *chain(*self._settled.warnings)]))
        self._labels_optional = not need_labels
        order = np.argsort(classes, kind="stable")
        self._final = np.full(len(self._spellings) + 1, -1, np.int32)
        self._final[used[order]] = np.arange(len(used))
        self._align(self._places, classes[order])
        for key, number in self._numbers.items():
            spellings = list(self._spellings[number])
            if len({value for value in spellings if isinstance(value, str)}) > 1:
                self.notes.append(f"Merged the spellings {listed(spellings)} into one class.")
            if self._listed:
                continue
            if self._guess and counts[number] and (key in _MARKERS or key == -1):
                self.notes.append(
                    f"{spellings[0]!r} is read as a class, with {counts[number]:,} labels. If it "
                    f"means no label, set data.unlabelled={str(spellings[0]).strip()}."
                )
            if self._from_python and spellings and key in _MARKERS and self._marker != "":
                self._tell_of_marker(spellings[0], int(counts[number]), len(classes))
        return self._final[self._y], classes[order]

    def truth(self, given: RawLabels) -> np.ndarray:
        """Return class numbers: -1 if unknown, and the count of classes for an unseen class.

        Where labels are optional, each unseen class gets its own number from that count on.
        """
        known = self._places
        same = self._respellings(given, known)
        keys = [class_key(value, self._merge) for value in given.values]
        keys = [same.get(key, key) for key in keys]
        no_label = {*_MARKERS, -1, self._marker}
        for key in keys:
            if self._labels_optional and key not in no_label:
                known.setdefault(key, len(known))
        numbers = [known.get(key, -1 if key in no_label else len(known)) for key in keys]
        if known and numbers and not any(0 <= number < len(known) for number in numbers):
            raise InputError(
                f"data.truth: {given.origin} holds {listed(given.values, 5)}, and none of these "
                f"is a class of the labels, which are {listed(list(known), 5)}."
            )
        codes = np.array([*numbers, -1], np.int32)[given.index]
        entries, truth = np.flatnonzero(codes >= 0), np.full(len(self._y), -1, np.int32)
        truth[given.rows_of(entries)] = codes[entries]
        return truth

    @property
    def _places(self) -> dict[Any, int]:
        """The place of each class among the sorted ones, by its key."""
        places = {key: int(self._final[number]) for key, number in self._numbers.items()}
        return {key: place for key, place in places.items() if place >= 0}

    def _add_class(self, key: Any, value: Any, given: RawLabels) -> None:
        self._numbers[key] = len(self._spellings)
        self._spellings.append(Counter())
        self._first_given.append((value, given))

    def _start_from(self, class_list: Listed) -> None:
        """Make a class of each listed name."""
        given = RawLabels(class_list.origin, [], self._y[:0], from_text=class_list.from_text)
        for key, entry in class_list.entries.items():
            self._add_class(key, entry.name, given)
        if self._from_python and self._marker == -1 and -1 in self._numbers:
            self._marker = None  # it is only the default
        class_list.refuse_marker(self._marker)

    def _means_no_label(self, value: Any) -> bool:
        """Tell whether a value that is not known as a class is a usual word for no label."""
        key = class_key(value, True)
        return self._marker != "" and (key in _MARKERS or key == -1)

    def _named_by(self, given: RawLabels) -> Named:
        same = self._respellings(given, self._numbers)

        def named(value: Any) -> dict[Any, Any] | None:
            key, word = class_key(value, self._merge), class_key(value, True)
            key = same.get(key, key)
            is_usual = self._means_no_label(value) or word in ABSTENTIONS
            if word == self._marker or (is_usual and key not in self._numbers):
                self._hid_minus_one |= word == -1
                return None
            if isinstance(key, float) and not np.isfinite(key):
                raise InputError(f"{given.origin} holds {value}, which is no class.")
            # Whole numbers became floats only to make room for NaN.
            is_number = isinstance(key, float) and (given.from_text or not isinstance(value, str))
            return {key: int(key) if is_number and key.is_integer() else value}

        return list(map(named, given.values))

    def _used_classes(self) -> np.ndarray:
        """Return the numbers of the listed classes, or else of all that a label or a vote names."""
        counts = np.bincount(self._y[self._y >= 0], minlength=len(self._spellings))
        keys = [key for key, number in self._numbers.items() if self._listed or counts[number]]
        self._check_weak(dict.fromkeys(keys))
        for column in () if self._listed else self._weak:
            for key, value in column.classes.items():
                if key not in self._numbers:
                    self._add_class(key, value, column.given)
                keys.append(key)
        return np.unique(np.array([self._numbers[key] for key in keys], np.int64))

    def _spelt(self, source: Answered, entry: int) -> str:
        """Return an entry's class by its name, or an unlisted answer as it was written."""
        value = source.given.index[entry]
        number = source.lines[value, 0]
        name = source.given.values[value] if number < 0 else self._first_given[number][0]
        return str(name).strip()

    def _respellings(self, given: RawLabels, earlier: Collection[Any]) -> dict[Any, Any]:
        are_numbers = any(source.dtype is not None for source in self._sources)
        if self._listed:
            return self._listed.aliases(given.values, are_numbers)
        return respellings(given.values, earlier, self._merge, are_numbers)

    def _warn_of_missing(self, value: str, count: int, given: RawLabels) -> None:
        setting = "pass unlabelled=''" if self._from_python else "set data.unlabelled=\"''\""
        self._warn(
            f"The text {value!r} in {given.origin} is read as no label, in {count:,} rows: it "
            "is what a missing value becomes in an array of strings.",
            f"If it is a class, {setting}.",
        )

    def _tell_of_marker(self, value: str, count: int, classes: int) -> None:
        message = f"The text {value!r} in y is read as a class, with {count:,} labels."
        advice = f"If it means no label, pass unlabelled={value!r}."
        if self._marked or classes <= 2:
            self.notes.append(f"{message} {advice}")
        else:
            self._warn(message, f"{advice} If it is a class, pass unlabelled=''.")

    def _slips(
        self, used: np.ndarray, counts: np.ndarray, ids: pa.Array | None
    ) -> list[tuple[str, str]]:
        source_of = {id(given): source for source, given in enumerate(self._sources)}
        firsts = (self._first_given[number] for number in used)
        spellings = [
            Spelling(str(value).strip(), int(count), source_of[id(given)])
            for (value, given), count in zip(firsts, counts[used], strict=True)
        ]
        return slip_warnings(spellings, lambda slip: self._first_place(used[slip], ids))

    def _first_place(self, number: int, ids: pa.Array | None) -> str:
        """Say where the first label of this class is that no later source overrode."""
        for given, codes in zip(self._sources, self._codes, strict=True):
            entries = np.flatnonzero(codes[given.index] == number)
            rows = given.rows_of(entries)
            if len(kept := np.flatnonzero(self._y[rows] == number)):
                break
        place = given.where(int(entries[kept[0]]))
        return place if ids is None else f"{place} (id {ids[rows[kept[0]]].as_py()!r})"

    def _guessed_marker(self, given: RawLabels) -> Any:
        """Return the key that means no label in a source, or None if every value is a class."""
        if self._listed or (given.index < 0).any() or len(given.index) < len(self._y):
            return None
        keys = {class_key(value, True): value for value in given.values}
        words = [key for key in keys if isinstance(key, str)]
        if len(keys) > 2 and words in (["nan"], ["na"], ["null"]) and words[0] not in self._numbers:
            self.notes.append(
                f"Read {keys[words[0]]!r} among the numbers of {given.origin} as no label."
            )
            return words[0]
        if not given.from_table:
            return -1
        scale = sum(not isinstance(key, str) and key < 0 for key in keys) > 1
        for key, value in keys.items():
            doubtful = key in _MARKERS or (key == -1 and not scale)
            if doubtful and len(keys) > 2 and key not in self._numbers:
                raise InputError(
                    f"{given.origin} has no empty cell, so {value!r} could be a class or could "
                    f"mean no label. Set data.unlabelled={str(value).strip()} if it means no "
                    "label, or data.unlabelled=\"''\" if it is a class."
                )
        return None

    def _typed(self, used: np.ndarray) -> np.ndarray:
        """Return the classes of those numbers. The first labels decide their type, list or none."""
        firsts = [self._first_given[number] for number in used]
        if not self._listed:
            return typed_classes(firsts, next(iter(self._sources), None), self._merge)
        pairs = zip(self._sources, self._codes, strict=True)
        labels = next((given for given, codes in pairs if (codes >= 0).any()), None)
        return typed_classes(written_as(labels, firsts), labels, self._merge)


def labels_in_memory(y: Any, origin: str = "y") -> RawLabels:
    return raw_labels(vector(memory.as_labels(y), origin), origin)


def class_numbers(y: Any, known: np.ndarray, unlabelled: Any = -1) -> np.ndarray:
    """Return the place in `known` of each label of Python's `y`, read as `fit` reads it.

    An unknown class gets `len(known)`, and a row with no label gets -1.
    """
    given = labels_in_memory(y)
    places = {class_key(value, True): place for place, value in enumerate(known.tolist())}
    marker = None if class_key(unlabelled, True) in places else unlabelled  # -1 may be a class
    classes = Classes(len(given.index), marker, guess=False)
    classes.add(given)
    exact = {class_key(value, False): place for place, value in enumerate(known.tolist())}
    numbers = [
        exact.get(class_key(value, False), places.get(class_key(value, True), len(known)))
        for value in given.values
    ]
    return np.where(classes.labelled, np.array([*numbers, -1])[given.index], -1)


def check_length(
    given: RawLabels, rows: int, data: object, advice: str = _ONE_FOR_EACH_ROW
) -> RawLabels:
    if given.rows is None and len(given.index) != rows:
        raise InputError(
            f"The lengths differ: {given.origin} has {len(given.index):,} entries, and {data} has "
            f"{rows:,} rows. {advice}"
        )
    return given
