"""Take what Python users hold: numpy, lists, scipy sparse, torch, pandas, polars and Arrow."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data.formats import limits
from mdrl_scale.data.formats.batch import Batch
from mdrl_scale.data.formats.cells import DecimalMarks, without_views
from mdrl_scale.data.formats.names import require_name
from mdrl_scale.data.formats.vectors import from_spark_record, list_column
from mdrl_scale.errors import InputError
from mdrl_scale.text import listed


class _WrongType(InputError, TypeError):
    """scikit-learn expects a TypeError for a cell that is neither number nor text."""


def as_input(X: Any, names: list[str] | None = None) -> Any:
    """Return a data frame as an Arrow table, sparse input as CSR, and the rest as a numpy matrix.

    A matrix with text becomes a table, under `names` if they fit. The wording of the errors is what
    scikit-learn's estimator checks look for.
    """
    X = _table(X) if has_named_columns(X) else _from_torch(X)
    if not isinstance(X, pa.Table) and not hasattr(X, "tocsr"):
        try:
            X = np.ma.filled(X.astype(object), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
        except ValueError:
            raise InputError("The rows of X differ in length.") from None
    if len(X.shape) != 2:
        raise InputError(
            f"Expected a 2D array, got a {len(X.shape)}D array. Reshape your data so that each "
            "row is one example: X.reshape(len(X), -1), or X.reshape(1, -1) for a single one."
        )
    check_shape(X, "X")
    if isinstance(X, pa.Table):
        return X
    if X.dtype.kind in "OUS":
        try:
            X = X.astype(np.float64)
        except (TypeError, ValueError):
            return positional_table(X, names if names and len(names) == X.shape[1] else None)
    check_numeric(X.dtype, "X")
    return X.tocsr() if hasattr(X, "tocsr") else X


def check_shape(matrix: Any, origin: object) -> None:
    for count, word in zip(matrix.shape, ("sample", "feature"), strict=True):
        if count == 0:
            raise InputError(
                f"{origin} is empty: it has 0 {word}(s) (shape={tuple(matrix.shape)}) while a "
                "minimum of 1 is required."
            )
    most = limits.MOST_SPARSE_COLUMNS if hasattr(matrix, "tocsr") else limits.MOST_COLUMNS
    limits.check_columns(matrix.shape[1], origin, most)


def check_numeric(dtype: np.dtype, origin: object) -> None:
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: {origin} must hold real numbers.")
    if dtype.kind not in "biuf":
        raise InputError(f"{origin} holds {dtype} values. Give numbers, or a table with columns.")


def positional_table(X: np.ndarray, names: list[str] | None = None) -> pa.Table:
    names = names or numbered_names(X.shape[1])
    return pa.table([as_column(X[:, number]) for number in range(len(names))], names=names)


def numbered_names(count: int) -> list[str]:
    return [f"x{number}" for number in range(count)]


def picked_columns(wanted: Any, names: list[str], setting: str) -> list[str]:
    """Return the columns that a name, a position, a list of those, or a mask picks."""
    items = [] if wanted is None else np.array(wanted, object, ndmin=1).tolist()
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(names):
            raise InputError(f"{setting} has {len(items)} flags, and X has {len(names)} columns.")
        return [name for name, flag in zip(names, items, strict=True) if flag]
    for item in items:
        is_position = isinstance(item, int | np.integer) and -len(names) <= item < len(names)
        if not is_position and not isinstance(item, str):
            raise InputError(
                f"{setting}: {item!r} is no column of X. Give names, positions from 0 to "
                f"{len(names) - 1}, or a true or false for each column."
            )
    return [
        require_name(item, names, setting, "X") if isinstance(item, str) else names[item]
        for item in items
    ]


def as_labels(y: Any) -> Any:
    """Return any kind of `y` as a numpy array or an Arrow column."""
    if isinstance(y, pa.Array | pa.ChunkedArray):
        return without_views(y)
    if hasattr(y, "to_arrow") and len(y.shape) == 1:
        return without_views(y.to_arrow())
    if hasattr(y, "iloc") and y.ndim == 1 and not isinstance(y.dtype, np.dtype):
        return y.astype(object).to_numpy()  # nullable integers stay integers
    if hasattr(y, "tocsr"):
        raise InputError("y must be a dense vector, not sparse.")
    if np.ma.isMaskedArray(y):
        y = y.tolist()
    y = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(_from_torch(y))
    if y.dtype.kind == "T":  # numpy's strings of any length
        return y.astype(object)
    return y.astype(y.dtype.newbyteorder("="), copy=False)


def batches(table: pa.Table) -> Iterator[Batch]:
    step = max(1000, (1 << 21) // table.num_columns)
    decimals = DecimalMarks(None).of(table)
    for start in range(0, len(table), step):
        yield Batch(table.slice(start, step), partial(place, first=start), decimals)


def place(row: int, first: int = 0) -> str:
    return f"X, row {first + row} (counting from 0)"


def has_named_columns(X: Any) -> bool:
    if isinstance(X, pa.Table | pa.RecordBatch):
        return True
    if not hasattr(X, "columns"):
        return False
    # As in scikit-learn, a frame of numbers with numbered columns is a plain matrix.
    return any(isinstance(name, str) for name in X.columns) or any(
        not isinstance(dtype, np.dtype) or dtype.kind not in "biufc" for dtype in X.dtypes
    )


def column_keys(X: Any) -> dict[str, Any]:
    """Map each column's name, as text, to its key in the frame. A plain matrix has none."""
    if not has_named_columns(X):
        return {}
    return {str(name): name for name in getattr(X, "column_names", X.columns)}


