"""What a label's text spells, which spellings are one class, and how a cell holds several."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from mdrl_scale.data.formats.files import folded

_NUMBER = re.compile(r"[+-]?(\d{1,18}(\.\d*|,0{1,2})?|\.\d+)(e[+-]\d+)?", re.ASCII)
_PADDED = re.compile(r"[+-]?0\d")

NO_TAGS = "[]"  # an empty cell would say that the row is unlabelled
_SEPARATORS = ";|,"
_PRINTED_LIST = re.compile(r"\[[^][]*\]|\{[^{}]*\}|\[\s*[\"'].*[\"']\s*\]", re.DOTALL)
_QUOTED = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")


def as_number(value: Any) -> Any:
    if not isinstance(value, str) or not _NUMBER.fullmatch(value):
        return value
    return int(value) if value.lstrip("+-").isdigit() else float(value.replace(",", "."))


def as_value(value: str) -> Any:
    """The number or truth value that a cell spells. Codes such as 01 stay text."""
    text = value.strip().lower().replace("−", "-")
    if text in ("true", "false"):
        return text == "true"
    number = text if _PADDED.match(text) else as_number(text)
    return value if isinstance(number, str) else number


def class_key(value: Any, merge: bool) -> Any:
    """Equal for two spellings of one class, such as 1, 1.0 and '+1', or 'Cat' and 'cat '."""
    if not isinstance(value, str):
        return value
    typed = as_value(value)
    return folded(value) if isinstance(typed, str) and merge else typed


def separator_of(cells: Collection[str]) -> str:
    """The first of `;`, `|` and `,` that any cell has, outside a printed list."""
    plain = [cell for cell in cells if not _PRINTED_LIST.fullmatch(cell.strip())]
    return next((mark for mark in _SEPARATORS if any(mark in cell for cell in plain)), ";")


def split_tags(cell: str, separator: str) -> list[str]:
    """From `a;b`, or from a list as JSON, Python, numpy or Spark prints it."""
    text = cell.strip()
    if not _PRINTED_LIST.fullmatch(text):
        parts = text.split(separator)
    elif text[1:].lstrip()[0] in "\"'":
        parts = [_unquoted(double or single) for double, single in _QUOTED.findall(text)]
    else:
        numeric = re.fullmatch(r"[\d\s.]*", text[1:-1])
        parts = text[1:-1].split(None if numeric else ",")
    return [part.strip() for part in parts if part.strip()]


def join_tags(tags: Sequence[Any]) -> str:
    """One cell, which `split_tags` reads back."""
    names = list(map(str, tags))
    if not names or any(set(name) & set(f"{_SEPARATORS}[{{") for name in names):
        return json.dumps(names, ensure_ascii=False)
    return ";".join(names)


def _unquoted(text: str) -> str:
    return text.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
