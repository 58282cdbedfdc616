"""Parse a column of rows that came as JSON, so that no cell bears on how another is read.

In a file, one cell can show the decimal mark of its column, or whether the day comes first. Here
the rows may be those of several clients, so only cells that show the same are parsed together.
"""

import json
import math
import re
from collections.abc import Hashable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.batch import Batch
from mdrl_scale.data.formats.cells import DecimalMarks, numbers, tidied
from mdrl_scale.data.formats.dates import SECONDS_A_DAY
from mdrl_scale.data.formats.records import Records, grouped
from mdrl_scale.data.formats.vectors import printed_vectors
from mdrl_scale.data.table.columns import Column
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle
from mdrl_scale.text import listed

_NUMBERS = {int, float, bool, type(None)}  # which numpy turns into floats, the last into NaN
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_ISO_TIME = re.compile(
    r"[1-9]\d{3}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?", re.ASCII
)
_ISO_DURATION = re.compile(  # with no years or months, whose lengths vary
    r"(-?)P(?=.)(?:(-?\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?", re.ASCII
)
_DIGITS = re.compile(r"(?<=\d)\d|[1-9]", re.ASCII)  # all but a leading zero
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[-/.](\d\d?)[-/.]", re.ASCII)


def sent_numbers(column: Column, records: Records) -> np.ndarray:
    """Return the column's slots, as `Column.values` would for each row alone."""
    cells = records.cells(column.name)
    if (values := _plain(column, cells, records.settings)) is not None:
        return values.reshape(len(cells), column.width)
    texts = [_as_text(column, records, row) for row in range(len(cells))]
    values = np.empty((len(cells), column.width))
    for rows in grouped(_shown(column, text or "") for text in texts).values():
        values[rows] = _parsed(column, [texts[row] for row in rows], rows, records)
    return values


def sent_sparse(records: Records, width: int) -> sp.csr_matrix:
    """Return the rows' one column of vectors, sparse or not, with only the cells that they list."""
    names = records.spare
    way_out = f'Send {{"features": {{"size": {width}, "indices": [...], "values": [...]}}}}.'
    if len(names) != 1:
        raise InputError(f"{records.origin} has {listed(names)}, and not one vector. {way_out}")
    column = Column(names[0], "vector", width=width)
    texts = [_as_text(column, records, row) for row in range(len(records.rows))]
    found = printed_vectors(tidied(pa.array(texts, pa.string())))
    if (faults := found.wrong | (found.sizes != width)).any():
        where = records.cell(int(faults.argmax()), column.name)
        raise InputError(f"{where} is not a vector of {width:,} numbers. {way_out}")
    starts = np.append(0, np.cumsum(found.counts))
    indices = np.arange(starts[-1]) - np.repeat(starts[:-1], found.counts)
    indices[np.repeat(found.declared > 0, found.counts)] = found.indices
    return sp.csr_matrix((found.items, indices, starts), (len(texts), width))


def sparse_schema(width: int) -> Bundle:
    """Return the JSON Schema of a sparse vector."""
    fields = {
        "size": {"const": width},
        "indices": {"type": "array", "items": {"type": "integer"}},
        "values": {"type": "array", "items": {"type": "number"}},
    }
    example = {"size": width, "indices": [0], "values": [1]}
    return {"type": "object", "properties": fields, "required": list(fields), "examples": [example]}


def column_schema(column: Column) -> Bundle:
    """Return the JSON Schema of a column's cells."""
    if column.kind == "vector":
        size = {"minItems": column.width, "maxItems": column.width}
        return {"type": ["array", "object", "null"], "items": {"type": ["number", "null"]}, **size}
    if column.kind == "date":
        return {"type": ["string", "null"], "examples": ["2024-01-31", "2024-01-31T09:30:00Z"]}
    schema: Bundle = {"type": ["number", "string", "boolean", "null"]}
    schema["description"] = column.kind.capitalize()
    return schema | ({"examples": column.categories[:10]} if column.categories else {})


