"""Make a directed graph undirected, when its rows are spread over the ranks."""

from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import Array, is_tensor, namespace, placed_like
from mdrl_scale.backend.device import release_gpu_caches
from mdrl_scale.backend.ranks import Ranks

Join = Literal["mean", "either", "both"]


class Edges(NamedTuple):
    """The arrays of a CSR matrix, under scipy's names, on the host or on a GPU."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]


def symmetrise(edges: Edges | sp.csr_matrix, join: Join, bounds: np.ndarray, ranks: Ranks) -> Any:
    """A collective: return this rank's rows of (A + Aᵀ)/2, max(A, Aᵀ) or min(A, Aᵀ).

    `edges` holds this rank's rows of A, all positive, and may be reordered. The result is scipy's
    CSR matrix, or cupy's if they are on a GPU and there are any rows.
    """
    arriving = _arriving(edges, bounds, ranks) if ranks.size > 1 else None
    if not edges.shape[0]:
        return sp.csr_matrix(edges.shape, dtype=np.float32)
    if arriving is None:
        directed = _sorted_matrix(edges)
        reverse = directed.T.tocsr()
    else:
        reverse = _inner_reversed(edges, int(bounds[ranks.rank])) + _matrix(arriving)
        directed = _sorted_matrix(edges)
    if join == "either":
        return directed.maximum(reverse)
    if join == "both":
        return directed.minimum(reverse)
    total = directed + reverse
    total.data *= 0.5
    return total


def _arriving(edges: Edges, bounds: np.ndarray, ranks: Ranks) -> Edges:
    """A collective: return the edges that other ranks have to this rank's rows, reversed."""
    xp, (first, last) = namespace(edges.data), map(int, bounds[ranks.rank : ranks.rank + 2])
    crossing = xp.where((edges.indices < first) | (edges.indices >= last))[0]
    crossing = crossing[xp.argsort(edges.indices[crossing], stable=True)]
    targets = xp.asarray(edges.indices[crossing], dtype=xp.int32)
    sources = xp.searchsorted(edges.indptr, crossing, side="right") - 1 + first
    cuts = list(pairwise(xp.searchsorted(targets, placed_like(bounds, targets)).tolist()))
    rows, columns, weights = (
        ranks.exchange([part[start:stop] for start, stop in cuts])[0]
        for part in (targets, xp.asarray(sources, dtype=xp.int32), edges.data[crossing])
    )
    order = xp.argsort(rows, stable=True)  # each row's columns came in ascending order
    starts = xp.searchsorted(rows[order], xp.arange(first, last + 1, device=rows.device))
    return Edges(weights[order], columns[order], starts, edges.shape)


def _inner_reversed(edges: Edges, first: int) -> Any:
    """Reverse the edges between this rank's own rows, which start at position `first`."""
    xp, rows = namespace(edges.data), edges.shape[0]
    inside = (edges.indices >= first) & (edges.indices < first + rows)
    starts = edges.indptr - xp.searchsorted(xp.where(~inside)[0], edges.indptr)
    inner = _matrix(Edges(edges.data[inside], edges.indices[inside] - first, starts, (rows, rows)))
    inner = inner.T.tocsr()
    inner.indices += first
    return type(inner)((inner.data, inner.indices, inner.indptr), shape=edges.shape)


def _sorted_matrix(edges: Edges) -> Any:
    matrix = _matrix(edges)
    matrix.sort_indices()
    return matrix


def _matrix(edges: Edges) -> Any:
    """Wrap the arrays in scipy's CSR matrix, or copy them into cupy's if they are on a GPU."""
    if not is_tensor(edges.data):
        return sp.csr_matrix((edges.data, edges.indices, edges.indptr), edges.shape)
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    if not len(edges.data):  # an empty tensor has no memory to share
        return csr_matrix(edges.shape, dtype=np.float32)
    release_gpu_caches()  # what torch has freed is of no use to cupy
    arrays = tuple(map(cupy.from_dlpack, (edges.data, edges.indices, edges.indptr.int())))
    # A copy, as its columns may get sorted, and the lists may serve another graph.
    return csr_matrix(arrays, shape=edges.shape, copy=True)
