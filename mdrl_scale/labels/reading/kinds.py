"""Read labels as `data.target` says: as classes, as tags or as numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.memory import vector
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.classes import Classes, labels_in_memory
from mdrl_scale.labels.reading.quantities import Quantities, raw_quantities
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reading.tag_cells import as_json, raw_classes, raw_tags
from mdrl_scale.labels.reading.tags import Tags

Collector = Classes | Tags | Quantities
_LISTS = list, tuple, set, frozenset, np.ndarray


def label_collector(rows: int, settings: DataSettings, guess: bool = True) -> Collector:
    if settings.target == "regression":
        return Quantities(rows)
    if settings.target == "multilabel":
        merge, separator = settings.merge_spellings, settings.separator
        return Tags(rows, settings.unlabelled, merge=merge, separator=separator)
    return Classes(rows, settings.unlabelled, merge=settings.merge_spellings, guess=guess)


def read_labels(cells: Any, origin: str, settings: DataSettings, **facts: Any) -> RawLabels:
    """From an array or an Arrow column. Several labels a row may also be a mapping of those."""
    if settings.target == "multilabel":
        if isinstance(cells, np.ndarray) and cells.ndim == 2:
            cells = {str(place): column for place, column in enumerate(cells.T)}
        return raw_tags(cells, origin, settings.unlabelled, **facts)
    if settings.target == "regression" and np.prod(getattr(cells, "shape", ())[1:]) > 1:
        raise InputError(
            f"{origin} should be a 1d array, one number a row, but has the shape {cells.shape}. "
            "Run once for each column."
        )
    cells = vector(cells, origin) if isinstance(cells, np.ndarray) else cells
    if settings.target == "regression":
        return raw_quantities(cells, origin, settings.unlabelled, settings.decimal, **facts)
    return raw_classes(cells, origin, **facts)


def read_in_memory(y: Any, settings: DataSettings) -> RawLabels:
    if settings.target == "multiclass":
        return labels_in_memory(y)
    cells = _several(y) if settings.target == "multilabel" else None
    return read_labels(memory.as_labels(y) if cells is None else cells, "y", settings)


def has_several_labels(y: Any) -> bool:
    """Whether Python's `y` is a table of two columns or more, or holds lists or mappings."""
    return _several(y) is not None


def _several(y: Any) -> Mapping[str, Any] | np.ndarray | pa.Array | None:
    if hasattr(y, "columns") and len(y.columns) > 1:
        return {
            str(name): memory.as_labels(y[name]) for name in getattr(y, "column_names", y.columns)
        }
    cells = y.toarray() if hasattr(y, "tocsr") and y.ndim == 2 else memory.as_labels(y)
    if not isinstance(cells, np.ndarray):
        return cells if pa.types.is_nested(cells.type) else None
    if cells.ndim == 2 and cells.shape[1] > 1:
        words = {cell for cell in cells[:1000].ravel().tolist() if isinstance(cell, str)}
        if not (words and isinstance(y, list | tuple)):
            return cells
    elif (
        cells.ndim != 1
        or cells.dtype != object
        or not any(isinstance(cell, (*_LISTS, Mapping)) for cell in cells)
    ):
        return None
    if any(isinstance(cell, str | Mapping) for cell in cells):
        return as_json(list(cells))
    try:
        lists = [list(one) if isinstance(one, _LISTS) else one for one in cells]
        return pa.array(lists, from_pandas=True)
    except pa.ArrowException:
        raise InputError(
            "Unknown label type: each row of y must be a list of tags, or None."
        ) from None
