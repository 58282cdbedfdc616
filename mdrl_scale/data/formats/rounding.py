"""Detect ids of over 15 digits, which a spreadsheet or a float rounds to those of other rows."""

import re
from collections.abc import Mapping
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.data.formats.cells import is_text
from mdrl_scale.data.formats.files import format_of
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.formats.workbook import Sheet

CAUSE = (
    "A spreadsheet keeps only 15 digits of a number, and in a CSV file may save as few as 6. A "
    "float rounds long numbers too."
)
WAY_OUT = "Take the ids again from their source, and keep their column as text."

_LONG = r"^\s*[+-]?0*(?P<digits>[1-9]\d{15,})(?:[.,]0*)?\s*$"
_ZEROS_PAST_15 = r"^-?[1-9]\d{14}0+(?:[.,]0*)?$"
_SCIENTIFIC = r"^-?\d(?:[.,]\d+)?[eE]\+[1-9]\d+$"
_EXACT_IN_A_DOUBLE = 2**53
_WITNESSES = 10_000


def looks_rounded(name: object) -> bool:
    return bool(re.match(f"{_SCIENTIFIC}|{_ZEROS_PAST_15}", str(name).strip()))


def maybe_rounded(
    columns: Mapping[str, pa.Array], table: Table | None = None, sheet: str | None = None
) -> dict[str, np.ndarray]:
    """Return, for each of a file's id columns, a mask of the cells that may have lost digits.

    Text does not say where it has been. But a program rounds all long ids or none, so one that
    has kept its last digits vouches for the others.
    """
    inexact, exposed, witnesses = {}, {}, []
    for name, cells in columns.items():
        digits = _long_digits(cells)
        long = np.asarray(digits.is_valid())
        inexact[name] = exposed[name] = np.zeros(len(cells), bool)
        if pa.types.is_floating(cells.type):
            sizes = np.abs(cells.to_numpy(zero_copy_only=False))
            inexact[name], exposed[name] = sizes > _exact_up_to(sizes.dtype), long
        elif table is not None and long.any() and _is_workbook(table):
            column = table.names.index(name)
            sheets = (Sheet(path, sheet) for path in table.paths)
            numbers = [number for one in sheets for number in one.long_numbers(column)]
            exposed[name] = np.asarray(pc.is_in(digits, pa.array(numbers, digits.type)))
            inexact[name] = exposed[name] & (_sizes(digits) >= _EXACT_IN_A_DOUBLE)
        elif table is not None and table.from_text:
            exposed[name] = long
        witnesses += digits.take(np.flatnonzero(exposed[name])[:_WITNESSES]).to_pylist()
    rounded = _all_rounded(witnesses)
    return {name: inexact[name] | (exposed[name] & rounded) for name in columns}


def has_rival(wanted: pa.Array, ids: pa.Array | None) -> np.ndarray:
    """Return whether another of the data's `ids` could have been rounded to each wanted one."""
    if ids is not None and pa.types.is_floating(ids.type) and ids.type == wanted.type:
        return np.zeros(len(wanted), bool)
    if ids is None or wanted.type == pa.float32():
        return np.ones(len(wanted), bool)
    known, digits = _long_digits(ids), _long_digits(wanted)
    known = known.filter(pc.invert(pc.match_substring_regex(known, _ZEROS_PAST_15)))
    rivals, sizes = np.sort(_sizes(known)), _sizes(digits)
    reach = 10.0 ** (pc.utf8_length(digits).fill_null(0).to_numpy() - 15)
    near = rivals.searchsorted(sizes + reach, "right") - rivals.searchsorted(sizes - reach)
    return near > np.asarray(pc.is_in(digits, known, skip_nulls=True))


def first_rounded(ids: pa.Array, name: str, table: Table | None, sheet: str | None) -> int | None:
    """Return the first row whose id seems to have been rounded before the data was saved."""
    rounded = np.zeros(len(ids), bool)
    if is_text(ids.type):
        rounded = np.asarray(pc.match_substring_regex(ids, _SCIENTIFIC))
    # Elsewhere, ids that end in zeros are as likely to be timestamps.
    in_workbook = table is not None and _is_workbook(table)
    if pa.types.is_floating(ids.type) or (
        in_workbook and _all_rounded(_long_digits(ids).drop_null().to_pylist())
    ):
        rounded = rounded | maybe_rounded({name: ids}, table, sheet)[name]
    return int(rounded.argmax()) if rounded.any() else None


def _all_rounded(witnesses: list[str]) -> bool:
    if not any(digits[15:].strip("0") for digits in witnesses):
        return True
    # Up to half of all intact ids pass for doubles, so a few prove nothing.
    return len(set(witnesses)) >= 8 and all(map(_is_double, witnesses))


def _is_double(digits: str) -> bool:
    """Return whether these are the digits of a large double, as numpy or JavaScript prints it."""
    double = float(digits)
    spellings = (Decimal(double), Decimal(repr(double)))
    return double >= _EXACT_IN_A_DOUBLE and Decimal(digits) in spellings


def _long_digits(cells: pa.Array) -> pa.Array:
    """Return the digits of each whole number that has over 15, and null for other cells."""
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        sizes = pc.abs(cells.cast(pa.float64(), safe=False))
        long = pc.and_(pc.greater_equal(sizes, 1e15), pc.less(sizes, 2.0**64))
        if not pc.any(long).as_py():
            return pa.nulls(len(cells), pa.large_string())
        cells = pc.if_else(long, cells, None)
        if pa.types.is_floating(cells.type):
            cells = pc.abs(cells).cast(pa.uint64(), safe=False)
    elif not (is_text(cells.type) or pa.types.is_decimal(cells.type)):  # such as bytes, or a UUID
        return pa.nulls(len(cells), pa.large_string())
    cells = cells.cast(pa.large_string())
    if (pc.max(pc.binary_length(cells)).as_py() or 0) <= 15:
        return pa.nulls(len(cells), pa.large_string())
    return pc.struct_field(pc.extract_regex(cells, _LONG), "digits")


def _sizes(digits: pa.Array) -> np.ndarray:
    return digits.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _exact_up_to(kind: np.dtype) -> float:
    return 2.0 ** (np.finfo(kind).nmant + 1) - 1


def _is_workbook(table: Table) -> bool:
    return table.untyped and format_of(table.paths[0]) == "xlsx"
