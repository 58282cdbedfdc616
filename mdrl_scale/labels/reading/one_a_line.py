"""Read a file that has one label a line, in the order of the rows. An empty line is no label."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.cells import MISSING, looks_numeric
from mdrl_scale.data.formats.chunks import TextFile
from mdrl_scale.data.formats.dialect import rows_of
from mdrl_scale.data.formats.files import format_of
from mdrl_scale.data.formats.workbook import Sheet
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.kinds import read_labels
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.text import folded


def read_one_a_line(
    paths: Sequence[Path],
    origin: object,
    count: int,
    headers: Sequence[str],
    settings: DataSettings,
) -> RawLabels:
    """Read the labels of `count` rows. A first line that is one of the `headers` is no label."""
    parts = [_lines(path, count, headers, settings.encoding) for path in paths]
    cells = pa.array([line for lines, _ in parts for line in lines], pa.string())
    starts = np.cumsum([0, *(len(lines) for lines, _ in parts)])

    def place(entry: int) -> str:
        part = int(starts.searchsorted(entry, "right")) - 1
        return f"{paths[part]}, line {entry - starts[part] + parts[part][1] + 1}"

    # With no header it is an array written as text, where -1 means no label.
    facts = {"from_text": True, "from_table": parts[0][1], "place": place}
    return read_labels(cells, str(origin), settings, **facts)


def _lines(
    path: Path, count: int, headers: Sequence[str], encoding: str | None
) -> tuple[list[str], bool]:
    """Return the labels of one file, and whether a header stood above them."""
    is_text = format_of(path) == "text"
    text = TextFile(path, encoding) if is_text else Sheet(path, None)
    rows = [
        cells
        for chunk in text.chunks(quoted=True)
        for _, _, cells in rows_of(chunk.decode(), ",", path)
    ]
    lines = [",".join(cells).strip(",") for cells in rows]
    first, rest = lines[0], [line for line in lines[1:] if line.strip()]
    alone = bool(first.strip()) and first not in rest
    named = alone and folded(first) in (*map(folded, headers), "truth")
    numeric = looks_numeric([first, *rest[:1000]])
    above_numbers = bool(alone and not numeric[0] and len(rest) > 1 and numeric[1:].all())
    above_numbers = above_numbers and folded(first) not in MISSING
    one_more = len(lines) == count + 1 and (alone or first == "0")  # 0: from pandas
    headed = bool(named or above_numbers or (one_more and rows[-1]))
    if headed:
        lines = lines[1:]
    elif one_more:  # and the last line is empty
        raise InputError(
            f"{path}: {first!r} could be a header or the first label. Start the file with "
            "the line 'label'."
        )
    while len(lines) > count and not lines[-1].strip():
        lines.pop()
    return lines, headed
