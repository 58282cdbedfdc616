"""Write predictions and other tables, atomically."""

import codecs
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from mdrl_scale.data.escaping import escaped, escaped_ids
from mdrl_scale.store import atomic_file


def write_predictions(folder: Path, batches: Iterable[pa.Table], *, also_csv: bool) -> None:
    text = folder / "predictions.csv"
    write_batches(folder / "predictions.parquet", batches, text if also_csv else None)
    if not also_csv:
        text.unlink(missing_ok=True)


def write_batches(path: Path, batches: Iterable[pa.Table], csv: Path | None = None) -> None:
    with table_writer(path, csv) as write:
        for table in batches:
            write(table)


@contextmanager
def table_writer(path: Path, csv: Path | None = None) -> Iterator[Callable[[pa.Table], None]]:
    """Stream tables to one Parquet file, and to a CSV if one is named."""
    with ExitStack() as stack:
        parquet = stack.enter_context(atomic_file(path))
        text = writer = None
        if csv is not None:
            text = stack.enter_context(stack.enter_context(atomic_file(csv)).open("wb"))

        def write(table: pa.Table) -> None:
            nonlocal writer
            if text is not None:
                _write_rows(text, table, header=writer is None)
            if writer is None:
                few = [name for name in table.column_names if name.startswith(("label", "source"))]
                writer = pyarrow.parquet.ParquetWriter(
                    parquet, table.schema, use_dictionary=few, write_page_checksum=True
                )
                stack.enter_context(writer)
            writer.write_table(table.cast(writer.schema))

        yield write
        if writer is None:
            raise ValueError(f"There are no rows to write to {path}.")


def write_csv(path: Path, table: pa.Table, ids: Collection[str] = (), marked: bool = False) -> None:
    """UTF-8 with a header. Text that a spreadsheet would run gets a leading apostrophe.

    In the columns `ids`, so does all that a spreadsheet would change. `marked` puts a
    byte-order mark first.
    """
    with atomic_file(path) as partial, partial.open("wb") as file:
        file.write(codecs.BOM_UTF8 * marked)
        _write_rows(file, table, header=True, ids=ids)


def _write_rows(
    file: BinaryIO, table: pa.Table, *, header: bool, ids: Collection[str] = ()
) -> None:
    if header:
        names = escaped(pa.array(table.column_names, pa.string())).to_pylist()
        file.write((",".join(map(_quoted_if_needed, names)) + "\n").encode())
    cells = pa.table(
        {name: (_ids if name in ids else _cells)(table[name]) for name in table.column_names}
    )
    # Arrow quotes all text or none. A semicolon is quoted for spreadsheets that split on it.
    quoted = any(
        pc.any(pc.match_substring_regex(column, '[",;\t\r\n]')).as_py()
        for column in cells.columns
        if pa.types.is_string(column.type)
    )
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if quoted else "none"
    )
    pyarrow.csv.write_csv(cells, file, options)


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return column
    if pa.types.is_floating(column.type):
        return _with_point(column.cast(pa.string()))
    return escaped(column.cast(pa.string()))


def _ids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = escaped_ids(column.cast(pa.string()))
    return _with_point(text) if pa.types.is_floating(column.type) else text


def _with_point(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    """The float 1.0 stays 1.0."""
    return pc.replace_substring_regex(numbers, r"^(-?\d+)$", r"\1.0")


def _quoted_if_needed(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if set(name) & set('",;\t\r\n') else name
