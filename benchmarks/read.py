"""Read a whole table for a benchmark or a test."""

import os

import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats.files import find_files
from mdrl_scale.data.formats.tables import Table


def read_table(path: str | os.PathLike[str]) -> pa.Table:
    """Read a whole table, from any format that `data.path` takes.

    In text, a column of plain numbers gets a numeric type. Codes such as 007 stay text.
    """
    table = Table(find_files(str(path), "table"), DataSettings())
    columns = table.read(table.names)
    return pa.table(
        {name: _typed(cells) if table.untyped else cells for name, cells in columns.items()}
    )


def _typed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if not pc.any(pc.match_substring_regex(cells, r"^-?0[\dx]|^-?\d{19,}$")).as_py():
        for kind in (pa.int64(), pa.float64()):
            try:
                return cells.cast(kind)
            except pa.ArrowInvalid:
                continue
    return cells
