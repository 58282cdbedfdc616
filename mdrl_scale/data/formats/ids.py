"""Check the ids of rows, and find rows by them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.data.formats import rounding
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.cells import flat, is_text
from mdrl_scale.data.formats.escaping import changeable, unescaped_ids
from mdrl_scale.errors import InputError

_WHOLE = r"^(?:0|-?[1-9]\d{0,17})$"
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


def checked_ids(cells: pa.Array | pa.ChunkedArray, place: Place, *, from_text: bool) -> pa.Array:
    """Return ids that are unique and not empty. Text becomes integers if that changes no digit."""
    if is_text(cells.type) and cells.nbytes >= 1 << 30:
        cells = cells.cast(pa.large_string())
    ids = flat(cells)
    if pa.types.is_nested(ids.type):
        raise InputError(f"{place(0)}: an id must be one number or text, not {ids.type}.")
    ids = readable_ids(ids)
    if from_text and is_text(ids.type):
        ids = pc.utf8_trim_whitespace(ids)
        if pc.all(pc.match_substring_regex(ids, _WHOLE)).as_py():
            ids = ids.cast(pa.int64())
    blank = pc.is_null(ids, nan_is_null=True)
    if is_text(ids.type):
        blank = pc.or_kleene(blank, pc.equal(ids, ""))
    if pc.any(blank).as_py():
        raise InputError(
            f"{place(pc.index(blank, True).as_py())}: the id is empty. Give every row an id, or "
            "leave out data.id to number the rows."
        )
    check_unique(ids, ids, place, "Make the ids unique, or leave out data.id to number the rows.")
    return ids


def readable_ids(ids: pa.Array) -> pa.Array:
    if (
        isinstance(ids.type, pa.BaseExtensionType)
        or ids.type in _BINARY
        or pa.types.is_fixed_size_binary(ids.type)
    ):
        return pa.array([_readable(name) for name in ids.to_pylist()], pa.large_string())
    return ids


def check_unique(
    keys: pa.Array, ids: pa.Array, place: Place, way_out: str = "Keep one of them."
) -> None:
    if pc.all(pc.greater(keys[1:], keys[:-1]), min_count=0).as_py():
        return
    order = pc.sort_indices(keys)  # takes far less memory than a hash table
    ordered = keys.take(order)
    repeat = pc.index(pc.equal(ordered[1:], ordered[:-1]), True).as_py()
    if repeat >= 0:
        first, second = order[repeat].as_py(), order[repeat + 1].as_py()
        name = ids[second].as_py()
        if rounding.looks_rounded(name):
            way_out = f"It may have been rounded. {rounding.CAUSE} {rounding.WAY_OUT}"
        raise InputError(
            f"{place(second)}: the id {name!r} is repeated from {place(first)}. {way_out}"
        )


@dataclass(frozen=True)
class RowIndex:
    """The data's rows, to which another file refers."""

    origin: object
    count: int
    ids: pa.Array | None = None  # None: rows are known by number from 0
    or_numbers: bool = False  # a row is also known by its number, as the user named no ids

    def has(self, ids: Sequence[str]) -> bool:
        return bool((self.match(pa.array(ids, pa.string())) >= 0).all())

    def match(self, wanted: pa.Array) -> np.ndarray:
        """Return the row of each wanted id, or -1."""
        wanted, ids = readable_ids(flat(wanted)), self.ids
        if ids is None or pa.types.is_integer(ids.type):
            numbers = unescaped_ids(wanted) if is_text(wanted.type) else wanted
            numbers = numbers if pa.types.is_integer(numbers.type) else _integers(numbers)
            if ids is None:
                rows = numbers.cast(pa.int64(), safe=False).fill_null(-1).to_numpy()
                return np.where((rows >= 0) & (rows < self.count), rows, -1)
            if ids.type != pa.uint64():
                return _positions(numbers.cast(pa.int64(), safe=False), ids.cast(pa.int64()))
        wanted, ids = wanted.cast(pa.large_string()), ids.cast(pa.large_string())
        bare = unescaped_ids(wanted)
        rows = _positions(bare, ids)
        # Then as it stands, and then as a spreadsheet would have changed it: 007 to 7.
        for given, spelling in (
            (wanted, lambda cells: cells),
            (wanted, pc.utf8_trim_whitespace),
            (bare, _integers),
        ):
            lost = np.flatnonzero(rows < 0)
            if len(lost):
                known = spelling(ids)
                found = _positions(spelling(given.take(lost)), known)
                last = self.count - 1 - _positions(spelling(given.take(lost)), known[::-1])
                rows[lost] = np.where(found == last, found, -1)
        if self.or_numbers:
            return np.where(rows < 0, RowIndex(self.origin, self.count).match(wanted), rows)
        return rows

    def find(self, wanted: pa.Array, place: Place, rounded: np.ndarray | None = None) -> np.ndarray:
        """Return the rows as `match` does, but refuse an unknown id.

        Refuse one that may be `rounded` too, unless only one row can have been meant.
        """
        rows = self.match(wanted)
        if rounded is not None and rounded.any():
            self._refuse_rounded(wanted, rows, np.flatnonzero(rounded), place)
        lost = np.flatnonzero(rows < 0).tolist()
        if not lost:
            return rows
        others = f", as are {len(lost) - 1:,} more" if len(lost) > 1 else ""
        fault = f"{place(lost[0])}: the id {wanted[lost[0]].as_py()!r} is unknown{others}."
        if self.ids is not None:
            like = f"The data's ids look like {self.ids[0].as_py()!r}."
            raise InputError(f"{fault} {like}{_why_unknown(wanted[lost[0]].as_py(), self.ids)}")
        raise InputError(
            f"{fault} Rows are numbered from 0 to {self.count - 1:,}, since data.id names no "
            "column of the data."
        )

    def _refuse_rounded(
        self, wanted: pa.Array, rows: np.ndarray, doubted: np.ndarray, place: Place
    ) -> None:
        if self.ids is None:  # a long id is then unknown for a plainer reason
            doubted = doubted[rows[doubted] >= 0]
        unsafe = doubted[(rows[doubted] < 0) | rounding.has_rival(wanted.take(doubted), self.ids)]
        if not len(unsafe):
            return
        entry = int(unsafe[0])
        others = f", as may {len(unsafe) - 1:,} more" if len(unsafe) > 1 else ""
        harm = "it names no row" if rows[entry] < 0 else "it could name the wrong row"
        vouch = (
            f" If this id is right, write it with an apostrophe in front, as review.csv does: "
            f"'{wanted[entry].as_py()}"
        )
        raise InputError(
            f"{place(entry)}: the id {wanted[entry].as_py()!r} may have been rounded{others}, so "
            f"{harm}. {rounding.CAUSE} {rounding.WAY_OUT}"
            + (vouch if is_text(wanted.type) and rows[entry] >= 0 else "")
        )


