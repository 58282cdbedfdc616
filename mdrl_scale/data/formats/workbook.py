"""A sheet of an xlsx workbook as delimited text, so that one set of guesses serves both."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.files import find_name, listed, reading
from mdrl_scale.errors import InputError


class Sheet:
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
        self.title = max(texts, key=lambda name: texts[name][1])
        self._data = texts[self.title][0]
        self.size = len(self._data)
        self.notes = []
        if sum(cells > 0 for _, cells in texts.values()) > 1:
            self.notes.append(f"Read the fullest sheet, {self.title!r}. data.sheet picks another.")

    def chunks(self, *, quoted: bool) -> Iterator[bytes]:
        yield self._data


def _as_text(sheet: Any, path: Path) -> tuple[bytes, int]:
    """The text, with a line for each row of the sheet, and the number of filled cells."""
    sheet.reset_dimensions()  # programs often record them wrongly
    rows = []
    for row in sheet.iter_rows():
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
    return text.getvalue().encode(), sum(map(len, filled))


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
