"""Write tables as Parquet and CSV."""

import codecs
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from mdrl_scale.data.formats.escaping import escaped, escaped_ids
from mdrl_scale.data.formats.lists import join_tags
from mdrl_scale.store import atomic_file


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Stream tables to one file, which is whole or absent."""
    few = [name for name in schema.names if name.startswith(("label", "source"))]
    with (
        atomic_file(path) as partial,
        pyarrow.parquet.ParquetWriter(
            partial, schema, use_dictionary=few, write_page_checksum=True
        ) as writer,
    ):
        yield lambda table: writer.write_table(table.cast(schema))


def write_csv(path: Path, table: pa.Table, ids: Collection[str] = (), marked: bool = False) -> None:
    """Write UTF-8 with a header. Text that a spreadsheet would run gets a leading apostrophe.

    In the columns `ids`, so does all that a spreadsheet would change. `marked` puts a byte-order
    mark first.
    """
    with atomic_file(path) as partial, partial.open("wb") as file:
        file.write(codecs.BOM_UTF8 * marked)
        write_rows(file, table, header=True, ids=ids)


def write_rows(file: BinaryIO, table: pa.Table, *, header: bool, ids: Collection[str] = ()) -> None:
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
    # For an empty chunk, Arrow would write its whole buffer, with whatever memory that holds.
    batches = [batch for batch in cells.to_batches() if len(batch)]
    if batches:
        pyarrow.csv.write_csv(pa.Table.from_batches(batches), file, options)


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_list(column.type):
        column = _joined(column)
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return column
    if pa.types.is_floating(column.type):
        return _with_point(column.cast(pa.string()))
    return escaped(column.cast(pa.string()))


def _joined(lists: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spell each list of labels as one cell. Rows share few lists, so each is spelt only once."""
    texts = pc.binary_join(lists.cast(pa.list_(pa.string())), "\0").combine_chunks()
    lists = texts.dictionary_encode()
    cells = [join_tags(one.split("\0") if one else []) for one in lists.dictionary.to_pylist()]
    return pa.chunked_array([pa.array(cells, pa.string()).take(lists.indices)])


def _ids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = escaped_ids(column.cast(pa.string()))
    return _with_point(text) if pa.types.is_floating(column.type) else text


def _with_point(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    """Add the .0 that Arrow drops from a whole float, so that it reads back as a float."""
    return pc.replace_substring_regex(numbers, r"^(-?\d+)$", r"\1.0")


def _quoted_if_needed(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if set(name) & set('",;\t\r\n') else name
