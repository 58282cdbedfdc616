"""Make a directed graph undirected, when its rows are spread over the ranks."""

import itertools
from typing import Literal

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.ranks import Ranks

Join = Literal["mean", "either", "both"]


def symmetrise(
    directed: sp.csr_matrix, join: Join, bounds: np.ndarray, ranks: Ranks
) -> sp.csr_matrix:
    """A collective: (A + Aᵀ)/2, max(A, Aᵀ) or min(A, Aᵀ), of which this rank gets its rows.

    `directed` holds this rank's rows of A, all positive. Its columns get sorted. With one rank,
    it may be cupy's matrix.
    """
    directed.sort_indices()
    reverse = _transposed(directed, bounds, ranks)
    if join == "either":
        return directed.maximum(reverse)
    if join == "both":
        return directed.minimum(reverse)
    total = directed + reverse
    total.data *= 0.5
    return total


def _transposed(directed: sp.csr_matrix, bounds: np.ndarray, ranks: Ranks) -> sp.csr_matrix:
    if ranks.size == 1:
        return directed.T.tocsr()
    first, last = map(int, bounds[ranks.rank : ranks.rank + 2])
    # Most edges stay within the rank. Only those that cross travel, as (row, column, weight).
    crossing = np.flatnonzero((directed.indices < first) | (directed.indices >= last))
    crossing = crossing[np.argsort(directed.indices[crossing], kind="stable")]
    targets = directed.indices[crossing]
    sources = np.searchsorted(directed.indptr, crossing, side="right") - 1 + first
    cuts = list(itertools.pairwise(np.searchsorted(targets, bounds)))
    rows, columns, weights = (
        ranks.exchange([part[start:stop] for start, stop in cuts])[0]
        for part in (targets.astype(np.int32), sources.astype(np.int32), directed.data[crossing])
    )
    arriving = sp.csr_matrix((weights, (rows - first, columns)), shape=directed.shape)
    inner = directed[:, first:last].T.tocsr()
    inner.indices += first
    return arriving + sp.csr_matrix((inner.data, inner.indices, inner.indptr), directed.shape)
