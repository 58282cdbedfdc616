"""Read tables whose cells have types: Parquet, Arrow and JSON Lines."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.cells import DecimalMarks, Marks, is_numeric, without_views
from mdrl_scale.data.formats.chunks import TextFile
from mdrl_scale.data.formats.dialect import unique_names
from mdrl_scale.data.formats.files import ending, reading
from mdrl_scale.data.formats.names import holds_labels
from mdrl_scale.data.formats.share import WHOLE, Share
from mdrl_scale.data.formats.vectors import from_spark_record
from mdrl_scale.errors import InputError
from mdrl_scale.remote.paths import is_remote

_BATCH_VALUES = 1 << 21
_BATCH_BYTES = 1 << 27


class TypedFile:
    """The base of all readers but `DelimitedFile`. A subclass sets `names` and gives `_tables`."""

    from_text = headless = False
    keeps_empty = False  # only text has rows that are mere spacing
    unnamed: frozenset[str] = frozenset()
    names: list[str]
    parsed_bytes: int

    def __init__(self, path: Path, settings: DataSettings) -> None:
        self.path = path
        self.notes: list[str] = []
        self._marks = DecimalMarks(settings.decimal)

    def batches(
        self, columns: list[str], text: set[str], share: Share = WHOLE
    ) -> Iterator[tuple[pa.Table, Marks]]:
        with reading(self.path, pa.ArrowException):
            tables = self._tables(columns) if share == WHOLE else self._run(columns, share)
            for table in map(without_views, tables):
                yield table, self._marks.of(table, skip=text)

    def count(self, share: Share) -> int:
        span = share.of(self._rows)
        return span.stop - span.start

    def place(self, row: int, first: int = 0, share: Share = WHOLE) -> str:
        """Say where the share's row `first + row` is."""
        return self._place(first + row + (share.of(self._rows).start if share.start else 0))

    def _place(self, row: int) -> str:
        return f"{self.path}, row {row} (counting from 0)"

    @cached_property
    def _rows(self) -> int:
        with reading(self.path, pa.ArrowException):
            return sum(map(len, self._tables(self.names[:1])))

    def _run(self, columns: Sequence[str], share: Share) -> Iterator[pa.Table]:
        """Yield tables of exactly the share's rows."""
        span = share.of(self._rows)
        first, tables = self._tables_around(columns, span)
        for table in tables:
            if first + len(table) > span.start:
                yield table[max(span.start - first, 0) : span.stop - first]
            first += len(table)
            if first >= span.stop:
                return

    def _tables_around(self, columns: Sequence[str], span: slice) -> tuple[int, Iterator[pa.Table]]:
        """Return a first row, and tables that start there and hold at least the rows `span`."""
        return 0, self._tables(columns)

    def _tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        raise NotImplementedError


