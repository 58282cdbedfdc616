"""What the text in a cell means: a missing value, a number in any local style, a truth value."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_SPELLINGS = (
    *("", "NA", "N/A", "n.a.", "NaN", "-nan", "NaT", "<NA>", "NULL", "None", "nil", "missing"),
    *("?", "-", "--", "–", "—", ".", r"\N", "#N/A", "#NV", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"),
)
MISSING = frozenset(word.lower() for word in MISSING_SPELLINGS)
TRUTH_VALUES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}

_CURRENCY = r"(?:(?:us|r|a|c|nz|hk)?\p{Sc}|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|kr\.?|zł)"
_GAP = "[ \u00a0\u202f\u2009'’_]"


def _pattern(decimal: str, group: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:{group}|{_GAP})\d{{2,3}})*(?:{group}|{_GAP})\d{{3}})"
    return rf"^[+-]?(?:(?:{whole}(?:{decimal}\d*)?|{decimal}\d+)(?:e[+-]?\d+)?|inf|infinity)$"


_NUMBER = {".": _pattern(r"\.", ","), ",": _pattern(",", r"\.")}


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or kind == pa.string_view()


def flat(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, in a type that every compute function takes."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = flat(cells.dictionary).take(cells.indices)
    if cells.type == pa.string_view():
        return cells.cast(pa.large_string())
    return cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells


def tidied(cells: pa.Array, missing: Sequence[str] = tuple(MISSING)) -> pa.Array:
    """Trimmed and in lower case, with null for each word in `missing`."""
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.string())))
    return pc.if_else(pc.is_in(cells, pa.array(missing, pa.string())), None, cells)


def numbers(cells: pa.Array, decimal: str) -> np.ndarray:
    """Tidied text as float64, NaN where it is no number. 12% is 0.12, and ($5) is -5."""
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


def decimal_marks(
    columns: Mapping[str, pa.Array], delimiter: str, given: str | None
) -> dict[str, str | None]:
    """Each text column's decimal mark, or None where 1,234 or 1.234 could be read both ways.

    A column's own cells decide if they can, then the other columns', then the delimiter.
    """
    if given is not None:
        return dict.fromkeys(columns, "." if given == "point" else ",")
    if not columns:
        return {}
    cells = _bare(tidied(pa.concat_arrays([cells.cast(pa.string()) for cells in columns.values()])))
    point, comma, has_point, has_comma = (
        pc.match_substring_regex(cells, pattern)
        .fill_null(False)
        .to_numpy(zero_copy_only=False)
        .reshape(len(columns), -1)
        for pattern in (_NUMBER["."], _NUMBER[","], r"\.", ",")
    )
    numeric = 2 * (point | comma).sum(axis=1) > np.asarray(cells.is_valid()).reshape(
        len(columns), -1
    ).sum(axis=1)
    lead = np.sign((point & ~comma).sum(axis=1) - (comma & ~point).sum(axis=1)) * numeric
    shown = {"." if sign > 0 else "," for sign in lead if sign}
    usual = next(iter(shown)) if len(shown) == 1 else "." if delimiter == "," else None
    doubtful = (point & comma & (has_comma | has_point & (delimiter == ";"))).any(axis=1)
    return {
        name: ("." if sign > 0 else ",") if sign else usual or (None if doubt else ".")
        for name, sign, doubt in zip(columns, lead, doubtful, strict=True)
    }


def _bare(cells: pa.Array) -> pa.Array:
    """Without currency and percent signs, and with any minus sign in front."""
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
