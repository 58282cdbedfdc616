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
    """The entries of a symmetric matrix of similarities, or `distances`, that pruning keeps.

    Give `k` for the k-nn graph, symmetric or `mutual`; a tie goes to the lower row. Or give
    `epsilon` to keep similarities above it, or distances below it. A similarity of 0 and a
    distance of infinity are no edge, nor is an entry that a sparse matrix leaves out.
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