class ParquetFile(TypedFile):
    def __init__(self, path: Path, settings: DataSettings) -> None:
        super().__init__(path, settings)
        with reading(path, pa.ArrowException), _opened(path) as source:
            file = pyarrow.parquet.ParquetFile(source)
            self.names, metadata = file.schema_arrow.names, file.metadata
            described = (file.schema_arrow.pandas_metadata or {}).get("columns", ())
        # Arrow gives back a pandas category of text as one, and a category of numbers as numbers.
        self._categories = {
            column.get("field_name")
            for column in described
            if column.get("pandas_type") == "categorical"
        }
        if len(set(self.names)) < len(self.names):
            raise InputError(f"{path} has columns of the same name. Rename them.")
        width = len(self.names)
        if metadata.num_rows and (group := metadata.row_group(0)).num_rows:
            values = sum(group.column(number).num_values for number in range(group.num_columns))
            width = values // group.num_rows
        limits.check_columns(width, path)
        width += _sparse_sizes(metadata)
        self.parsed_bytes, self._step = 4 * width * metadata.num_rows, _rows_per_batch(width)
        self._rows, self._metadata = metadata.num_rows, metadata

    def _tables_around(self, columns: Sequence[str], span: slice) -> tuple[int, Iterator[pa.Table]]:
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        bounds = np.cumsum([0, *(group.num_rows for group in groups)])
        wanted = np.flatnonzero((bounds[1:] > span.start) & (bounds[:-1] < span.stop)).tolist()
        return (int(bounds[wanted[0]]), self._tables(columns, wanted)) if wanted else (0, iter(()))

    def _tables(
        self, columns: Sequence[str], groups: list[int] | None = None
    ) -> Iterator[pa.Table]:
        # Without a buffer size, a whole row group is read at once, and it may be the whole file.
        with _opened(self.path) as source:
            file = pyarrow.parquet.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
            for batch in file.iter_batches(self._rows_at_once(columns), groups, columns):
                table = pa.table(batch).select(columns)
                for number, name in enumerate(columns):
                    if name in self._categories and is_numeric(table[name].type):
                        table = table.set_column(number, name, table[name].dictionary_encode())
                yield table

    def _rows_at_once(self, columns: Sequence[str]) -> int:
        """Return the rows of a batch, which are fewer where the cells are long texts or images."""
        if not self._metadata.num_row_groups:
            return self._step
        group, wanted = self._metadata.row_group(0), set(columns)
        size = sum(
            leaf.total_uncompressed_size
            for leaf in map(group.column, range(group.num_columns))
            if leaf.physical_type == "BYTE_ARRAY"
            and wanted & {leaf.path_in_schema, leaf.path_in_schema.rpartition(".")[0]}
        )
        return min(self._step, max(_BATCH_BYTES * group.num_rows // max(size, 1), 64))


class ArrowFile(TypedFile):
    def __init__(self, path: Path, settings: DataSettings) -> None:
        super().__init__(path, settings)
        with reading(path, pa.ArrowException), _opened(path) as file:
            self.names = unique_names(self._reader(file).schema.names)
        self.parsed_bytes = path.stat().st_size

    @staticmethod
    def _reader(file: Any) -> Any:
        is_file = file.read(6) == b"ARROW1"
        file.seek(0)
        return pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)

    def _tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        with _opened(self.path) as file:
            batches = reader = self._reader(file)
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                batches = map(reader.get_batch, range(reader.num_record_batches))
            for batch in batches:
                batch.validate(full=True)
                table = pa.table(batch).rename_columns(self.names).select(columns)
                step = _rows_per_batch(table.nbytes // (4 * max(len(table), 1)))
                for start in range(0, len(table), step):
                    yield table.slice(start, step)


class JsonFile(TypedFile):
    """A JSON file with an object a line, or with one list of objects.

    Arrow's own reader would turn text ids into dates, and round long ones.
    """

    from_text = True

    def __init__(self, path: Path, settings: DataSettings) -> None:
        super().__init__(path, settings)
        self._text = TextFile(path, settings.encoding)
        self.notes, self.parsed_bytes = self._text.notes, self._text.size
        self._whole = cache(partial(holds_labels, settings))
        # Programs write a list on one line, however long it is.
        opening = rb"\s*\[" if ending(path) == "json" else rb"\s*\[\s*\{"
        is_list = re.match(opening, self._text.head())
        self._list = self._loaded(self._text.whole(), "the list") if is_list else None
        names: dict[str, Any] = {}
        self._rows = 0
        for records in self._records():  # a key, such as the label, may first come late
            for record in records:
                names.update(record)
            limits.check_columns(len(names), path)
            self._rows += len(records)
        self.names = list(names)

    def _place(self, row: int) -> str:
        if self._list is None:
            return self._text.line_of(row)
        return f"{self.path}, item {row} (counting from 0)"

    def _tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for records in self._records():
            arrays = [_array([record.get(name) for record in records]) for name in columns]
            yield pa.table(arrays, names=list(columns))

    def _records(self) -> Iterator[list[dict[str, Any]]]:
        first = 0
        for items in self._parsed_lines() if self._list is None else [self._list]:
            for row, item in enumerate(items, first):
                if not isinstance(item, dict):
                    raise InputError(f"{self._place(row)}: each row must be a JSON object.")
            yield [flattened(item, self._whole) for item in items]
            first += len(items)

    def _parsed_lines(self) -> Iterator[list[Any]]:
        for lines in self._text.lines():
            yield [self._loaded(line, f"line {number}") for number, line in lines.items()]

    def _loaded(self, text: bytes, place: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{self.path}, {place}: this is not valid JSON ({getattr(error, 'msg', error)}). "
                "Each line must hold one object. Is the file truncated?"
            ) from None


def _opened(path: Path) -> pa.NativeFile:
    return pa.PythonFile(path.open("rb"), "r") if is_remote(path) else pa.OSFile(str(path))


def flattened(
    record: dict[str, Any], whole: Callable[[str], bool], outer: str = ""
) -> dict[str, Any]:
    """Spell nested keys as `outer.inner`. If `whole(key)` is true, its object stays one cell."""
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for name, value in record.items():
        value = from_spark_record(value)
        if not isinstance(value, dict):
            flat[name] = value
        elif whole(outer + name):
            flat[name] = json.dumps(value)
        else:
            inner = flattened(value, whole, f"{outer}{name}.")
            flat.update({f"{name}.{key}": cell for key, cell in inner.items()})
    return flat


def _sparse_sizes(metadata: pyarrow.parquet.FileMetaData) -> int:
    """Count the values that a row's sparse Spark vectors stand for, stored or not."""
    groups = [metadata.row_group(0)] if metadata.num_row_groups else []
    leaves = [group.column(number) for group in groups for number in range(group.num_columns)]
    sparse = {leaf.path_in_schema.partition(".indices.")[0] + ".size" for leaf in leaves}
    sizes = [leaf.statistics for leaf in leaves if leaf.path_in_schema in sparse]
    return sum(size.max for size in sizes if size and isinstance(size.max, int) and size.max > 0)


def _array(values: list[Any]) -> pa.Array:
    """Make an Arrow column of JSON values. Mixed types, and integers past 64 bits, become text."""
    for attempt in (values, [None if value == "" else value for value in values]):
        try:
            return pa.array(attempt)
        except (pa.ArrowException, OverflowError):
            continue
        except UnicodeEncodeError:  # half of an emoji, where a text was cut
            valid = json.dumps(values, ensure_ascii=False).encode(errors="replace")
            return _array(json.loads(valid))
    texts = [one if one is None or isinstance(one, str) else json.dumps(one) for one in values]
    return pa.array(texts)


def _rows_per_batch(width: int) -> int:
    return min(max(_BATCH_VALUES // max(width, 1), 64), 1 << 18)
