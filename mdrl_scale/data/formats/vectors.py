"""Read cells that each hold a vector: lists, Spark's structs, and text as programs print it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.data.formats.cells import (
    MISSING,
    flat,
    is_list,
    is_numeric,
    matches,
    numbers,
    tidied,
)

OPENING = r"^(?:[\[({]|c\(|[\w.]+\(\s*\[)"  # of tidied text
# The start of a list of numbers, and then "..." or the end of the cell in place of the rest.
ELIDED = r"^(?:(?:[\w.]+\(\s*)?[\[(]+\s*-?\d[\d\s,.e+-]*|\[[\w.]+\(\[?\s*-?\d[^\]]*)(?:\.\.\.|…)"
CUT_OFF = r"^\[+\s*-?\d[\d\s,.e+-]*$"
# tensor([0.5, 2.], device='cuda:0'), perhaps alone in a list
_CALL_AROUND = r"^\[?[\w.]+\(\s*\[|\](?:,[^\[\]]*)?\)\]?$"
_CALL_ON_ITEM = r"[a-z][\w.]*\(([^(),\[]*)(?:,[^()]*)?\)"  # np.float32(0.5)
_SPARSE = r"^\((?P<size>\d{1,9}),\s*\[(?P<indices>[^\]]*)\],\s*\[(?P<values>[^\]]*)\]\)$"
_SPARK_FIELDS = frozenset(("type", "size", "indices", "values"))


@dataclass(frozen=True)
class Vectors:
    """A column of vectors, with the items of all rows in one array."""

    items: np.ndarray
    counts: np.ndarray  # of each row's items
    wrong: np.ndarray  # the cell is not a vector
    declared: np.ndarray  # the size of a sparse row, and else 0
    indices: np.ndarray  # of the sparse rows' items

    @property
    def sizes(self) -> np.ndarray:
        """The length of each row's vector, which is 0 for a missing row."""
        sizes = self.counts.copy()
        single = np.flatnonzero(sizes == 1)
        sizes[single] = ~np.isnan(self.items[np.cumsum(self.counts)[single] - 1])  # as in [nan]
        return np.where(self.declared > 0, self.declared, sizes)

    def dense(self, width: int) -> np.ndarray:
        """Return a matrix, with NaN for a missing row. All other rows must have this `width`."""
        sparse = self.declared > 0
        whole = (self.counts == width) & ~sparse
        if whole.all():
            return self.items.reshape(-1, width)
        values = np.full((len(whole), width), np.nan)
        values[whole] = self.items[np.repeat(whole, self.counts)].reshape(-1, width)
        values[sparse] = 0
        rows = np.repeat(np.flatnonzero(sparse), self.counts[sparse])
        values[rows, self.indices.astype(np.int64)] = self.items[np.repeat(sparse, self.counts)]
        return values


def typed_vectors(cells: pa.Array) -> Vectors | None:
    """Read lists of numbers or Spark's structs. Return None for a column of any other type."""
    if isinstance(cells, pa.ExtensionArray):
        cells = cells.storage
    if pa.types.is_struct(cells.type):
        return _from_spark(cells)
    if pa.types.is_null(cells.type):
        cells = cells.cast(pa.list_(pa.null()))
    if not is_list(cells.type):
        return None
    counts, items = _lengths(cells), flat(cells.flatten())
    if is_list(items.type) and counts.max(initial=0) <= 1:  # a batch of one, [[0.5, 2]]
        counts[counts == 1] = _lengths(items)
        items = flat(items.flatten())
    if items.null_count == len(items):
        items = pa.nulls(len(items), pa.float64())
    if not is_numeric(items.type):
        return None
    if not pa.types.is_floating(items.type):
        items = items.cast(pa.float64(), safe=False)
    return _dense_rows(items.to_numpy(zero_copy_only=False), counts)


def printed_vectors(text: pa.Array) -> Vectors:
    """Read `tidied` text, in which Python, numpy, torch, R, Spark or Postgres printed vectors."""
    if not matches(text, r"^\(\d+,\s*\[").any():
        return _printed_rows(text)
    parts = pc.extract_regex(text, _SPARSE)
    size, indices, values = (pc.struct_field(parts, [number]) for number in range(3))
    return _with_indices(_printed_rows(pc.coalesce(values, text)), size, _printed_rows(indices))


