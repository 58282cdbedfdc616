"""Stream new rows through a fitted encoding."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.features.encoding import Encoding
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.files import as_list, find_name, require_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.labels import vector
from mdrl_scale.data.load import open_data, read_ids
from mdrl_scale.data.rows import blocks
from mdrl_scale.data.sources import feature_array


@dataclass(frozen=True)
class NewRows:
    """Iterating gives (ids, float32 features), a block at a time."""

    from_text: bool
    _ids: pa.Array | None
    _blocks: "_TableBlocks | _ArrayBlocks"

    def __iter__(self) -> Iterator[tuple[pa.Array, np.ndarray]]:
        first = 0
        for block in self._blocks:
            last = first + len(block)
            yield (
                (pa.array(np.arange(first, last)) if self._ids is None else self._ids[first:last]),
                block,
            )
            first = last


def read_new_rows(settings: DataSettings, encoding: Encoding) -> NewRows:
    """Columns are matched by name and others ignored. Training's id column is used if present."""
    data = open_data(settings, [*(encoding.input_names or ()), *filter(None, [settings.id])])
    id_name = find_name(encoding.id_name, data.names)
    if settings.id is not None:
        id_name = require_name(settings.id, data.names, "data.id", data.origin)
    others = (find_name(name, data.names) for name in (settings.label, settings.truth))
    aside = [name for name in (id_name, *others) if name]
    if isinstance(data, ArrayFiles):
        cells = vector(data.values(id_name), "data.id") if id_name else None
        array_blocks = _ArrayBlocks(data, aside, settings, encoding)
        ids = None if cells is None else read_ids(cells, array_blocks.rows.shape[0], data)
        return NewRows(False, ids, array_blocks)
    table_blocks = _TableBlocks(data, aside, settings, encoding)
    ids = None
    if id_name:  # read first, since their type and their uniqueness depend on all of them
        column = data.read([id_name])[id_name]
        ids = read_ids(column, len(column), data)
    return NewRows(data.from_text, ids, table_blocks)


class _ArrayBlocks:
    def __init__(
        self, files: ArrayFiles, aside: list[str], settings: DataSettings, encoding: Encoding
    ) -> None:
        self.rows = encoding.encode_matrix(
            feature_array(files, aside, settings),
            files.origin,
            lambda row, column: f"{files.place(row)}, column {column}",
        )

    def __iter__(self) -> Iterator[np.ndarray]:
        count, width = self.rows.shape
        return (self.rows[span] for span in blocks(slice(0, count), width))


class _TableBlocks:
    def __init__(
        self, table: Table, aside: list[str], settings: DataSettings, encoding: Encoding
    ) -> None:
        names = table.names
        if encoding.columns is None:
            left_out = {*aside, *(find_name(name, names) for name in as_list(settings.ignore))}
            names = [name for name in names if name not in left_out and name not in table.unnamed]
        self.table, self.encoding = table, encoding
        missing = [str(value).strip().lower() for value in as_list(settings.missing)]
        self.columns = [
            replace(
                column,
                day_first=column.day_first if settings.day_first is None else settings.day_first,
                missing=column.missing + missing,
            )
            for column in encoding.match(names, table.origin)
        ]

    def __iter__(self) -> Iterator[np.ndarray]:
        names = [column.name for column in self.columns]
        text = [column.name for column in self.columns if column.kind == "category"]
        for batch in self.table.batches(names, text):
            yield self.encoding.encode_batch(batch, self.columns)
