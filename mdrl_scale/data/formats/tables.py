"""Read a table in any format, in one file or many, batch by batch."""

import copy
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import accumulate, islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.batch import Batch
from mdrl_scale.data.formats.cells import flat
from mdrl_scale.data.formats.chunks import TextFile
from mdrl_scale.data.formats.decoding import western_note
from mdrl_scale.data.formats.delimited import DelimitedFile
from mdrl_scale.data.formats.fasttext import FastTextFile, is_fasttext
from mdrl_scale.data.formats.files import ARRAY_FORMATS, format_of, origin_of
from mdrl_scale.data.formats.names import find_name
from mdrl_scale.data.formats.share import WHOLE, Share
from mdrl_scale.data.formats.typed import ArrowFile, JsonFile, ParquetFile, TypedFile
from mdrl_scale.data.formats.workbook import Sheet
from mdrl_scale.errors import InputError
from mdrl_scale.text import folded, listed

_TYPED = {"parquet": ParquetFile, "arrow": ArrowFile, "json": JsonFile}


class Table:
    """A table in one file or in shards, whose columns are matched to the first's by name.

    `hints` are names that a header may hold. `partitions` are further columns, with one value
    for each shard. Where the files have a column of the same name, theirs counts.
    """

    names: list[str]
    notes: list[str]
    untyped: bool
    variant = ""  # for a stage's key: how its cells differ from those in its files, if they do

    def __init__(
        self,
        paths: Sequence[Path],
        settings: DataSettings,
        hints: Collection[str] = (),
        partitions: Mapping[str, pa.Array] | None = None,
    ) -> None:
        first = _open(paths[0], settings, hints)
        self._describe(paths, first, [path.stat().st_size for path in paths], settings)
        stored = set(map(folded, self.names))
        self.partitions = {
            name: values.cast(pa.string()) if self.untyped else values
            for name, values in (partitions or {}).items()
            if folded(name) not in stored
        }
        if self.partitions:
            self.names = [*self.names, *self.partitions]
            self.variant = repr({name: one.to_pylist() for name, one in self.partitions.items()})
            self.notes.append(f"Took {listed(list(self.partitions))} from the folders' names.")

    def _describe(
        self,
        paths: Sequence[Path],
        first: DelimitedFile | TypedFile,
        sizes: list[int],
        settings: DataSettings,
    ) -> None:
        """Set all attributes from the first shard, and from the `sizes` that weigh the shards."""
        self.paths, self._first, self._sizes, self._settings = paths, first, sizes, settings
        self.origin = origin_of(paths)
        self.names, self.unnamed, self.from_text = first.names, first.unnamed, first.from_text
        self.untyped = isinstance(first, DelimitedFile)  # ids and labels come as text
        self.headless = first.headless
        self.parsed_bytes = first.parsed_bytes * sum(sizes) // sizes[0]  # a rough figure
        self.notes, self.partitions = first.notes, {}
        self.is_fasttext = isinstance(first, FastTextFile)
        self._counts: dict[int, int] = {}  # the rows of each shard that was read to its end
        self._share = WHOLE
        if not self.names:
            raise InputError(f"{paths[0]} is empty.")

    def shared(self, share: Share) -> "Table":
        """Return a table of just that share of the rows. Shards are weighed by their bytes."""
        if share == self._share:
            return self
        table = copy.copy(self)
        table._share = share
        return table

    def keep_empty_rows(self) -> None:
        """Count a row of empty cells as a row, as is right for just a text and its label."""
        self._first.keeps_empty = True

    def dealt(self, count: int) -> list["Table"]:
        """Split the table into at most `count` runs of whole shards, as evenly as possible."""
        ends, total = list(accumulate(self._sizes)), sum(self._sizes)
        cuts = {min(ends, key=lambda end: abs(end * count - total * n)) for n in range(1, count)}
        bounds = [Fraction(cut, total) for cut in sorted({0, *cuts, total})]
        return [self.shared(Share(*pair)) for pair in pairwise(bounds)]

    def batches(self, columns: Sequence[str], text: Collection[str] = ()) -> Iterator[Batch]:
        """Yield the rows in order. In the columns `text`, no text is taken for a number."""
        total = 0
        stored = [name for name in columns if name not in self.partitions]
        if not stored:  # any column shows how many rows there are
            stored = text = self._first.names[:1]
        for number, file, share in self._files():
            path, first = self.paths[number], 0
            own = self._own_names(file, path)
            wanted = [own[name] for name in stored]
            as_text = {own[name] for name in text if name not in self.partitions}
            if share.start and not as_text.issuperset(wanted):
                next(file.batches(wanted, as_text), None)  # its start shows its decimal marks
            for table, marks in file.batches(wanted, as_text, share):
                if len(table):
                    decimals = {name: marks.get(own[name], ".") for name in stored}
                    place = partial(file.place, first=first, share=share)
                    table = self._with_partitions(table.rename_columns(stored), columns, number)
                    yield Batch(table, place, decimals, path.parent)
                    first += len(table)
            total += first
            # A file's encoding is guessed only when its first byte beyond ASCII is read.
            if (note := western_note(path)) in file.notes and note not in self.notes:
                self.notes.append(note)
            if share == WHOLE:
                self._counts[number] = first
        if self._share == WHOLE:
            self.check_rows(total)

    def pick(self, columns: Sequence[str], rows: np.ndarray) -> Iterator[tuple[np.ndarray, Batch]]:
        """Yield the places of the ascending `rows` in each batch that has some, with the batch.

        Rows count from the start of this share. Text stays text. Reading ends at the last row.
        """
        first = 0
        for batch in self.batches(columns, columns) if len(rows) else ():
            low, high = np.searchsorted(rows, [first, first + len(batch.table)])
            if high > low:
                yield rows[low:high] - first, batch
            if high == len(rows):
                return
            first += len(batch.table)

    def opening(self, columns: Sequence[str], text: Collection[str] = ()) -> Iterator[Batch]:
        """Yield the whole table's first batch, unless this share starts with it."""
        return islice(self.shared(WHOLE).batches(columns, text), 1 if self._share.start else 0)

    @property
    def encoding_notes(self) -> list[str]:
        """The notes on the files read so far that were taken for Windows-1252."""
        return [note for note in map(western_note, self.paths) if note in self.notes]

    def count(self) -> int:
        return sum(file.count(share) for _, file, share in self._files())

    def check_rows(self, count: int) -> None:
        if not count:
            raise InputError(f"{self.origin} is empty: it has no rows.")

    def read(self, columns: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        """Return whole columns, with text left as text."""
        tables = [batch.table for batch in self.batches(columns, columns)]
        return {name: joined([table[name] for table in tables]) for name in columns}

    def place(self, row: int) -> str:
        """Say in which file, and where in it, a row of the whole table is."""
        last = len(self._sizes) - 1
        for number in range(last):
            if number not in self._counts:
                self._counts[number] = self._file(number).count(WHOLE)
            if row < self._counts[number]:
                return self._file(number).place(row)
            row -= self._counts[number]
        return self._file(last).place(row)

    def _with_partitions(self, table: pa.Table, columns: Sequence[str], shard: int) -> pa.Table:
        """Return the `columns`, of which `table` lacks those that the shard's folders name."""
        if not self.partitions:
            return table
        cells = [
            pa.repeat(self.partitions[name][shard], len(table))
            if name in self.partitions
            else table.column(table.column_names.index(name))
            for name in columns
        ]
        return pa.table(cells, names=list(columns))

    def _files(self) -> Iterator[tuple[int, DelimitedFile | TypedFile, Share]]:
        """Open only the shards that this share touches, and yield each one's number and part."""
        ends = list(accumulate(self._sizes))
        for number, (size, end) in enumerate(zip(self._sizes, ends, strict=True)):
            share = self._share.within(end - size, size, ends[-1])
            if share.start < share.stop:
                yield number, self._file(number), share

    def _file(self, number: int) -> DelimitedFile | TypedFile:
        if number == 0:
            return self._first
        settings = replace(self._settings, header=0) if self.headless else self._settings
        path = self.paths[number]
        if self.is_fasttext:  # a shard with no label does not show it
            return FastTextFile(path, TextFile(path, settings.encoding), settings)
        file = _open(path, settings, self._first.names)
        file.keeps_empty = self._first.keeps_empty
        return file

    def _own_names(self, file: DelimitedFile | TypedFile, path: Path) -> dict[str, str]:
        """Map the table's column names to a shard's, and refuse a shard with other columns."""
        names = self._first.names
        if file.names == names or (file.headless and len(file.names) == len(names)):
            return dict(zip(names, file.names, strict=True))
        own = {name: find_name(name, file.names) or "" for name in names}
        odd = [name for name in names if not own[name]]
        odd += sorted(set(file.names).difference(own.values()))
        if odd:
            raise InputError(
                f"{path} and {self.paths[0]} differ in the columns {listed(odd)}. Shards must "
                "agree: pick them with a glob."
            )
        return own


def open_files(
    paths: Sequence[Path],
    settings: DataSettings,
    hints: Collection[str],
    partitions: Mapping[str, pa.Array] | None = None,
) -> Table | ArrayFiles:
    is_array = format_of(paths[0]) in ARRAY_FORMATS
    return ArrayFiles(paths) if is_array else Table(paths, settings, hints, partitions)


def joined(parts: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """Join a column's batches under one type. A batch with no value has no say in the type."""
    arrays = [flat(part) for part in parts]
    kinds = {array.type for array in arrays if not pc.all(array.is_null(nan_is_null=True)).as_py()}
    try:
        schemas = [pa.schema([("cells", kind)]) for kind in kinds or {arrays[0].type}]
        kind = pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        kind, arrays = pa.string(), list(map(_unnested, arrays))
        kinds = {*kinds, kind}
    typed = [one.cast(kind) if one.type in kinds else pa.nulls(len(one), kind) for one in arrays]
    return pa.chunked_array(typed)


def _unnested(cells: pa.Array) -> pa.Array:
    """Return lists and records as JSON, since Arrow cannot cast them to text."""
    if not pa.types.is_nested(cells.type):
        return cells
    texts = (None if one is None else json.dumps(one, default=str) for one in cells.to_pylist())
    return pa.array(texts, pa.string())


def _open(path: Path, settings: DataSettings, hints: Collection[str]) -> DelimitedFile | TypedFile:
    kind = format_of(path)
    if kind in ARRAY_FORMATS:
        raise InputError(f"{path} is an array, and a table is needed here.")
    if kind in _TYPED:
        return _TYPED[kind](path, settings)
    if kind == "xlsx":
        sheet = Sheet(path, settings.sheet)
        origin = f"{path}, sheet {sheet.title!r}"
        return DelimitedFile(sheet, origin, replace(settings, delimiter=","), hints)
    text = TextFile(path, settings.encoding)
    if is_fasttext(path, text, settings, hints):
        return FastTextFile(path, text, settings)
    return DelimitedFile(text, str(path), settings, hints)
