"""Read labels as `data.target` says: as classes, as tags or as numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings, TargetName
from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.memory import vector
from mdrl_scale.errors import InputError
from mdrl_scale.labels.exports.votes import (
    Settled,
    Vote,
    settle_classes,
    settle_numbers,
    settle_tags,
)
from mdrl_scale.labels.reading.classes import Classes, labels_in_memory
from mdrl_scale.labels.reading.collector import Collector
from mdrl_scale.labels.reading.listed import Listed
from mdrl_scale.labels.reading.quantities import Quantities, raw_quantities
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reading.tag_cells import as_json, raw_classes, raw_tags
from mdrl_scale.labels.reading.tags import Tags

_LISTS = list, tuple, set, frozenset, np.ndarray


@dataclass(frozen=True)
class LabelKind:
    """How the labels of one value of `data.target` are read."""

    collector: Callable[
        [int, DataSettings, bool, Listed | None], Collector
    ]  # as in `collect_labels`
    read: Callable[..., RawLabels]  # as `read_labels`
    read_python: Callable[[Any, DataSettings, str], RawLabels]  # as `read_in_memory`
    settle: Callable[[Sequence[list[Vote]], Place], Settled]  # the votes in a tool's export
    has_several: bool = False  # labels a row
    advice_on_doubts: str = ""  # for an export whose votes disagree


def read_labels(cells: Any, origin: str, settings: DataSettings, **facts: Any) -> RawLabels:
    """Read an array, an Arrow column, or a mapping of tags to their columns of yes and no.

    `facts` are further fields of the result.
    """
    return KINDS[settings.target].read(cells, origin, settings, **facts)


def read_in_memory(y: Any, settings: DataSettings, origin: str = "y") -> RawLabels:
    """Read the `y` that a Python program gives, or one of its weak sources."""
    return KINDS[settings.target].read_python(y, settings, origin)


def has_several_labels(y: Any) -> bool:
    """Tell whether Python's `y` is a table of two columns or more, or holds lists or mappings."""
    return _several(y) is not None


def _read_classes(cells: Any, origin: str, settings: DataSettings, **facts: Any) -> RawLabels:
    return raw_classes(vector(cells, origin), origin, **facts)


def _read_tags(cells: Any, origin: str, settings: DataSettings, **facts: Any) -> RawLabels:
    if isinstance(cells, np.ndarray) and cells.ndim == 2:
        cells = {str(place): column for place, column in enumerate(cells.T)}
    return raw_tags(cells, origin, settings.unlabelled, **facts)


def _read_numbers(cells: Any, origin: str, settings: DataSettings, **facts: Any) -> RawLabels:
    if np.prod(getattr(cells, "shape", ())[1:]) > 1:
        raise InputError(
            f"{origin} should be a 1d array, one number a row, but has the shape {cells.shape}. "
            "Run once for each column."
        )
    cells = vector(cells, origin)
    return raw_quantities(cells, origin, settings.unlabelled, settings.decimal, **facts)


def _tags_in_memory(y: Any, settings: DataSettings, origin: str) -> RawLabels:
    cells = _several(y)
    return _read_tags(memory.as_labels(y) if cells is None else cells, origin, settings)


def _several(y: Any) -> Mapping[str, Any] | np.ndarray | pa.Array | None:
    """Return `y` in a form that `_read_tags` takes, or None if it has one label a row."""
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


KINDS: dict[TargetName, LabelKind] = {
    "multiclass": LabelKind(
        collector=lambda rows, data, guess, listed: Classes(
            rows, data.unlabelled, merge=data.merge_spellings, guess=guess, class_list=listed
        ),
        read=_read_classes,
        read_python=lambda y, _, origin: labels_in_memory(y, origin),
        settle=settle_classes,
        advice_on_doubts=" If a row may have several labels, set data.target=multilabel.",
    ),
    "multilabel": LabelKind(
        collector=lambda rows, data, _, listed: Tags(
            rows,
            data.unlabelled,
            merge=data.merge_spellings,
            separator=data.separator,
            class_list=listed,
        ),
        read=_read_tags,
        read_python=_tags_in_memory,
        settle=settle_tags,
        has_several=True,
    ),
    "regression": LabelKind(
        collector=lambda rows, *_: Quantities(rows),
        read=_read_numbers,
        read_python=lambda y, data, origin: _read_numbers(memory.as_labels(y), origin, data),
        settle=settle_numbers,
    ),
}
