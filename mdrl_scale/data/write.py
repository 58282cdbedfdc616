"""Write predictions and other tables, atomically."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from mdrl_scale.data.escaping import escaped
from mdrl_scale.store import atomic_file

SOURCES = ("given", "predicted", "unreached")
Predictions = tuple[pa.Array, np.ndarray, np.ndarray, np.ndarray, Mapping[str, np.ndarray]]


def write_predictions(
    folder: Path, batches: Iterable[Predictions], classes: np.ndarray, *, also_csv: bool
) -> None:
    """Stream batches of (ids, class numbers, confidence, numbers of `SOURCES`, more columns)."""
    names, sources = pa.array(classes), pa.array(SOURCES)
    with ExitStack() as stack:
        parquet = stack.enter_context(atomic_file(folder / "predictions.parquet"))
        text = None
        if also_csv:
            partial = stack.enter_context(atomic_file(folder / "predictions.csv"))
            text = stack.enter_context(partial.open("wb"))
        writer = None
        for ids, codes, confidence, source, extra in batches:
            table = pa.table(
                {
                    "id": ids,
                    "label": names.take(codes),
                    "confidence": pa.array(confidence),
                    "source": sources.take(source),
                    **extra,
                }
            )
            if text is not None:
                _write_rows(text, table, header=writer is None)
            if writer is None:
                writer = stack.enter_context(
                    pyarrow.parquet.ParquetWriter(
                        parquet, table.schema, use_dictionary=["label", "source"]
                    )
                )
            writer.write_table(table.cast(writer.schema))
        if writer is None:
            raise ValueError("There are no predictions to write.")
    if not also_csv:
        (folder / "predictions.csv").unlink(missing_ok=True)


def write_csv(path: Path, table: pa.Table) -> None:
    """UTF-8 with a header. Text that a spreadsheet would run gets a leading apostrophe."""
    with atomic_file(path) as partial, partial.open("wb") as file:
        _write_rows(file, table, header=True)


def _write_rows(file: BinaryIO, table: pa.Table, *, header: bool) -> None:
    if header:
        names = escaped(pa.array(table.column_names, pa.string())).to_pylist()
        file.write((",".join(map(_quoted_if_needed, names)) + "\n").encode())
    cells = pa.table([_cells(column) for column in table.columns], names=table.column_names)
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
    if pa.types.is_floating(column.type):  # the class 1.0 stays 1.0
        return pc.replace_substring_regex(column.cast(pa.string()), r"^(-?\d+)$", r"\1.0")
    return escaped(column.cast(pa.string()))


def _quoted_if_needed(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if set(name) & set('",;\t\r\n') else name
