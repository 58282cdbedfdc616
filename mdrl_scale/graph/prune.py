"""Prune a complete graph that is given as a matrix (Wauquier 2017, section 3.2)."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.errors import InputError
from mdrl_scale.graph.points import checked_count
from mdrl_scale.graph.symmetric import symmetrise


def prune(
    matrix: Any,
    *,
    k: int | None = None,
    mutual: bool = False,
    epsilon: float | None = None,
    distances: bool = False,
) -> sp.csr_matrix:
    """Return the sparse matrix of the entries that a k-nn or an ε graph keeps.

    Parameters
    ----------
    matrix : array-like or sparse matrix of shape (rows, rows)
        Symmetric similarities or distances, none negative. A similarity of 0, a distance of
        infinity and an entry that a sparse matrix leaves out are no edge.
    k : int, optional
        Keep each row's k nearest. A tie goes to the lower row. Give either this or `epsilon`.
    mutual : bool, default=False
        With `k`, keep an edge only if both of its ends choose it.
    epsilon : float, optional
        Keep similarities above it, or distances below it.
    distances : bool, default=False
        Whether `matrix` holds distances.

    Examples
    --------
    >>> prune([[0, 9, 1], [9, 0, 5], [1, 5, 0]], epsilon=2).toarray().tolist()
    [[0.0, 9.0, 0.0], [9.0, 0.0, 5.0], [0.0, 5.0, 0.0]]
    """
    if (k is None) == (epsilon is None):
        raise InputError("Give one of k and epsilon.")
    values = _dense(matrix, np.inf if distances else 0.0)
    cost = values.copy() if distances else np.where(values > 0, -values, np.inf)
    np.fill_diagonal(cost, np.inf)
    if epsilon is not None:
        chosen = cost < (epsilon if distances else -epsilon)
    else:
        places = np.argsort(np.argsort(cost, axis=1, kind="stable"), axis=1)
        chosen = (places < checked_count(k)) & np.isfinite(cost)
    directed, bounds = sp.csr_matrix(chosen, dtype=np.float64), np.array([0, len(values)])
    kept = symmetrise(directed, "both" if mutual else "either", bounds, Ranks())
    kept.data = values[kept.nonzero()]
    return kept


def _dense(matrix: Any, absent: float) -> np.ndarray:
    """Return the checked matrix as a dense array, with `absent` where a sparse one has no entry."""
    if sp.issparse(matrix):
        entries = matrix.tocsr().tocoo()
        matrix = np.full(entries.shape, absent)
        matrix[entries.row, entries.col] = entries.data
    values = np.asarray(matrix, np.float64)
    if values.ndim != 2 or values.shape != values.T.shape or not np.allclose(values, values.T):
        raise InputError("The matrix to prune must be square and symmetric, with no NaN.")
    if (values < 0).any():
        raise InputError("The matrix to prune must have no negative entry.")
    return (values + values.T) / 2