def _why_unknown(name: object, ids: pa.Array) -> str:
    sample = ids[:1000]
    if rounding.looks_rounded(name):
        return f" This one seems to have been rounded. {rounding.CAUSE} {rounding.WAY_OUT}"
    if all(map(rounding.looks_rounded, sample.to_pylist())):
        return f" Those seem to have been rounded. {rounding.CAUSE} {rounding.WAY_OUT}"
    is_value = changeable(pa.array([str(name)]))[0].as_py() or str(name).isdigit()
    if is_value and is_text(ids.type) and pc.any(changeable(sample)).as_py():
        return f" A spreadsheet may have turned it into a number or a date. {rounding.WAY_OUT}"
    return ""


def _readable(name: object) -> str | None:
    """Return bytes or a UUID as text that a person can copy into a label file."""
    if not isinstance(name, bytes):
        return None if name is None else str(name)
    return name.decode() if name.isascii() and name.decode().isprintable() else name.hex()


def _positions(wanted: pa.Array, known: pa.Array) -> np.ndarray:
    """Return the first place of each wanted value. Only those, often few, are hashed."""
    hits = np.flatnonzero(pc.is_in(known, wanted, skip_nulls=True))
    found = pc.index_in(wanted, known.take(hits), skip_nulls=True).fill_null(-1)
    return np.append(hits, -1)[np.asarray(found)]


def _integers(cells: pa.Array) -> pa.Array:
    """Return the cells as integers, with null where one is no whole number."""
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.equal(cells, pc.floor(cells)), cells, None).cast(
            pa.int64(), safe=False
        )
    cells = cells.cast(pa.large_string())
    try:
        return cells.cast(pa.int64())
    except pa.ArrowInvalid:
        parts = pc.extract_regex(cells, r"^\s*\+?(?P<digits>-?\d{1,18})(?:[.,]0{1,2})?\s*$")
        return pc.struct_field(parts, "digits").cast(pa.int64())
