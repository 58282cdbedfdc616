"""Read CSV and similar files. Arrow parses chunks in parallel, and `csv` the irregular ones."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mdrl_scale.backend.generator_pool import generator_pool
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.cells import MISSING_SPELLINGS, DecimalMarks, Marks
from mdrl_scale.data.formats.chunks import TextFile, count_lines, likely_chunks
from mdrl_scale.data.formats.dialect import guess_dialect, is_blank, rows_of
from mdrl_scale.data.formats.files import LineError
from mdrl_scale.data.formats.foreign import refuse_foreign_format
from mdrl_scale.data.formats.share import WHOLE, Share
from mdrl_scale.data.formats.workbook import Sheet

_NULLS = sorted({spelling for word in MISSING_SPELLINGS for spelling in (word, word.lower())})
_TOTAL = re.compile(rb'(?i)[,;\t|" ]*((?:grand )?totals?|summe|gesamt):?[" ]*[,;\t|]')
_MOST_THREADS = 8
_SHORT_HEAD = 1 << 20


class DelimitedFile:
    """One file or sheet of delimited text, whose layout is guessed from its start."""

    from_text = True
    keeps_empty = False

    def __init__(
        self, text: TextFile | Sheet, origin: str, settings: DataSettings, hints: Collection[str]
    ) -> None:
        self._text, self._origin = text, origin
        chunks = text.chunks(quoted=True)
        head = next(chunks, b"")
        if len(head) < _SHORT_HEAD:  # the file is small, or a very long row comes next
            head += next(chunks, b"")
        if settings.header is None:  # with it, the rows of an ARFF file can be read as they are
            refuse_foreign_format(head, origin)
        self.dialect = dialect = guess_dialect(head, settings, hints, origin)
        self.names, self.unnamed, self.parsed_bytes = dialect.names, dialect.unnamed, text.size
        self.notes, self.headless = text.notes, dialect.header is None
        if dialect.titles:
            self.notes.append(f"Skipped {dialect.titles} lines above the table in {origin}.")
        if self.headless and settings.header is None:
            self.notes.append(f"Found no header in {origin}. If it has one, set data.header=1.")
        self._marks = DecimalMarks(settings.decimal, dialect.delimiter)
        sample = self._from_cells(dialect.sample)
        self._marks.of(sample)
        # Among semicolons with no sign of a decimal mark yet, only whole numbers are certain.
        self._mark = self._marks.usual or ("" if dialect.delimiter == ";" else ".")
        self._plain = _plain_columns(sample, self._mark)

    def batches(
        self, columns: list[str], text: set[str], share: Share = WHOLE
    ) -> Iterator[tuple[pa.Table, Marks]]:
        """Yield tables with their decimal marks. Plain numbers are parsed, except in `text`."""
        for _, table in self._parsed(columns, self._plain - text, share):
            yield table, self._marks.of(table, skip=text)

    def count(self, share: Share) -> int:
        return sum(len(table) for _, table in self._parsed(self.names[:1], set(), share))

    def place(self, row: int, first: int = 0, share: Share = WHOLE) -> str:
        """Name the line of the share's row `first + row`.

        This reads the file again, since counting lines along the way would slow every good file.
        """
        row, line = row + first, self._lines_before(self._chunk_span(share)[0])
        for chunk, table in self._parsed(self.names[:1], set(), share):
            if row < len(table):
                numbers = [number for number, _ in self._careful_rows(chunk)]
                line += numbers[min(row, len(numbers) - 1)]
                break
            row, line = row - len(table), line + count_lines(chunk)
        return f"{self._origin}, line {line}"

    def _chunk_span(self, share: Share) -> tuple[int, int | None]:
        """Return the share's first chunk, and the one after its last or None if it has the rest."""
        span = share.of(likely_chunks(self._text.size))
        return span.start, span.stop if share.stop < 1 else None

    def _lines_before(self, chunk: int) -> int:
        return self.dialect.skip + sum(map(count_lines, islice(self._chunks(), chunk)))

    def _chunks(self) -> Iterator[bytes]:
        """Yield the chunks of the rows alone, without titles, header or a final row of totals."""
        chunks = self._text.chunks(quoted=True)
        first, start = next(chunks), 0
        for ending in islice(re.finditer(rb"\r\n?|\n", first), self.dialect.skip):
            start = ending.end()
        chunk = first[start:]
        for following in chunks:
            yield chunk
            chunk = following
        yield self._without_total(chunk)

    def _without_total(self, chunk: bytes) -> bytes:
        """Drop a final row of sums, which spreadsheets often have."""
        end = len(chunk.rstrip(b"\r\n ,;\t|"))
        start = max(chunk.rfind(b"\n", 0, end), chunk.rfind(b"\r", 0, end)) + 1
        word = _TOTAL.match(chunk, start, end)
        if not word or not start or chunk.count(word[1]) > 1:
            return chunk
        if chunk.count(b'"', start) % 2 and chunk.count(b'"', 0, start) % 2:
            return chunk  # the line ends a cell of several lines
        note = f"Skipped the last row of {self._origin}, which is a {word[1].decode()!r} row."
        if note not in self.notes:
            self.notes.append(note)
        return chunk[:start]

    def _parsed(
        self, columns: Sequence[str], numeric: set[str], share: Share
    ) -> Iterator[tuple[bytes, pa.Table]]:
        """Parse the share's chunks on several threads, and yield each with its table, in order."""
        threads = min(pa.cpu_count(), _MOST_THREADS)
        waiting: deque[tuple[int, bytes, Future[pa.Table]]] = deque()
        parse = self._parser(columns, numeric)
        with generator_pool(threads) as pool:
            for number, chunk in islice(enumerate(self._chunks()), *self._chunk_span(share)):
                waiting.append((number, chunk, pool.submit(parse, chunk)))
                if len(waiting) > threads:
                    yield self._result(*waiting.popleft())
            while waiting:
                yield self._result(*waiting.popleft())

    def _result(self, number: int, chunk: bytes, work: Future[pa.Table]) -> tuple[bytes, pa.Table]:
        try:
            return chunk, work.result()
        except LineError as error:
            origin, line, fault = error.args
            raise LineError(origin, self._lines_before(number) + line, fault) from None

    def _parser(self, columns: Sequence[str], numeric: set[str]) -> Callable[[bytes], pa.Table]:
        """Return a function that parses one chunk, with Arrow where it can."""
        dialect = self.dialect
        padding = [f"\0{number}" for number in range(dialect.width - len(self.names))]
        number = pa.float64() if self._mark else pa.int64()
        attempts = [
            pyarrow.csv.ConvertOptions(
                column_types={
                    name: number if name in typed else pa.string() for name in (*columns, *padding)
                },
                include_columns=[*columns, *padding],
                null_values=_NULLS,
                decimal_point=self._mark or ".",
                check_utf8=False,
            )
            for typed in ([numeric, set()] if numeric.intersection(columns) else [set()])
        ]

        def parse(chunk: bytes) -> pa.Table:
            quotes = b'"' in chunk
            spaced = quotes and f'{dialect.delimiter} "'.encode() in chunk
            odd = spaced or (quotes and chunk.count(b'"') % 2)
            read = pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(chunk) + 1, column_names=self.names + padding
            )
            syntax = pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter, newlines_in_values=quotes
            )
            for convert in () if odd else attempts:
                try:
                    table = pyarrow.csv.read_csv(pa.py_buffer(chunk), read, syntax, convert)
                except pa.ArrowInvalid:
                    continue
                spans_lines = quotes and chunk.count(b"\n") > len(table)
                if not spans_lines and self._is_regular(table, chunk, padding):
                    return table.select(columns)
                break
            rows = [cells for _, cells in self._careful_rows(chunk)]
            return self._from_cells(rows).select(columns)

        return parse

    def _is_regular(self, table: pa.Table, chunk: bytes, padding: list[str]) -> bool:
        """Tell whether no row is blank, repeats the header, or has a value past the last column."""
        if not all(pc.all(_is_empty(table[name])).as_py() for name in padding):
            return False
        header, name = self.dialect.header, table.column_names[0]
        if header and len(header) >= len(self.names) and table[name].type == pa.string():
            written = header[self.names.index(name)]
            repeats = pc.any(pc.equal(table[name], written)).as_py()
            if repeats and (written or all(cell.encode() in chunk for cell in header)):
                return False
        blank = np.ones(len(table), bool)
        for column in table.itercolumns():
            blank &= np.asarray(_is_empty(column))
            if not blank.any():
                return True
        mark = re.escape(self.dialect.delimiter.encode())
        empty_line = rb'(?m)(?:^|\r)[ "]*%s[ "%s]*\r?(?:$|\r)' % (mark, mark)
        return len(self.names) > 1 and not re.search(empty_line, chunk)

    def _careful_rows(self, chunk: bytes) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line and cells. Skip spacing and comments, and refuse a ragged row."""
        count, header = len(self.names), self.dialect.header
        if header and all(name.strip().isdigit() for name in header):
            header = None  # a row of 0, 1, 2 may well be data
        for line, _, cells in rows_of(chunk.decode(), self.dialect.delimiter, self._origin):
            spacing = is_blank(cells) and not (self.keeps_empty and len(cells) == count)
            if spacing or cells == header or cells == ["\x1a"]:
                continue
            if len(cells) < count and cells[0].startswith("# "):
                continue
            if len(cells) < count or not is_blank(cells[count:]):
                fault = (
                    f"the row has {len(cells)} cells, and the table has {count} columns. The file "
                    "is ragged or truncated: mend the line, or set data.delimiter or data.header."
                )
                raise LineError(self._origin, line, fault)
            yield line, cells[:count]

    def _from_cells(self, rows: list[list[str]]) -> pa.Table:
        columns = zip(*rows, strict=True) if rows else [()] * len(self.names)
        return pa.table([pa.array(cells, pa.string()) for cells in columns], names=self.names)


def _is_empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == pa.string():
        return pc.equal(pc.utf8_trim_whitespace(column), "")
    return column.is_null()


def _plain_columns(sample: pa.Table, mark: str) -> set[str]:
    """Return the columns whose sampled cells Arrow can read as numbers by itself."""
    if not len(sample):
        return set()
    cells = pa.concat_arrays([column.chunk(0) for column in sample.columns])
    point = re.escape(mark)
    pattern = rf"[+-]?(?:\d+(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?" if mark else r"-?\d+"
    plain = np.asarray(pc.match_substring_regex(cells, f"^ *{pattern} *$"))
    absent = np.asarray(pc.is_in(cells, pa.array(_NULLS)))
    shape = (sample.num_columns, -1)
    good = (plain | absent).reshape(shape).all(axis=1) & plain.reshape(shape).any(axis=1)
    return {name for name, is_good in zip(sample.column_names, good, strict=True) if is_good}
