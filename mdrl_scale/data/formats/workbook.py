"""Read a sheet of an xlsx workbook as delimited text, so that one set of guesses serves both."""

import csv
import datetime
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.files import reading
from mdrl_scale.data.formats.names import find_name
from mdrl_scale.errors import InputError
from mdrl_scale.text import listed


class _Content(NamedTuple):
    text: bytes  # with a line for each row of the sheet
    cells: int
    long_numbers: dict[int, list[str]]


class Sheet:
    """The `wanted` sheet of a workbook, or else its fullest one, held as CSV."""

    def __init__(self, path: Path, wanted: str | None) -> None:
        import openpyxl

        with reading(path, KeyError, SyntaxError, TypeError), path.open("rb") as file:
            with zipfile.ZipFile(file) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            limits.check_expansion(path, path.stat().st_size, unpacked)
            if unpacked > limits.LARGEST_WORKBOOK:
                raise InputError(
                    f"{path} decompresses to {unpacked / 1e9:.1f} GB, and the limit for a workbook "
                    f"is {limits.LARGEST_WORKBOOK >> 30} GB. Save the sheet as CSV."
                )
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            names = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
            if wanted is not None:
                name = find_name(wanted, list(sheets))
                if name is None:
                    raise InputError(f"data.sheet: {path} has only {listed(list(sheets))}.")
                names = [name]
            texts = {name: _as_text(sheets[name], path) for name in names or sheets}
        self.title = max(texts, key=lambda name: texts[name].cells)
        self._content = texts[self.title]
        self.size = len(self._content.text)
        self.notes = []
        if sum(content.cells > 0 for content in texts.values()) > 1:
            self.notes.append(f"Read the fullest sheet, {self.title!r}. data.sheet picks another.")

    def chunks(self, *, quoted: bool) -> Iterator[bytes]:
        yield self._content.text

    def long_numbers(self, column: int) -> list[str]:
        """Return the digits of the column's cells that are stored as numbers of over 15 digits."""
        return self._content.long_numbers.get(column, [])


def _as_text(sheet: Any, path: Path) -> _Content:
    sheet.reset_dimensions()  # programs often record them wrongly
    rows, long_numbers = [], defaultdict(list)
    for row in sheet.iter_rows():
        for column, cell in enumerate(row):
            if isinstance(cell.value, int | float) and 1e15 <= abs(cell.value) < 1e40:
                long_numbers[column].append(str(abs(int(cell.value))))
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
        if len(rows) > 1 << 21:
            raise ValueError("it has more rows than a sheet can")
    filled = [row for row in rows if row]
    start = min((next(n for n, cell in enumerate(row) if cell) for row in filled), default=0)
    width = max(map(len, rows), default=0)
    limits.check_expansion(path, path.stat().st_size, len(filled) * width)
    text = io.StringIO()
    csv.writer(text).writerows(row and row[start:] + [""] * (width - len(row)) for row in rows)
    by_column = {column - start: digits for column, digits in long_numbers.items()}
    return _Content(text.getvalue().encode(), sum(map(len, filled)), by_column)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.timedelta):
        return repr(value / datetime.timedelta(days=1))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # an id shown with leading zeros
    return str(value)
