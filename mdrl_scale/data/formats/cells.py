"""Read what a cell's text means: a missing value, a number in any local style, a truth value."""

from collections.abc import Collection, Sequence, Sized
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_SPELLINGS = (
    *("", "NA", "N/A", "n.a.", "NaN", "-nan", "NaT", "<NA>", "NULL", "None", "nil", "missing"),
    *("?", "-", "--", "–", "—", ".", r"\N", "#N/A", "#NV", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"),
)
MISSING = frozenset(word.lower() for word in MISSING_SPELLINGS)
# What R, pandas and databases write for no text or file. "None" and "?" may be what someone typed.
_NOTHING = {"", "NA", "NaN", "nan", "<NA>", "NULL", "null", r"\N"}
TRUTH_VALUES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
Marks = dict[str, str | None]  # each text column's decimal mark
UNIT = r"(?P<digit>\d)\s*(?P<unit>[\p{L}°][\p{L}/²³]{0,7})$"

_CURRENCY = r"(?:(?:us|r|a|c|nz|hk)?\p{Sc}|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|kr\.?|zł)"
_LONGEST_NUMBER = 400  # the largest float, written out
_GAP = "[ \u00a0\u202f\u2009'’_]"


def _pattern(decimal: str, group: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:{group}|{_GAP})\d{{2,3}})*(?:{group}|{_GAP})\d{{3}})"
    return rf"^[+-]?(?:(?:{whole}(?:{decimal}\d*)?|{decimal}\d+)(?:e[+-]?\d+)?|inf|infinity)$"


_NUMBER = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}


def looks_numeric(cells: Sequence[str]) -> np.ndarray:
    """Return a mask of the cells that are numbers under either decimal mark."""
    bare = _bare(tidied(_without_long(pa.array(cells, pa.string()))))
    return matches(bare, _NUMBER["."]) | matches(bare, _NUMBER[","])


def is_nothing(value: Any) -> bool:
    """Return whether a value in a column of content is missing."""
    is_single = isinstance(value, str) or not isinstance(value, Sized)
    return value is None or (is_single and str(value).strip() in _NOTHING)


