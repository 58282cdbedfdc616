"""Read the group of each row, such as its customer or patient."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.cells import flat, is_text, tidied
from mdrl_scale.data.formats.ids import readable_ids
from mdrl_scale.data.formats.names import require_name
from mdrl_scale.errors import InputError


def group_codes(cells: Any, count: int, setting: str, origin: object) -> np.ndarray:
    """Number the groups from 0 in sorted order, and return each row's number.

    A row whose cell is empty, or holds a word such as NA, is in no group and gets -1.
    """
    if isinstance(cells, np.ndarray) and cells.ndim and cells.size == len(cells):
        cells = memory.as_column(cells.reshape(-1))
    if isinstance(cells, np.ndarray) or pa.types.is_nested(cells.type):
        raise InputError(f"{setting} must hold one number or text for each row of {origin}.")
    if len(cells) != count:
        raise InputError(
            f"The lengths differ: {setting} has {len(cells):,} entries, and {origin} has "
            f"{count:,} rows. Give one for each row."
        )
    if cells.null_count == count:
        return np.full(count, -1, np.int64)
    encoded = pc.dictionary_encode(readable_ids(flat(cells)))
    names = encoded.dictionary
    if is_text(names.type):
        names = pc.if_else(tidied(names).is_null(), None, pc.utf8_trim_whitespace(names))
    ranks = np.asarray(pc.rank(names, tiebreaker="dense"), np.int64) - 1  # nulls and NaN come last
    codes = np.where(names.is_null(nan_is_null=True), -1, ranks)
    return np.append(codes, -1)[np.asarray(encoded.indices.fill_null(-1))]


def split_groups(X: Any, groups: Any) -> tuple[Any, Any]:
    """Return X without its column of groups, if it has one, and the groups as a vector.

    `groups` is the name of a column of X, or has a value for each row.
    """
    names = memory.column_keys(X)
    if isinstance(groups, str):
        if not names:
            raise InputError(
                f"groups={groups!r} names a column, and X has no named columns. Give a group for "
                "each row instead."
            )
        name = require_name(groups, list(names), "groups", "X")
        return memory.without(X, [names[name]], "the groups"), memory.as_labels(X[names[name]])
    cells = memory.as_labels(groups)
    name = str(getattr(groups, "name", ""))
    if name in names and _same_values(memory.as_labels(X[names[name]]), cells):
        return memory.without(X, [names[name]], "the groups"), cells
    return X, cells


def _same_values(column: Any, groups: Any) -> bool:
    own, given = (group_codes(one, len(column), "groups", "X") for one in (column, groups))
    return np.array_equal(own, given)
