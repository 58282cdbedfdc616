"""Read and write a list of names in one cell of text, such as `a;b` or `["a", "b"]`."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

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


def separator_of(cells: Collection[str]) -> str:
    """Return the first of `;`, `|`, `,` and `#` that any cell has outside a printed list."""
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
    """Return the names in a printed list, or else the parts between the separators."""
    return split_at(cell, separator) if (items := printed_list(cell)) is None else items


def join_tags(tags: Sequence[Any]) -> str:
    """Write the names as one cell that `split_tags` reads back."""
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
