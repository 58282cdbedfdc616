"""Turn a table's cells, of any type, into text for a person to read."""

import re

import pyarrow as pa

from mdrl_scale.data.formats.cells import flat, is_text, python_values
from mdrl_scale.text import printable

MOST_TEXT, MOST_CELL = 10_000, 1000  # characters; a spreadsheet's cell holds 32,767
_MOST_LINES = 200  # well below what the reader of CSV takes for an unclosed quote
_SAMPLE = 20
_VECTOR = re.compile(r"[\s\[({]*+(?:[-+]?[\d.]++(?:[eE][-+]?\d++)?+[\s,;]++){16}")
_BYTES = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)


def is_readable(column: pa.Array | pa.ChunkedArray) -> bool:
    """Return whether a column is worth showing. Bytes, nested cells and printed vectors are not."""
    sample = flat(column[:_SAMPLE])
    texts = [text for text in as_text(sample) if text]
    return _is_plain(sample.type) and not (texts and all(map(_VECTOR.match, texts)))


def as_text(values: pa.Array, most: int = MOST_CELL) -> list[str | None]:
    """Return each cell as at most so many characters, or None where there is nothing to show."""
    texts: list[object]
    if is_text(values.type):
        texts = python_values(values)
    elif not _is_plain(values.type):
        texts = [None] * len(values)
    elif isinstance(values.type, pa.BaseExtensionType) or pa.types.is_duration(values.type):
        texts = values.to_pylist()
    else:
        texts = _cast(values)
    return [None if one in (None, b"", "") else tidy(str(one), most) for one in texts]


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _is_plain(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return not pa.types.is_nested(kind.storage_type)
    return not (pa.types.is_nested(kind) or any(test(kind) for test in _BYTES))


def _cast(values: pa.Array) -> list[object]:
    """Let Arrow write the values, since Python would add digits to the float32 0.1."""
    try:
        return values.cast(pa.string()).to_pylist()
    except pa.ArrowException:  # such as a time zone that this machine does not know
        return [None] * len(values)


def tidy(text: str, most: int) -> str:
    """Cut a text, and spell out control codes but line ends and tabs. A NUL would spoil a CSV."""
    lines = re.split(r"\r\n?|\n", cut(text, most))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = ["…"]
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)