def without(X: Any, keys: list[Any], role: str) -> Any:
    """Return a frame without the columns of those keys, whose `role` is named if none is left."""
    if not keys:
        return X
    if len(X.columns) == len(keys):
        raise InputError(f"X has no column to learn from besides {listed(keys)}, with {role}.")
    if hasattr(X, "iloc"):
        return X.drop(columns=keys)
    return X.drop_columns(keys) if hasattr(X, "drop_columns") else X.drop(keys)


def _table(X: Any) -> pa.Table:
    if hasattr(X, "iloc"):
        columns = [as_column(X.iloc[:, number]) for number in range(X.shape[1])]
        table = pa.table(columns, names=[str(name) for name in X.columns])
    else:
        table = X.to_arrow() if hasattr(X, "to_arrow") else pa.table(X)
    names = table.column_names
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise InputError(f"X has more than one column named {listed(repeated)}. Rename them.")
    return without_views(table)


def as_column(values: Any) -> pa.Array:
    if values.dtype.kind == "c":
        check_numeric(values.dtype, "X")
    if hasattr(values, "sparse"):
        values = values.sparse.to_dense()
    if hasattr(values, "cat") and hasattr(values.cat.categories, "closed"):  # the bins of `cut`
        values = values.cat.rename_categories(str)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        pass
    values = [from_spark_record(_from_torch(value)) for value in values]
    if (lists := list_column(values)) is not None:
        return lists
    for value in values:
        if isinstance(value, dict | set | complex):
            raise _WrongType(
                f"Each cell of the X argument must be a string or a real number, not {value!r}."
            )
    values = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _from_torch(X: Any) -> Any:
    if not hasattr(X, "detach"):
        return X
    X = X.detach().cpu()
    X = X.float() if X.is_floating_point() and X.element_size() < 4 else X
    if "sparse" not in str(X.layout):
        return X.numpy()
    import scipy.sparse

    X = X.to_sparse_coo().coalesce()
    return scipy.sparse.coo_array((X.values().numpy(), tuple(X.indices().numpy())), tuple(X.shape))


def vector(array: Any, origin: str) -> Any:
    """Flatten a numpy array that has one value a row, or refuse it. Leave Arrow columns alone."""
    if not isinstance(array, np.ndarray):
        return array
    if array.ndim == 0 or array.size != len(array):
        raise InputError(
            f"{origin} should be a 1d array, one label a row, but has the shape {array.shape}. "
            "For one-hot rows, take argmax(axis=1). For several labels a row, set "
            "data.target=multilabel."
        )
    return array.reshape(-1)
