"""Check a caller's rows, and bring them to the float32 that search works in."""

import numbers
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import Array, is_tensor, to_tensor
from mdrl_scale.data.rows import blocks
from mdrl_scale.errors import InputError

_LARGEST = 1e15  # beyond it, a sum of squares may pass float32's range


def checked_count(k: Any) -> int:
    if isinstance(k, bool) or not isinstance(k, numbers.Integral) or int(k) < 1:
        raise InputError(f"k must be a whole number, 1 or more, not {k!r}.")
    return int(k)


def checked_points(points: Any, first_row: int = 0) -> np.ndarray:
    """Return the rows as float32, with no copy if they are that already. Bad values are refused."""
    points = _matrix(points)
    _checked_magnitude(points, _LARGEST, first_row)
    return np.ascontiguousarray(points, np.float32)


def checked_on_gpu(points: Any, first_row: int = 0) -> Array:
    """Return the checked rows as a tensor on the GPU. A tensor does not pass through the host."""
    if not is_tensor(points) or not all(abs(float(x)) <= _LARGEST for x in points.aminmax()):
        points = checked_points(points, first_row)  # which names a bad value
    return to_tensor(points, "cuda").detach().float()


def centred_and_scaled(X: Any) -> tuple[np.ndarray, float]:
    """Return float32 rows and a unit, such that their distances times the unit are those of X.

    An offset is removed in the input's own precision, before float32 could round it away.
    """
    X = _matrix(X)
    largest = _checked_magnitude(X, np.finfo(np.float64).max / 4, 0)
    if X.dtype.itemsize <= (4 if X.dtype.kind == "f" else 2) and 1e-6 < largest < _LARGEST:
        return np.ascontiguousarray(X, np.float32), 1.0
    if not len(X):
        return X.astype(np.float32), 1.0
    # Each column's middle value is one of its own, so that whole numbers stay whole.
    sample = np.sort(X[:: max(1, len(X) // 255)], axis=0)
    centre, runs = sample[len(sample) // 2], list(blocks(slice(0, len(X)), X.shape[1]))
    spread = max(float(np.abs(_differences(X[run], centre)).max()) for run in runs)
    unit = 1.0 if spread == 0 or 1e-6 < spread < _LARGEST else 2.0 ** (np.frexp(spread)[1] - 40)
    points = np.empty(X.shape, np.float32)
    for run in runs:
        points[run] = _differences(X[run], centre) / unit
    return points, float(unit)


def _differences(values: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Subtract `centre` without overflow, and return float64."""
    if values.dtype.kind not in "iu":
        return np.subtract(values, centre, dtype=np.float64)
    # The difference of two 64-bit whole numbers always fits in an unsigned one.
    high, low = np.maximum(values, centre), np.minimum(values, centre)
    return (high.astype(np.uint64) - low.astype(np.uint64)) * np.where(values < centre, -1.0, 1.0)


def _matrix(X: Any) -> np.ndarray:
    if sp.issparse(X):
        X = _densified(X)
    elif is_tensor(X):
        X = X.detach().cpu()
        X = X.float() if X.element_size() < 4 else X
    try:
        X = np.asarray(X)
        X = X.astype(np.float64) if X.dtype == object else X
    except (TypeError, ValueError) as error:
        raise InputError(f"The rows must be a matrix of numbers ({error}).") from None
    if X.ndim != 2 or X.shape[1] == 0 or X.dtype.kind not in "biuf":
        raise InputError(
            f"The rows must be real numbers of shape (rows, columns), not {X.dtype} of {X.shape}."
        )
    return X


def _densified(X: Any) -> np.ndarray:
    import psutil

    needed = np.prod(X.shape, dtype=np.float64) * (X.dtype.itemsize + 8)
    if needed > psutil.virtual_memory().available:
        raise InputError(
            f"Search needs dense rows, and {X.shape} would take {needed / 1e9:,.0f} GB. "
            "Reduce the columns first, as with scikit-learn's TruncatedSVD."
        )
    return X.toarray()


def _checked_magnitude(X: np.ndarray, limit: float, first_row: int) -> float:
    """Return the largest magnitude in X. Refuse NaN, or a value beyond `limit`, by its place."""
    largest = max(-float(X.min()), float(X.max())) if X.size else 0.0
    if not largest <= limit:
        row, column = divmod(int(np.argmin(np.abs(X) <= np.float64(limit))), X.shape[1])
        advice = "Scale the rows down" if np.isfinite(X[row, column]) else "Fill it or drop the row"
        raise InputError(
            f"Row {first_row + row}, column {column} holds {X[row, column]}, "
            f"so distances cannot be measured. {advice}."
        )
    return largest
