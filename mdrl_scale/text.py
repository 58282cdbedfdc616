"""Make users' text safe to print."""

import re

# Control codes, line separators, overrides of text direction, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, most: int | None = None) -> str:
    """Return the text as one line of at most `most` characters, with control codes spelt out."""
    line = _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], str(text))
    if most is None or len(line) <= most:
        return line
    tail = most // 3  # long names often differ only at their end
    return f"{line[: most - tail - 1]}…{line[len(line) - tail :]}"
