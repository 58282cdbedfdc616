"""Guess how a delimited file is laid out: its delimiter, its header, and what lies above that."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from statistics import multimode

import numpy as np

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.cells import MISSING, looks_numeric
from mdrl_scale.data.formats.files import LineError
from mdrl_scale.errors import InputError
from mdrl_scale.text import folded

_DELIMITERS = "\t;|,"  # in order of preference: a comma may also be a decimal mark
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 1 << 17
csv.field_size_limit(max(csv.field_size_limit(), limits.LONGEST_LINE))  # an embedding is one cell
Row = tuple[int, int, list[str]]  # first line and last, from 1, and the cells


@dataclass(frozen=True)
class Dialect:
    """The layout of a delimited file."""

    delimiter: str  # a space stands for any run of spaces
    names: list[str]  # unique; a column with no name is "column_N", from 1
    unnamed: frozenset[str]
    header: list[str] | None  # as written
    skip: int  # lines before the first row
    titles: int  # of them, those with text above the header
    width: int  # cells in a usual line, counting empty ones after a trailing delimiter
    sample: list[list[str]]


def rows_of(text: str, delimiter: str, origin: object) -> Iterator[Row]:
    """Parse text with the slow but tolerant `csv` module. An empty line is a row with no cells."""
    lines = io.StringIO(text, newline="").readlines()
    if delimiter == " ":
        lines = [line.strip() + "\n" for line in lines]
    # An extra line shows whether the last quote was closed.
    reader = csv.reader([*lines, "\n"], delimiter=delimiter, skipinitialspace=delimiter != "\t")
    line = 0
    try:
        for cells in reader:
            if line < len(lines) < reader.line_num:
                raise csv.Error
            if reader.line_num > line + 1:  # two stray quotes would swallow the rows between them
                next(csv.reader(lines[line : reader.line_num], reader.dialect, strict=True))
            if line < len(lines):
                yield line + 1, reader.line_num, cells
            line = reader.line_num
    except csv.Error:
        fault = (
            "a quote is never closed, or a cell passes the limit of "
            f"{limits.LONGEST_LINE >> 20} MB or {limits.MOST_CELL_LINES:,} lines. Is the file "
            "truncated?"
        )
        raise LineError(origin, line + 1, fault) from None


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def guess_dialect(
    chunk: bytes, settings: DataSettings, hints: Collection[str], origin: object
) -> Dialect:
    """Guess the layout from a file's first chunk. `hints` are names that the header may hold."""
    size = max(_SAMPLE_CHARACTERS, sum(map(len, chunk.split(b"\n", 12)[:12])) + 12)
    text = chunk[:size].decode(errors="ignore")
    if len(chunk) > size:
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text
    delimiter = _delimiter(text, settings.delimiter, origin)
    lone_column = folded(re.split(r"[\r\n]", text, maxsplit=1)[0].strip('"')) in map(folded, hints)
    if lone_column and settings.delimiter is None and settings.text is not None:
        delimiter = ","  # any other is the texts' own punctuation
    rows = _sample(text, delimiter, origin)
    if not rows:
        list(rows_of(text, delimiter, origin))  # an unclosed quote has its own message
        raise InputError(f"{origin} is empty.")
    width = _usual_width(rows[1:] or rows)
    limits.check_columns(max(width, len(rows[0][2])), origin)
    if settings.header is None:
        start, has_header = _find_header(rows, width, {folded(hint) for hint in hints})
    elif settings.header == 0:
        start, has_header = _find_header(rows, width, set())[0], False
    else:
        start, has_header = sum(first < settings.header for first, _, _ in rows), True
        if start == len(rows):
            raise InputError(f"data.header: {origin} has no text on line {settings.header}.")
    first, last, top = rows[start]
    body = [cells for _, _, cells in rows[start + has_header :] if cells != top or not has_header]
    if not body and len(chunk) <= size:
        raise InputError(f"{origin} is empty: it has a header and no rows.")
    usual = [cells for cells in body if len(cells) == width]
    extent = max(map(_extent, usual), default=0)
    written = [name.strip() for name in top[: _extent(top)]] if has_header else []
    if written and written[0].startswith("# "):  # as numpy writes a header
        written[0] = written[0][2:]
    if has_header and len(top) + 1 == extent == width and _has_row_names(usual, len(top)):
        written = ["", *written]  # R leaves the name of its row names out
    elif not has_header or len(top) >= extent:
        written += [""] * (extent - len(written))
    names = unique_names(written)
    unnamed = frozenset(name for name, text in zip(names, written, strict=True) if not text)
    return Dialect(
        delimiter,
        names,
        unnamed if has_header else frozenset(),
        top if has_header else None,
        last if has_header else first - 1,
        start,
        max(width, len(names)),
        [cells[: len(names)] for cells in body if len(cells) >= len(names)],
    )


def unique_names(written: list[str]) -> list[str]:
    """Name each column that has no name by its number, and add the number to a repeated name."""
    names: dict[str, None] = {}
    for number, text in enumerate(written, 1):
        name = text or f"column_{number}"
        while name in names:
            name = f"{name}_{number}"
        names[name] = None
    return list(names)


