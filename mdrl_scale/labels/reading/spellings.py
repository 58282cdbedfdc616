"""Decide what value a label's text spells, and which spellings are one class."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from mdrl_scale.text import folded

_NUMBER = re.compile(r"[+-]?(\d{1,18}(\.\d*|,0{1,2})?|\.\d+)(e[+-]\d+)?", re.ASCII)
_PADDED = re.compile(r"[+-]?0\d|[+-]?\d*\.\d*[1-9]0+$")  # 01 may not be 1, nor 1.10 be 1.1
_DECIMALS = re.compile(r"[+-]?(?:0|[1-9]\d*)?\.(\d+)")
_FULL_STOP = re.compile(r"(?<=\w[^\W\d])\.$")  # after a word, and not that of n.a. or 1.


def as_number(value: Any) -> Any:
    if not isinstance(value, str) or not _NUMBER.fullmatch(value):
        return value
    return int(value) if value.lstrip("+-").isdigit() else float(value.replace(",", "."))


def as_value(value: str) -> Any:
    """Return the number or truth value that a cell spells. Codes such as 01 and 1.10 stay text."""
    text = value.strip().lower().replace("−", "-")
    if text in ("true", "false"):
        return text == "true"
    number = text if _PADDED.match(text) else as_number(text)
    return value if isinstance(number, str) else number


def class_key(value: Any, merge: bool) -> Any:
    """Return a key that all spellings of a class share: 1, 1.0 and '+1', or 'Cat' and 'cat.'."""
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
