"""From labels as people give them to class numbers, with -1 for none."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.cells import MISSING, flat, looks_numeric
from mdrl_scale.data.formats.files import folded, listed
from mdrl_scale.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d{1,18}(\.\d*|,0{1,2})?|\.\d+)(e[+-]\d+)?", re.ASCII)
_PADDED = re.compile(r"[+-]?0\d")
_MARKERS = MISSING | {"unlabelled", "unlabeled"}


@dataclass(frozen=True)
class RawLabels:
    """Labels from one column or array."""

    origin: str
    values: list[Any]  # distinct
    index: np.ndarray  # into `values` for each entry, -1 for a blank
    dtype: np.dtype | None = None  # of numbers and truth values
    from_text: bool = False  # the values' type is yet to be guessed
    from_table: bool = False
    rows: np.ndarray | None = None  # of the entries; None when there is one for each row
    place: Place | None = None  # of an entry


def raw_labels(cells: Any, origin: str, **facts: Any) -> RawLabels:
    """From a numpy vector or an Arrow column. Null, NaN and empty text are blanks."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "O":
        places: dict[Any, int] = {}
        try:
            index = np.array([places.setdefault(cell, len(places)) for cell in cells], np.int32)
        except TypeError:
            raise InputError(f"Unknown label type: {origin} must hold one value a row.") from None
        values = [value.item() if isinstance(value, np.generic) else value for value in places]
        dtype = None
    else:
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "cV":
            raise InputError(f"Complex data not supported: {origin} holds {cells.dtype} values.")
        cells = flat(pa.array(cells) if isinstance(cells, np.ndarray) else cells)
        if pa.types.is_nested(cells.type):
            raise InputError(f"Unknown label type: {origin} must hold one value a row.")
        encoded = pc.dictionary_encode(
            cells.cast(pa.string()) if cells.type == pa.null() else cells
        )
        _check_count(len(encoded.dictionary), origin)
        values, index = encoded.dictionary.to_pylist(), np.asarray(encoded.indices.fill_null(-1))
        distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
        dtype = distinct.dtype
        if dtype == np.float32:  # 0.1 as it is written, to match the same label in a text file
            values = distinct.astype(str).astype(float).tolist()
    blank = np.array([_is_blank(value) for value in values], bool)
    renumbered = np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1).astype(np.int32)
    values = [_plain(value) for value, is_blank in zip(values, blank, strict=True) if not is_blank]
    dtype = dtype if dtype is not None and dtype.kind in "biuf" else None
    return RawLabels(origin, values, renumbered[index], dtype, **facts)


