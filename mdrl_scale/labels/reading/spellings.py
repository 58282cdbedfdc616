"""What a label's text spells, which spellings are one class, and how a cell holds several."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from mdrl_scale.data.formats.files import folded

_NUMBER = re.compile(r"[+-]?(\d{1,18}(\.\d*|,0{1,2})?|\.\d+)(e[+-]\d+)?", re.ASCII)
_PADDED = re.compile(r"[+-]?0\d|[+-]?\d*\.\d*[1-9]0+$")  # 01 may not be 1, nor 1.10 be 1.1
_DECIMALS = re.compile(r"[+-]?(?:0|[1-9]\d*)?\.(\d+)")
_FULL_STOP = re.compile(r"(?<=\w[^\W\d])\.$")  # after a word, and not that of n.a. or 1.

NO_TAGS = "[]"  # an empty cell would say that the row is unlabelled
SEPARATORS = ";|,#"
_HASH = re.compile(r"(?<=\w)\s+#\s+|(?<=\S)#(?=[^\s#])")  # not that of C#, nor of "room #4"
_PRINTED_LIST = re.compile(
    r"""\[[^][]*\]|\{[^{}]*\}|\[\s*["'].*["']\s*\]"""
    r"""|\(\s*(?:["'].*["']\s*,?\s*|[^()]*,[^()]*)?\)""",
    re.DOTALL,
)
_CALL = re.compile(r"(?:(?:frozen)?set|array|tensor)\((.*?)(?:,\s*dtype=[^()]*)?\)", re.DOTALL)
_R_VECTOR = re.compile(r"c\((.*)\)|character\(0\)", re.DOTALL)
_NUMPY_ITEM = re.compile(r"""np\.\w+\(('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^()]*)\)""")
_QUOTED = r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'"""
_ITEM = re.compile(rf"\s*(?:{_QUOTED}|([^,]+))")
_VALUES = re.compile(r"(?i)(?:\s|true|false|nan|[-\d.]+(?:e[+-]\d+)?)*+")


def as_number(value: Any) -> Any:
    if not isinstance(value, str) or not _NUMBER.fullmatch(value):
        return value
    return int(value) if value.lstrip("+-").isdigit() else float(value.replace(",", "."))


def as_value(value: str) -> Any:
    """The number or truth value that a cell spells. Codes such as 01 and 1.10 stay text."""
    text = value.strip().lower().replace("−", "-")
    if text in ("true", "false"):
        return text == "true"
    number = text if _PADDED.match(text) else as_number(text)
    return value if isinstance(number, str) else number


def class_key(value: Any, merge: bool) -> Any:
    """Equal for two spellings of one class, such as 1, 1.0 and '+1', or 'Cat' and 'cat.'."""
    if not isinstance(value, str):
        return value
    typed = as_value(value)
    return _FULL_STOP.sub("", folded(value)) if isinstance(typed, str) and merge else typed


def has_fixed_decimals(values: Iterable[Any]) -> bool:
    """Tell whether texts are numbers in one format, such as 0.25 and 0.50, rather than codes."""
    found = [_DECIMALS.fullmatch(str(value).strip()) for value in values]
    return len(found) > 1 and all(found) and len({len(one[1]) for one in found if one}) == 1


def respellings(
    values: Collection[Any], earlier: Collection[Any], merge: bool, are_numbers: bool = False
) -> dict[Any, Any]:
    """Map a source's keys to the `earlier` keys of which a spreadsheet would have made them.

    It turns 01 into 1 and 1.10 into 1.1, and a format turns 0.5 into 0.50. A source that has both
    spellings means two labels. `are_numbers` says that the earlier labels were stored as numbers.
    """
    keys = {class_key(value, merge) for value in values}
    twins = {as_number(key): key for key in earlier if key not in keys}
    formatted = are_numbers or has_fixed_decimals(values)
    return {
        key: twins[as_number(key)]
        for key in keys.difference(earlier)
        if as_number(key) in twins and (not isinstance(key, str) or (formatted and "." in key))
    }


def separator_of(cells: Collection[str]) -> str:
    """The first of `;`, `|`, `,` and `#` that any cell has, outside a printed list."""
    plain = [cell for cell in cells if printed_list(cell) is None]
    found = (mark for mark in SEPARATORS[:-1] if any(mark in cell for cell in plain))
    return next(found, "#" if any(len(split_at(cell, "#")) > 1 for cell in plain) else ";")


def split_at(text: str, mark: str) -> list[str]:
    """Return the parts between the marks. Hashtags keep theirs, as in `#art #law`."""
    if mark == "#" and text.lstrip().startswith("#"):
        parts = re.split(r"(?=#[^\s#])", text)
    else:
        parts = _HASH.split(text) if mark == "#" else text.split(mark)
    return [part.strip() for part in parts if part.strip()]


def printed_list(cell: str) -> list[str] | None:
    """Return the items of a list, tuple or set as JSON, Python, numpy, R or SQL prints it."""
    text = cell.strip()
    if not text.endswith(("]", "}", ")")):
        return None
    if call := _CALL.fullmatch(text):
        text = call[1] or NO_TAGS
    elif vector := _R_VECTOR.fullmatch(text):
        text = f"[{vector[1] or ''}]"
    text = _NUMPY_ITEM.sub(r"\1", text)
    if not _PRINTED_LIST.fullmatch(text):
        return None
    if _VALUES.fullmatch(inner := text[1:-1]):
        return inner.split()
    items = (
        bare or _unquoted(double or single) for double, single, bare in _ITEM.findall(inner.strip())
    )
    return [item.strip() for item in items if item.strip()]


def split_tags(cell: str, separator: str) -> list[str]:
    """From `a;b`, or from a printed list."""
    return split_at(cell, separator) if (items := printed_list(cell)) is None else items


def join_tags(tags: Sequence[Any]) -> str:
    """One cell, which `split_tags` reads back."""
    names = list(map(str, tags))
    cell = ";".join(names)
    has_marks = any(set(name) & set(";|,[{") for name in names)
    if not names or has_marks or split_tags(cell, separator_of([cell])) != names:
        return json.dumps(names, ensure_ascii=False)
    return cell


def _unquoted(text: str) -> str:
    plain = text.replace("\\/", "/").encode("latin-1", "backslashreplace")
    # JSON writes an emoji as two halves, which UTF-16 joins.
    halves = plain.decode("unicode_escape", "replace").encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "replace")