def _delimiter(text: str, given: str | None, origin: object) -> str:
    """Return the given or declared delimiter, or else the one that gives the most even rows."""
    if given is not None:
        given = {"tab": "\t", r"\t": "\t", "space": " "}.get(given, given)
        if len(given.encode()) != 1 or given in '"\r\n':
            raise InputError("data.delimiter must be one character, or tab or space.")
        return given
    if declared := re.match(r'"?sep=([\t;|,])', text):
        return declared[1]

    text = re.sub(r"\A(?:#.*\n)+(?=.*\n.*\n)", "", text)  # comments have no say

    def fit(delimiter: str) -> float:
        rows = _sample(text, delimiter, origin) if delimiter in text else []
        width = _usual_width(rows) if rows else 0
        fitting = sum(len(cells) == width for _, _, cells in rows)
        # A header may lack a trailing delimiter, or R's row names, or have one more.
        near = 0.5 * any(len(cells) > 1 and abs(len(cells) - width) == 1 for *_, cells in rows[:1])
        return (fitting + near) / len(rows) if width > 1 else 0

    fits = {delimiter: fit(delimiter) for delimiter in _DELIMITERS}
    best = max(fits, key=lambda delimiter: fits[delimiter])
    if fits[best]:
        return best
    spaced = [cell for *_, cells in _sample(text, " ", origin)[-20:] for cell in cells]
    return " " if fit(" ") > 0.5 and looks_numeric(spaced).mean() >= 0.5 else ","


def _sample(text: str, delimiter: str, origin: object) -> list[Row]:
    rows: list[Row] = []
    filled = (row for row in rows_of(text, delimiter, origin) if not is_blank(row[2]))
    with suppress(LineError):  # the sample may end inside a cell
        for row in itertools.islice(filled, _SAMPLE_ROWS):
            rows.append(row)
    return rows


def _usual_width(rows: list[Row]) -> int:
    return max(multimode(len(cells) for _, _, cells in rows))


def _find_header(rows: list[Row], width: int, hints: set[str]) -> tuple[int, bool]:
    """Return the table's first row below any titles, and whether that row holds names."""
    body = [cells for _, _, cells in rows[len(rows) // 2 :] if len(cells) == width][-20:]
    cells = [cell for row in body for cell in row]
    counts = looks_numeric(cells).reshape(-1, width).sum(axis=0)
    present = np.array([_present(cell) for cell in cells]).reshape(-1, width).sum(axis=0)
    numeric = 2 * counts > present
    filled = int((present > 0).sum())

    def tally(row: list[str]) -> tuple[int, int, int]:
        """Count the row's filled cells, and its numbers and its words in the numeric columns."""
        cells = [cell for cell, wanted in zip(row, numeric, strict=False) if wanted]
        cells = [cell for cell in cells if _present(cell)]
        numbers = int(looks_numeric(cells).sum())
        return sum(bool(cell.strip()) for cell in row), numbers, len(cells) - numbers

    for start, (_, _, row) in enumerate(rows[:50]):
        count, numbers, words = tally(row)
        comment = row[0].startswith(("#", "%", "sep=")) and len(row) != width
        is_data = numbers and not words and (len(row) >= filled or looks_numeric(row[:1])[0])
        small = 2 * count <= filled and not (count + 1 >= filled and not row[0].strip())
        if not is_data and (comment or small):
            continue
        if not is_data and start + 2 < len(rows):
            next_count, next_numbers, next_words = tally(rows[start + 1][2])
            if next_words and not next_numbers and next_count > count:
                continue  # a fuller row of words follows
        if hints & {folded(cell) for cell in row} or _is_numbered_header(row):
            return start, True
        return start, not (is_data or _words_recur(row, rows[start + 1 :]))
    return 0, True


def _is_numbered_header(row: list[str]) -> bool:
    """Tell whether numbers are column names: pandas' 0, 1, 2, or years or wavelengths."""
    cells = [cell.strip() for cell in row if cell.strip().replace(".", "").isdecimal()]
    if not all(cell.isdecimal() and len(cell) < 7 for cell in cells):
        return False
    if len(cells) < (3 if row[0].strip() else 2):
        return False
    first, steps = int(cells[0]), set(np.diff([int(cell) for cell in cells]).tolist())
    return steps == {1} if first == 0 else first >= 200 and len(steps) == 1 and 0 < min(steps) <= 10


def _words_recur(row: list[str], below: list[Row]) -> bool:
    """Tell whether most of a row's words come again in their columns, so that it is no header."""
    others = [cells for _, _, cells in below if len(cells) == len(row) and cells != row]
    again = [bool(word) and any(cells[n] == word for cells in others) for n, word in enumerate(row)]
    return len(row) > 1 and 2 * sum(again) > len(row)


def _has_row_names(rows: list[list[str]], names: int) -> bool:
    """Tell whether the first cells are distinct words, or count from 1, as R's row names do."""
    firsts = [cells[0].strip() for cells in rows]
    counting = firsts == [str(number + 1) for number in range(len(firsts))]
    return (
        names > 1
        and len(set(firsts)) == len(firsts)
        and (counting or not looks_numeric(firsts).any())
    )


def _present(cell: str) -> bool:
    return cell.strip().lower() not in MISSING


def _extent(cells: list[str]) -> int:
    """Count the cells up to the last one that is filled."""
    return next((len(cells) - back for back, cell in enumerate(cells[::-1]) if cell.strip()), 0)
