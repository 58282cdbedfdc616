"""Find the sources of weak labels in what a Python program gives as `weak`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.names import require_names
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.kinds import has_several_labels

_COMPARED = 1000  # rows, to tell that a source is a column of X


def split_weak(X: Any, weak: Any, of_tags: bool) -> tuple[Any, dict[str, Any]]:
    """Return X without its columns of weak labels, and the cells of each source by its name."""
    columns = memory.column_keys(X)
    if _names_columns(weak, X, list(columns)):
        if not columns:
            raise InputError(
                f"weak={weak!r:.60} names columns, and X has no named columns. Give a vote for "
                "each row instead, with None where a source abstains."
            )
        names = require_names([weak] if isinstance(weak, str) else weak, list(columns), "weak", "X")
        sources = {name: X[columns[name]] for name in names}
    else:
        sources = _sources(weak, of_tags)
        names = [n for n in sources if n in columns and _start(X[columns[n]]) == _start(sources[n])]
    return memory.without(X, [columns[name] for name in names], "the weak labels"), sources


def holds_tags(X: Any, weak: Any) -> bool:
    """Tell whether the cells of any source are lists of tags."""
    return any(map(has_several_labels, split_weak(X, weak, False)[1].values()))


def _names_columns(weak: Any, X: Any, columns: list[str]) -> bool:
    """Tell a list of the names of columns from a list with a vote for each row."""
    if isinstance(weak, str):
        return True
    is_sequence = isinstance(weak, list | tuple) or type(weak).__name__ == "Index"
    if not is_sequence or not len(weak) or not all(isinstance(one, str) for one in weak):
        return False
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    return {*weak} <= {*columns} or len({*weak}) == len(weak) != rows


def _sources(weak: Any, of_tags: bool) -> dict[str, Any]:
    if isinstance(weak, Mapping):
        return {str(name): cells for name, cells in weak.items()}
    if hasattr(weak, "columns"):
        keys = list(getattr(weak, "column_names", weak.columns))
        if len({*keys}) < len(keys):
            raise InputError("weak has two columns of one name. Rename them.")
        return {str(key): weak[key] for key in keys}
    if hasattr(weak, "tocsr"):
        raise InputError("weak must be dense, as 0 may be a class. Write -1 or None to abstain.")
    is_list = isinstance(weak, list | tuple)
    if is_list and not len(weak):
        return {}
    if is_list and of_tags:  # each item is a row's tags, even if all have as many
        return {"weak": np.fromiter(weak, object, len(weak))}
    cells = memory.as_labels(weak)
    if not isinstance(cells, np.ndarray) or cells.ndim == 1:
        return {str(getattr(weak, "name", None) or "weak"): weak}
    if cells.ndim != 2:
        raise InputError(
            f"weak has the shape {cells.shape}. Give a column for each source, and a line for each "
            "row of X."
        )
    return {f"weak_{place}": column for place, column in enumerate(cells.T)}


def _start(cells: Any) -> list[str]:
    return [str(cell) for cell in memory.as_labels(cells[:_COMPARED])]