def python_values(values: pa.Array | np.ndarray) -> list[Any]:
    """Return a column's values as Python objects. A file's text need not be valid UTF-8."""
    if isinstance(values, np.ndarray):
        return values.tolist()
    if not is_text(values.type):
        return values.to_pylist()
    raw = values.cast(pa.large_binary()).to_pylist()
    return [one.decode(errors="replace") if one else None for one in raw]


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or kind == pa.string_view()


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def flat(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column as one array, in a type that all of Arrow's compute functions accept."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    cells = without_views(cells)
    if pa.types.is_dictionary(cells.type):
        cells = flat(cells.dictionary).take(cells.indices)
    return cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells


def without_views(data: Any) -> Any:
    """Return a table or a column with plain text and bytes in place of polars' view types.

    Most of Arrow's compute functions, `take` among them, do not accept views.
    """
    if isinstance(data, pa.Table):
        schema = pa.schema(map(_plain_field, data.schema), data.schema.metadata)
        return data if schema == data.schema else data.cast(schema)
    kind = _plain_type(data.type)
    return data if kind == data.type else data.cast(kind)


def _plain_field(field: pa.Field) -> pa.Field:
    return field.with_type(_plain_type(field.type))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _plain_type(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct(map(_plain_field, kind))
    if pa.types.is_map(kind):
        fields = _plain_field(kind.key_field), _plain_field(kind.item_field)
        return pa.map_(*fields, kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(_plain_field(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_plain_field(kind.value_field), getattr(kind, "list_size", -1))
    return kind


def tidied(cells: pa.Array, missing: Sequence[str] = tuple(MISSING)) -> pa.Array:
    """Return the cells as trimmed, lower-case text, with null for each word in `missing`."""
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.string())))
    return pc.if_else(pc.is_in(cells, pa.array(missing, pa.string())), None, cells)


def numbers(cells: pa.Array, decimal: str) -> np.ndarray:
    """Parse `tidied` text as float64, with NaN for what is no number. 12% is 0.12, ($5) is -5."""
    if decimal == ".":
        try:
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            pass
    bare = _bare(cells)
    bare = pc.if_else(pc.match_substring_regex(bare, _NUMBER[decimal]), bare, None)
    bare = pc.replace_substring_regex(bare, f"{_GAP}|[{',' if decimal == '.' else '.'}]", "")
    values = pc.replace_substring(bare, ",", ".").cast(pa.float64())
    values = pc.if_else(pc.match_substring(cells, "%"), pc.divide(values, 100), values)
    for word, value in TRUTH_VALUES.items():
        values = pc.if_else(pc.equal(cells, word), value, values)
    return values.to_numpy(zero_copy_only=False)


class DecimalMarks:
    """Learns a file's decimal marks. A column's own cells decide, or else the other columns'."""

    def __init__(self, given: str | None, delimiter: str = "") -> None:
        self._given = {"point": ".", "comma": ",", None: None}[given]
        self._delimiter = delimiter
        self._shown: dict[str, str] = {}

    @property
    def usual(self) -> str | None:
        """The mark of a column that shows none itself, or None if that is not clear."""
        shown = set(self._shown.values())
        fallback = "." if self._delimiter == "," else None
        return self._given or (shown.pop() if len(shown) == 1 else fallback)

    def of(self, table: pa.Table, skip: Collection[str] = ()) -> Marks:
        """Return the mark of each text column, or None where 1,234 could be read both ways."""
        names = [column.name for column in table.schema if is_text(column.type)]
        names = [name for name in names if name not in skip]
        unknown = [name for name in names if name not in self._shown]
        doubtful = self._learn(table, unknown) if unknown and not self._given else set()
        usual = self.usual
        return {
            name: self._shown.get(name) or usual or (None if name in doubtful else ".")
            for name in names
        }

    def _learn(self, table: pa.Table, names: list[str]) -> set[str]:
        """Record the marks that the columns show, and return the columns with ambiguous cells."""
        cells = pa.concat_arrays([flat(table[name]).cast(pa.string()) for name in names])
        cells = _without_long(cells)
        marked = np.flatnonzero(matches(cells, r"[.,]\d"))
        cells = pc.replace_substring_regex(_bare(tidied(cells.take(marked))), UNIT, r"\1")
        owners = marked // max(len(table), 1)
        point, comma = matches(cells, _NUMBER["."]), matches(cells, _NUMBER[","])
        both = point & comma & matches(cells, "[.,]" if self._delimiter == ";" else ",")
        points, commas, neither, doubts = (
            np.bincount(owners[mask], minlength=len(names))
            for mask in (point & ~comma, comma & ~point, ~point & ~comma, both)
        )
        for number in np.flatnonzero((points != commas) & (points + commas >= neither)):
            self._shown[names[number]] = "." if points[number] > commas[number] else ","
        return {names[number] for number in np.flatnonzero(doubts)}


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def _without_long(cells: pa.Array) -> pa.Array:
    """Replace long cells, such as embeddings, on which patterns are slow.

    Like an embedding, the stand-in has a decimal mark and is no number.
    """
    return pc.if_else(pc.greater(pc.binary_length(cells), _LONGEST_NUMBER), "[0.5]", cells)


def _bare(cells: pa.Array) -> pa.Array:
    """Strip currency and percent signs, and move any minus sign to the front."""
    if not pc.any(pc.match_substring_regex(cells, r"[^0-9.,e+-]|-$")).as_py():
        return cells
    for pattern, replacement in (
        ("[−–]", "-"),
        (rf"^([-+(]?){_GAP}*{_CURRENCY}{_GAP}*", r"\1"),
        (rf"{_GAP}*(?:{_CURRENCY}|%)([-)]?)$", r"\1"),
        (r"^\((.*)\)$", r"-\1"),
        (r"^(.*\d)-$", r"-\1"),
        ("^'", ""),
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells
