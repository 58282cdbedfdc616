"""Stream new rows through a fitted featuriser."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.folder_table import FolderTable
from mdrl_scale.data.formats.matrices import run_of
from mdrl_scale.data.formats.memory import vector
from mdrl_scale.data.formats.names import find_name, require_name, weak_columns
from mdrl_scale.data.formats.share import Share
from mdrl_scale.data.formats.tables import Table, joined
from mdrl_scale.data.rows import blocks, stored_width
from mdrl_scale.data.table.choice import feature_array
from mdrl_scale.errors import InputError
from mdrl_scale.load.files import open_data, read_ids


@dataclass(frozen=True)
class NewRows:
    """Iterating gives (ids, float32 features), a block at a time. Very wide ones are CSR.

    A block with content is `Rows`, and is embedded when it is indexed.
    """

    from_text: bool
    _ids: pa.Array | None
    _blocks: Callable[[], Iterator[np.ndarray]]
    _first: int = 0  # the rows before this rank's

    def __iter__(self) -> Iterator[tuple[pa.Array, np.ndarray]]:
        first = self._first
        for block in self._blocks():
            last = first + block.shape[0]
            ids = pa.array(np.arange(first, last)) if self._ids is None else self._ids[first:last]
            yield ids, block
            first = last


def read_new_rows(
    settings: DataSettings, featuriser: Featuriser, ranks: Ranks | None = None
) -> NewRows:
    """Open new rows for a featuriser. Columns are matched by name, and others are ignored.

    The id column of training is used if it is there. With `ranks` it is a collective, and each
    gets its own run of the rows, which may be empty.
    """
    featuriser.check_reads_new_rows()
    ranks, content = ranks or Ranks(), featuriser.embedders
    data, settings = _open(settings, featuriser)
    id_name = find_name(featuriser.id_name, data.names)
    if settings.id is not None:
        id_name = require_name(settings.id, data.names, "data.id", data.origin)
    if isinstance(data, ArrayFiles):
        return _of_arrays(data, id_name, settings, featuriser, ranks)
    roles = id_name, *settings.label_columns, settings.truth, settings.group
    reserved = [name for role in roles if (name := find_name(role, data.names))]
    reserved += weak_columns(settings, data.names)
    if content and not id_name and len(data.names) <= len(content) + len(reserved):
        data.keep_empty_rows()
    featuriser.transform_table(data, reserved, settings)  # refuses a lacking column at once
    own = data.shared(Share.of_rank(ranks.rank, ranks.size))
    read = partial(featuriser.transform_table, own, reserved, settings)
    return _of_table(data, own, id_name, read, ranks)


def _open(
    settings: DataSettings, featuriser: Featuriser
) -> tuple[Table | ArrayFiles, DataSettings]:
    """Open `data.path`. A folder stands for its files, or else for the table of them."""
    hints = featuriser.input_names or list(featuriser.embedders)
    data = open_data(settings, [*hints, *filter(None, [settings.id])])
    if not isinstance(data, FolderTable):
        return data, settings
    kinds = {one.kind for one in featuriser.embedders.values()}
    if data.metadata and data.kind not in kinds:
        return data.metadata, settings
    if not kinds:
        raise InputError(f"{data.origin} holds {data.kind}s, and the model was not made from any.")
    return data, data.complete(settings)


def _of_arrays(
    files: ArrayFiles,
    id_name: str | None,
    settings: DataSettings,
    featuriser: Featuriser,
    ranks: Ranks,
) -> NewRows:
    cells = vector(files.values(id_name), "data.id") if id_name else None
    matrix = feature_array(files, settings, id_name)
    local, held = ranks.local_rows(matrix.shape[0]), []

    def place(row: int) -> str:
        return files.place(local.start + row)

    def check() -> None:
        if local.stop > local.start:
            own = run_of(matrix, local)
            held.append(featuriser.transform_matrix(own, files.origin, place))

    def read() -> Iterator[np.ndarray]:
        for rows in held:
            yield from (rows[span] for span in blocks(slice(0, rows.shape[0]), stored_width(rows)))

    gather_or_raise(check, ranks)
    ids = None if cells is None else read_ids(cells, matrix.shape[0], files)
    return NewRows(False, ids, read, local.start)


def _of_table(
    table: Table,
    own: Table,
    id_name: str | None,
    read: Callable[[], Iterator[np.ndarray]],
    ranks: Ranks,
) -> NewRows:
    if id_name:  # read first, since their type and their uniqueness depend on all of them
        names = [id_name]
        cells = gather_or_raise(lambda: [b.table[0] for b in own.batches(names, names)], ranks)
        counts = [sum(map(len, parts)) for parts in cells]
    elif ranks.size > 1:
        counts = gather_or_raise(own.count, ranks)
    else:
        return NewRows(table.from_text, None, read)
    table.check_rows(sum(counts))
    ids = read_ids(joined(list(chain(*cells))), sum(counts), table) if id_name else None
    return NewRows(table.from_text, ids, read, sum(counts[: ranks.rank]))