def _plain(column: Column, cells: list[Any], settings: DataSettings) -> np.ndarray | None:
    """Return the values of cells that need no parsing, or None. Arrow is slow to start on a few."""
    missing = (column if settings.missing is None else column.with_settings(settings)).missing
    cells = [None if one == "" else one for one in cells] if "" in cells else cells
    types = set(map(type, cells))
    with suppress(KeyError, OverflowError, ValueError):
        if column.kind == "category" and types <= {str, int, bool, type(None)}:
            pairs = zip(column.categories, column.codes, strict=True)
            codes = {word: code for word, code in pairs if word not in missing}
            return np.array([math.nan if one is None else codes[_lower(str(one))] for one in cells])
        if column.kind == "number" and str in types and settings.decimal != "comma":
            plain = _PLAIN_NUMBER.fullmatch
            cells = [float(one) if type(one) is str and plain(one) else one for one in cells]
            types = set(map(type, cells))
        if column.kind == "number" and types <= _NUMBERS:
            values = np.array(cells, np.float64)
            for marker in _markers(*missing):
                values[values == marker] = np.nan
            return values
        if column.kind == "date" and all(one is None or _is_iso(one, missing) for one in cells):
            return np.array([math.nan if one is None else _days(one) for one in cells])
        if column.kind == "vector":
            cells = [[None] * column.width if one is None else one for one in cells]
            if all(_is_vector(one, column.width) for one in cells):
                return np.array(cells, np.float64)
    return None


@cache
def _markers(*missing: str) -> list[float]:
    """Return the numbers that the user's words for a missing value stand for."""
    return numbers(pa.array(missing, pa.string()), ".").tolist()


def _lower(text: str) -> str:
    return text.lower() if text.isascii() else text  # beyond ASCII, Python and Arrow differ


def _is_iso(cell: Any, missing: list[str]) -> bool:
    return type(cell) is str and bool(_ISO_TIME.fullmatch(cell)) and cell.lower() not in missing


def _days(text: str) -> float:
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() / SECONDS_A_DAY


def _is_vector(cell: Any, width: int) -> bool:
    return type(cell) is list and len(cell) == width and _NUMBERS.issuperset(map(type, cell))


def _as_text(column: Column, records: Records, row: int) -> str | None:
    """Spell a cell as a file of text would, with the decimal mark that the settings name."""
    cell = records.cells(column.name)[row]
    if cell is None or isinstance(cell, str):
        return _duration_as_time(cell) if cell and column.kind == "date" else cell
    if isinstance(cell, list) and column.kind != "vector":
        raise InputError(f"{records.cell(row, column.name)} holds a list, not a {column.kind}.")
    if not isinstance(cell, float):
        return json.dumps(cell)
    text = pa.scalar(cell).cast(pa.string()).as_py()
    with_comma = column.kind == "number" and records.settings.decimal == "comma"
    return text.replace(".", ",") if with_comma else text


def _duration_as_time(text: str) -> str:
    """Spell a duration as the time so long after 1970, as a typed column of them is read."""
    if found := _ISO_DURATION.fullmatch(text):
        sign, *parts = found.groups("0")
        days, hours, minutes, seconds = map(float, parts)
        with suppress(OverflowError):
            span = timedelta(days, seconds, hours=hours, minutes=minutes)
            return (datetime(1970, 1, 1) + (-span if sign else span)).isoformat()
    return text


def _shown(column: Column, text: str) -> Hashable:
    """Return what a cell shows of how its column is written."""
    if column.kind == "date":
        start = _DAY_AND_MONTH.match(text.strip())
        return start and tuple(int(part) > 12 for part in start.groups())
    if column.kind == "number" and not _PLAIN_NUMBER.fullmatch(text):
        return _DIGITS.sub("1", text)
    return None


def _parsed(column: Column, texts: list[Any], rows: list[int], records: Records) -> np.ndarray:
    cells = pa.array(texts, pa.string())
    table, settings = pa.table({column.name: cells}), records.settings
    marks = DecimalMarks(settings.decimal).of(table) if column.kind == "number" else {}
    batch = Batch(table, lambda row: records.place(rows[row]), marks)
    return column.with_settings(settings).values(cells, batch)  # a copy, as parsing changes it
