"""Users' names and text: how they are compared, and how they are shown in a message."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

# Control codes, line separators, overrides of text direction, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, most: int | None = None) -> str:
    """Return the text as one line of at most `most` characters, with control codes spelt out."""
    line = _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], str(text))
    if most is None or len(line) <= most:
        return line
    tail = most // 3  # long names often differ only at their end
    return f"{line[: most - tail - 1]}…{line[len(line) - tail :]}"


def listed(values: Sequence[Any], most: int = 12) -> str:
    """Spell the first `most` values for a message, and count the rest."""
    shown = ", ".join(repr(value)[:60] for value in values[:most])
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")


def folded(text: str) -> str:
    """Normalise a text's Unicode form, case and spacing, for comparing names."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_list(value: Any) -> list[Any]:
    """Return a value that may be None, one item or a list as a list."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