class Classes:
    """Collects labels from several sources; a later source overrides an earlier one."""

    def __init__(self, rows: int, marker: Any, *, merge: bool = True, guess: bool = True) -> None:
        """`marker` means no label. With None and `guess`, each source's convention decides."""
        self.notes: list[str] = []
        self._y = np.full(rows, -1, np.int32)
        self._marker = None if marker is None else _key(marker, True)
        self._guess, self._merge = guess and marker is None, merge
        self._numbers: dict[Any, int] = {}  # by key
        self._spellings: list[Counter[Any]] = []
        self._first_given: list[tuple[Any, RawLabels]] = []
        self._sources: list[RawLabels] = []
        self._hid_minus_one = False

    def add(self, given: RawLabels) -> None:
        marker = self._guessed_marker(given) if self._guess else self._marker
        counts = np.bincount(given.index[given.index >= 0], minlength=len(given.values))
        earlier = dict(self._numbers)
        unpadded = {_number(key): number for key, number in earlier.items()}
        numbers = np.full(len(given.values) + 1, -1, np.int32)
        # The commonest spelling of a class comes first, and names it.
        for position in np.argsort(-counts, kind="stable"):
            value = given.values[position]
            if marker is not None and _key(value, True) == marker:
                self._hid_minus_one |= marker == -1
                continue
            key = _key(value, self._merge)
            if isinstance(key, float) and not np.isfinite(key):
                entry = int(np.argmax(given.index == position))
                where = given.place(entry) if given.place else given.origin
                raise InputError(f"{where}: the label is infinite (inf), which is no class.")
            if key not in earlier and not isinstance(key, str) and key in unpadded:
                numbers[position] = unpadded[key]  # a spreadsheet turned 01 into 1
                continue
            if key not in self._numbers:
                self._numbers[key] = len(self._spellings)
                self._spellings.append(Counter())
                self._first_given.append((value, given))
            numbers[position] = self._numbers[key]
            self._spellings[numbers[position]][value] += int(counts[position])
        if earlier and (new := [value for value, _ in self._first_given[len(earlier) :]]):
            self.notes.append(
                f"{given.origin} brings new classes: {listed(new)}. Check the spelling."
            )
        codes = numbers[given.index]
        labelled = np.flatnonzero(codes >= 0)
        rows, codes = labelled if given.rows is None else given.rows[labelled], codes[labelled]
        changed = int(((self._y[rows] >= 0) & (self._y[rows] != codes)).sum())
        if changed:
            self.notes.append(f"{given.origin} changed {changed:,} earlier labels.")
        self._y[rows] = codes
        self._sources.append(given)

    def finish(self, *, need_labels: bool) -> tuple[np.ndarray, np.ndarray]:
        """The class number of each row, and the sorted classes."""
        counts = np.bincount(self._y[self._y >= 0], minlength=len(self._spellings))
        used = np.flatnonzero(counts)
        origin = " and ".join(given.origin for given in self._sources)
        _check_count(len(used), origin)
        classes = self._typed([self._first_given[number] for number in used])
        self._refuse_continuous(classes, counts[used], origin)
        if need_labels and len(classes) < 2:
            raise InputError(self._too_few(classes, origin))
        order = np.argsort(classes, kind="stable")
        self._final = np.full(len(self._spellings) + 1, -1, np.int32)
        self._final[used[order]] = np.arange(len(used))
        for key, number in self._numbers.items():
            spellings = list(self._spellings[number])
            if len({value for value in spellings if isinstance(value, str)}) > 1:
                self.notes.append(f"Merged the spellings {listed(spellings)} into one class.")
            if self._guess and counts[number] and (key in _MARKERS or key == -1):
                self.notes.append(
                    f"{spellings[0]!r} is read as a class, with {counts[number]:,} labels. If it "
                    f"means no label, set data.unlabelled={str(spellings[0]).strip()}."
                )
        return self._final[self._y], classes[order]

    def truth(self, given: RawLabels) -> np.ndarray:
        """After `finish`: -1 where unknown, and the count of classes for one with no label."""
        known = {key: self._final[number] for key, number in self._numbers.items()}
        known = {key: number for key, number in known.items() if number >= 0}
        numbers = [
            known.get(key, -1 if key in _MARKERS or key in (-1, self._marker) else len(known))
            for key in (_key(value, self._merge) for value in given.values)
        ]
        if known and numbers and not any(0 <= number < len(known) for number in numbers):
            raise InputError(
                f"data.truth: {given.origin} holds {listed(given.values, 5)}, and none of these "
                f"is a class of the labels, which are {listed(list(known), 5)}."
            )
        codes = np.array([*numbers, -1], np.int32)[given.index]
        if given.rows is None:
            return codes
        truth = np.full(len(self._y), -1, np.int32)
        truth[given.rows[codes >= 0]] = codes[codes >= 0]
        return truth

    def _guessed_marker(self, given: RawLabels) -> Any:
        """Where blanks mark the unlabelled rows, every value is a class."""
        if (given.index < 0).any() or len(given.index) < len(self._y):
            return None
        keys = {_key(value, True): value for value in given.values}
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

    def _typed(self, firsts: list[tuple[Any, RawLabels]]) -> np.ndarray:
        values = [_from_text(value) if given.from_text else value for value, given in firsts]
        kinds = {type(value) for value in values}
        if str in kinds or (bool in kinds and len(kinds) > 1):
            texts = [str(value) for value, _ in firsts]
            return np.array([text.strip() for text in texts] if self._merge else texts)
        classes = np.array(values, None if values else np.int64)
        dtype = self._sources[0].dtype if self._sources else None
        with np.errstate(all="ignore"):
            if dtype is not None and np.allclose(classes.astype(dtype), classes, 1e-7, 0):
                return classes.astype(dtype)
        return classes

    def _refuse_continuous(self, classes: np.ndarray, counts: np.ndarray, origin: str) -> None:
        fractions = classes.dtype.kind == "f" and bool((classes % 1 != 0).any())
        if classes.dtype.kind == "U" and (np.char.find(classes, ",") >= 0).any():
            fractions = bool(looks_numeric(classes.tolist()).all())
        lonely = 2 * int((counts == 1).sum()) > len(classes)
        if fractions:
            continuous = len(classes) > 100 or (len(classes) > 2 and lonely)
            continuous |= len(classes) > 20 and 10 * len(classes) > counts.sum()
        else:  # one label for each of many classes is a real task, if other rows are left
            continuous = lonely and len(classes) > max(20, len(self._y) // 2)
        if continuous:
            raise InputError(
                f"Unknown label type: {origin} looks continuous, or like an identifier, with "
                f"{len(classes):,} different values in {counts.sum():,} labels, such as "
                f"{listed(classes[:3].tolist())}. Name a column of classes, or bin the values."
            )
        if lonely and len(classes) > 20:
            self.notes.append(
                f"Most of the {len(classes):,} classes have one label. Check that {origin} holds "
                "classes and not a measurement."
            )

    def _too_few(self, classes: np.ndarray, origin: str) -> str:
        if not len(classes):
            return (
                f"There are no labels in {origin}. Label a few rows of at least two classes; "
                "task=suggest picks good ones."
            )
        way_out = (
            " -1 was read as no label: if it is a class, mark the unlabelled rows with NaN or "
            "another value, and name that in data.unlabelled (`unlabelled` in Python)."
        )
        return (
            f"There is only one class, {classes[0].item()!r}, in {origin}. Label a few rows of "
            f"at least two classes.{way_out if self._hid_minus_one else ''}"
        )


def _is_blank(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return not value.strip()
    return value is None or type(value).__name__ == "NAType" or value != value


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, int | float | str) else str(value)


def _number(value: Any) -> Any:
    if not isinstance(value, str) or not _NUMBER.fullmatch(value):
        return value
    return int(value) if value.lstrip("+-").isdigit() else float(value.replace(",", "."))


def _from_text(value: str) -> Any:
    """The number or truth value that a cell spells. Codes such as 01 stay text."""
    text = value.strip().lower().replace("−", "-")
    if text in ("true", "false"):
        return text == "true"
    number = text if _PADDED.match(text) else _number(text)
    return value if isinstance(number, str) else number


def _key(value: Any, merge: bool) -> Any:
    """Equal for two spellings of one class, such as 1, 1.0 and '+1', or 'Cat' and 'cat '."""
    if not isinstance(value, str):
        return value
    typed = _from_text(value)
    return folded(value) if isinstance(typed, str) and merge else typed


def _check_count(classes: int, origin: str) -> None:
    if classes > limits.MOST_CLASSES:
        raise InputError(
            f"{origin} has {classes:,} different values, and the limit is "
            f"{limits.MOST_CLASSES:,} classes. Is it continuous, or an identifier?"
        )


def check_length(given: RawLabels, rows: int, data: object) -> RawLabels:
    if given.rows is None and len(given.index) != rows:
        raise InputError(
            f"The lengths differ: {given.origin} has {len(given.index):,} entries, and {data} has "
            f"{rows:,} rows. Give one for each row, or a table with the columns id and label."
        )
    return given


def vector(array: np.ndarray, origin: str) -> np.ndarray:
    """One value a row, from a vector or a matrix of one column."""
    if array.ndim == 0 or array.size != len(array):
        raise InputError(
            f"{origin} should be a 1d array, one label a row, but has the shape {array.shape}. "
            "For one-hot rows, take argmax(axis=1)."
        )
    return array.reshape(-1)