def from_spark_record(value: Any) -> Any:
    """Turn the dict of a Spark vector into a list, or if sparse into text. Leave others alone."""
    if not isinstance(value, dict) or "values" not in value or not value.keys() <= _SPARK_FIELDS:
        return value
    if value.get("type") == 1 and value.get("indices") is None:
        return value["values"]
    if not value.get("type") and value.get("size") and value.get("indices") is not None:
        lists = (
            json.dumps(value[name], default=np.ndarray.tolist) for name in ("indices", "values")
        )
        return "({},{},{})".format(value["size"], *lists)
    return value


def list_column(values: Sequence[Any]) -> pa.Array | None:
    """Make a column of float lists from arrays, lists and missing cells, or else return None."""
    rows: list[np.ndarray | None] = []
    for value in values:
        if isinstance(value, list | tuple | np.ndarray):
            try:
                row = np.atleast_1d(np.asarray(value, np.float64).squeeze())
            except (TypeError, ValueError):
                return None
            if row.ndim > 1:
                return None
            rows.append(row)
        elif str(value).strip().lower() in MISSING:
            rows.append(None)
        else:
            return None
    return pa.array(rows, pa.large_list(pa.float64()))


def _from_spark(cells: pa.StructArray) -> Vectors | None:
    """Read Spark's structs. `type` is 0 for a sparse row, and 1 for one with only `values`."""
    names = [field.name for field in cells.type]
    if "values" not in names or not _SPARK_FIELDS.issuperset(names):
        return None
    fields = dict(zip(names, cells.flatten(), strict=True))
    values = typed_vectors(fields["values"])
    if "indices" not in fields or values is None:
        return values
    indices, size = typed_vectors(fields["indices"]), fields.get("size")
    if indices is None or size is None or not (is_numeric(size.type) or size.type == pa.null()):
        return None
    size = size.cast(pa.int64(), safe=False)
    if "type" in fields and is_numeric(fields["type"].type):
        size = pc.if_else(pc.equal(fields["type"].cast(pa.float64()), 1), None, size)
    return _with_indices(values, size, indices)


def _with_indices(values: Vectors, size: pa.Array, indices: Vectors) -> Vectors:
    declared = np.asarray(size.cast(pa.int64()).fill_null(0))
    sparse, places = declared > 0, indices.items
    inside = (places >= 0) & (places < np.repeat(declared, indices.counts))
    wrong = indices.wrong | (indices.counts != values.counts) | _rows_with(~inside, indices.counts)
    return replace(
        values,
        wrong=values.wrong | (wrong & sparse),
        declared=declared,
        indices=places[np.repeat(sparse, indices.counts)],
    )


def _printed_rows(text: pa.Array) -> Vectors:
    cut = matches(text, r"^\[") & ~np.asarray(pc.ends_with(text, "]").fill_null(True))
    if matches(text, r"[(){}]").any():
        text = pc.replace_substring_regex(text, r"^c\(", "(")
        enclosed = pc.match_substring_regex(text, r"(?s)^(?:\([^\[\]]*\)|\{.*\})$")
        text = pc.if_else(enclosed, pc.utf8_slice_codeunits(text, 1, -1), text)
        text = pc.replace_substring_regex(text, _CALL_AROUND, "")
        text = pc.replace_substring_regex(text, _CALL_ON_ITEM, r"\1")
    text = pc.replace_substring(pc.ascii_trim(text, "[], \t\r\n"), ",", " ")
    lists = pc.ascii_split_whitespace(pc.if_else(pc.equal(text, ""), None, text))
    words, counts = lists.flatten(), _lengths(lists)
    try:
        items, unread = np.asarray(words.cast(pa.float64())), np.zeros(0, bool)
    except pa.ArrowInvalid:
        words = tidied(words)
        items = numbers(words, ".")
        unread = (np.isnan(items) & np.asarray(words.is_valid())) | matches(words, r"\(")
    return replace(_dense_rows(items, counts), wrong=cut | _rows_with(unread, counts))


def _dense_rows(items: np.ndarray, counts: np.ndarray) -> Vectors:
    return Vectors(items, counts, np.zeros(len(counts), bool), np.zeros_like(counts), np.zeros(0))


def _rows_with(flagged_items: np.ndarray, counts: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(counts), bool)
    rows[np.searchsorted(np.cumsum(counts), np.flatnonzero(flagged_items), side="right")] = True
    return rows


def _lengths(lists: pa.Array) -> np.ndarray:
    return np.array(pc.list_value_length(lists).fill_null(0), np.int64)
