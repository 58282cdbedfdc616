"""Stream new rows through a fitted featuriser."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.featurisers import Featuriser
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.files import find_name, require_name
from mdrl_scale.data.labels import vector
from mdrl_scale.data.load import open_data, read_ids
from mdrl_scale.data.rows import blocks, stored_width
from mdrl_scale.data.sources import feature_array


@dataclass(frozen=True)
class NewRows:
    """Iterating gives (ids, float32 features), a block at a time. Very wide ones are CSR."""

    from_text: bool
    _ids: pa.Array | None
    _blocks: Callable[[], Iterator[np.ndarray]]

    def __iter__(self) -> Iterator[tuple[pa.Array, np.ndarray]]:
        first = 0
        for block in self._blocks():
            last = first + block.shape[0]
            ids = pa.array(np.arange(first, last)) if self._ids is None else self._ids[first:last]
            yield ids, block
            first = last


def read_new_rows(settings: DataSettings, encoding: Featuriser) -> NewRows:
    """Columns are matched by name and others ignored. Training's id column is used if present."""
    data = open_data(settings, [*(encoding.input_names or ()), *filter(None, [settings.id])])
    id_name = find_name(encoding.id_name, data.names)
    if settings.id is not None:
        id_name = require_name(settings.id, data.names, "data.id", data.origin)
    others = (find_name(name, data.names) for name in (settings.label, settings.truth))
    reserved = [name for name in (id_name, *others) if name]
    if isinstance(data, ArrayFiles):
        cells = vector(data.values(id_name), "data.id") if id_name else None
        matrix = feature_array(data, reserved, settings)
        rows = encoding.transform_matrix(matrix, data.origin, data.place)
        ids = None if cells is None else read_ids(cells, rows.shape[0], data)
        spans = list(blocks(slice(0, rows.shape[0]), stored_width(rows)))
        return NewRows(False, ids, lambda: (rows[span] for span in spans))
    read = partial(encoding.transform_table, data, reserved, settings)
    read()  # refuses missing columns now, before any output is begun
    ids = None
    if id_name:  # read first, since their type and their uniqueness depend on all of them
        column = data.read([id_name])[id_name]
        ids = read_ids(column, len(column), data)
    return NewRows(data.from_text, ids, read)
