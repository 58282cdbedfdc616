"""Hold the labels of one column or array as their distinct values and an index into those."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.cells import flat
from mdrl_scale.errors import InputError


@dataclass(frozen=True)
class RawLabels:
    """The labels of one column, array or file, as written. An entry is one of its lines."""

    origin: str
    values: Any  # a list of the distinct ones, or for a regression an array of all
    index: np.ndarray  # into `values` for each entry, -1 for a blank
    dtype: np.dtype | None = None  # of numbers and truth values
    from_text: bool = False  # the values' type is yet to be guessed
    from_table: bool = False
    rows: np.ndarray | None = None  # of the entries; None when there is one for each row
    ids: pa.Array | None = None  # of the entries, as written, if their file has ids
    place: Place | None = None  # of an entry
    reasons: np.ndarray | None = None  # from a review file: each entry's, or ""
    draws: list[Any] | None = None  # and its cell in that column
    columns: list[str] | None = None  # of yes and no, whose cells each value joins
    file: str = ""  # of `data.labels`, as the user named it
    author: str | None = None  # the same for the files of one person, and None for the data's own

    @property
    def filled(self) -> np.ndarray:
        """The entries that are not blank."""
        return np.flatnonzero(self.index >= 0)

    def rows_of(self, entries: np.ndarray) -> np.ndarray:
        """Return the rows of the data that those entries label."""
        return entries if self.rows is None else self.rows[entries]

    def where(self, entry: int) -> str:
        """Say where an entry is, for a message."""
        return self.place(entry) if self.place else f"{self.origin}, row {entry} (counting from 0)"

    def where_is(self, value: int) -> str:
        """Return the place of the first entry that holds the value of that number."""
        return self.where(int(np.argmax(self.index == value)))


def raw_labels(cells: Any, origin: str, classes: bool = True, **facts: Any) -> RawLabels:
    """Read a numpy vector or an Arrow column, in which null, NaN and empty text are blanks.

    If the values are `classes`, there is a limit to their number.
    """
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "O":
        places: dict[Any, int] = {}
        try:
            index = np.array([places.setdefault(cell, len(places)) for cell in cells], np.int32)
        except TypeError:
            raise _not_single(origin) from None
        values = [value.item() if isinstance(value, np.generic) else value for value in places]
        dtype = None
    else:
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "cV":
            raise InputError(f"Complex data not supported: {origin} holds {cells.dtype} values.")
        encoded = _encoded(pa.array(cells) if isinstance(cells, np.ndarray) else cells, origin)
        check_count(len(encoded.dictionary) * classes, origin)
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


def _encoded(cells: pa.Array | pa.ChunkedArray, origin: str) -> pa.DictionaryArray:
    if isinstance(cells, pa.ChunkedArray) and cells.type == pa.string() and len(cells):
        return pc.dictionary_encode(cells).combine_chunks()  # one array holds only 2 GB of text
    if pa.types.is_nested((cells := flat(cells)).type):
        raise _not_single(origin)
    return pc.dictionary_encode(cells.cast(pa.string()) if cells.type == pa.null() else cells)


def check_count(classes: int, origin: str) -> None:
    if classes > limits.MOST_CLASSES:
        raise InputError(
            f"{origin} has {classes:,} different values, and the limit is "
            f"{limits.MOST_CLASSES:,} classes. Is it an identifier? If it is continuous, set "
            "data.target=regression."
        )


def _not_single(origin: str) -> InputError:
    return InputError(
        f"Unknown label type: {origin} must hold one value a row. For lists of labels, set "
        "data.target=multilabel."
    )


def _is_blank(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return not value.strip()
    return value is None or type(value).__name__ == "NAType" or value != value


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, int | float | str) else str(value)
