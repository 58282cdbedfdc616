"""Check a user's own weights and labels before a solver trusts them."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from mdrl_scale.backend.operator import WEAKEST_EDGE
from mdrl_scale.errors import InputError

_HEAVIEST_EDGE = 1e25
_ASYMMETRY = 2e-5  # of a row's degree: more than rounding in float32 leaves


def checked_weights(given: Any, keep_loops: bool) -> Any:
    """Return CSR or dense weights, after checking that they can be a graph's."""
    weights = given if sparse.issparse(given) else np.asarray(given)
    if weights.ndim != 2 or weights.shape[0] != weights.shape[1] or weights.shape[0] == 0:
        raise InputError(f"W must be square, with a row for each row of y, not {weights.shape}.")
    if weights.dtype.kind not in "biuf":
        raise InputError(f"W must hold real numbers, not {weights.dtype}.")
    weights = sparse.csr_array(weights) if sparse.issparse(weights) else weights
    if weights.dtype not in (np.float32, np.float64):
        weights = weights.astype(np.float32)
    values: Any = weights.data if sparse.issparse(weights) else weights
    lightest, heaviest = values.min(initial=0), values.max(initial=0)
    if not np.isfinite([lightest, heaviest]).all():
        row = _row_of(weights, ~np.isfinite(values))
        raise InputError(f"W has a NaN or infinite weight in row {row}. Remove or replace it.")
    if lightest < 0:
        row = _row_of(weights, values < 0)
        raise InputError(f"W has a negative weight in row {row}. Weights are similarities, from 0.")
    if heaviest > _HEAVIEST_EDGE or 0 < heaviest < 1e5 * WEAKEST_EDGE:
        raise InputError(f"W's largest weight, {heaviest:.3g}, is out of range. Divide W by it.")
    _check_symmetry(weights)
    loops = weights.diagonal()
    if loops.any() and not keep_loops:
        message = f"W has {np.count_nonzero(loops)} self-loops, which are ignored."
        warnings.warn(f"{message} Set its diagonal to 0 to say so.", stacklevel=4)
        if sparse.issparse(weights):
            return weights - sparse.diags_array(loops)
        weights = weights.copy()
        np.fill_diagonal(weights, 0)
    return weights


def checked_labels(given: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return class numbers, −1 where unlabelled, and the sorted classes in the user's values.

    −1, NaN and None mean unlabelled.
    """
    y = np.asarray(given, dtype=None if hasattr(given, "dtype") else object)
    if y.shape != (rows,):
        raise InputError(f"y must have one label for each of W's {rows} rows, not {y.shape}.")
    if y.dtype.kind in "OU":
        labelled = np.array([_is_label(value) for value in y.tolist()])
    else:
        labelled = (y != -1) & (y == y)
    if not labelled.any():
        raise InputError("No row of y has a label: all are -1. Label a row of each class.")
    try:
        classes, numbers = np.unique(y[labelled], return_inverse=True)
    except TypeError:
        raise InputError("y mixes text and numbers. Use one kind for all the classes.") from None
    codes = np.full(rows, -1, np.int32)
    codes[labelled] = numbers
    return codes, classes if hasattr(given, "dtype") else np.array(classes.tolist())


def _is_label(value: Any) -> bool:
    try:
        return bool(value == value) and value not in (None, -1, "-1", "")
    except TypeError:  # pandas.NA
        return False


def _row_of(weights: Any, faulty: np.ndarray) -> int:
    place = int(faulty.argmax())
    if sparse.issparse(weights):
        return int(np.searchsorted(weights.indptr, place, side="right")) - 1
    return place // len(weights)


def _check_symmetry(weights: Any) -> None:
    """Compare W x with Wᵀ x for a random x, which costs far less than a transpose."""
    probe = np.random.default_rng(0).uniform(1, 2, weights.shape[0]).astype(weights.dtype)
    forward, backward = weights @ probe, weights.T @ probe
    uneven = np.abs(forward - backward) > _ASYMMETRY * (forward + backward)
    if uneven.any():
        raise InputError(
            f"W is not symmetric: row {uneven.argmax()} differs from its column. Use (W + W.T) / 2."
        )
