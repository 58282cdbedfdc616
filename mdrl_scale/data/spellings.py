"""What a label's text spells, and which spellings are one class."""

import re
from typing import Any

from mdrl_scale.data.formats.files import folded

_NUMBER = re.compile(r"[+-]?(\d{1,18}(\.\d*|,0{1,2})?|\.\d+)(e[+-]\d+)?", re.ASCII)
_PADDED = re.compile(r"[+-]?0\d")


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
