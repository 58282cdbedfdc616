"""Find the communities of a symmetric weighted graph, by the Leiden algorithm.

It maximises the modularity at a resolution γ. With vol for a sum of degrees,

    Q = Σ over communities c of  weight within c / vol(graph) − γ (vol(c) / vol(graph))²

so a higher γ gives smaller communities.
"""

import numpy as np
import scipy.sparse as sp

_ITERATIONS = 2


def leiden(weights: sp.csr_matrix, resolution: float, seed: int) -> np.ndarray:
    """Return each node's community, numbered from 0. The graph needs an edge, and no self-loop."""
    from graspologic_native import leiden_csr

    size = weights.shape[0]
    _, found = leiden_csr(
        weights.indptr.astype(np.int64),
        weights.indices.astype(np.int32),
        np.divide(weights.data, weights.data.max(), dtype=np.float64),
        size,
        resolution=resolution,
        iterations=_ITERATIONS,
        seed=seed,
    )
    return largest_first(np.fromiter(map(found.__getitem__, range(size)), np.int32, size))


def largest_first(communities: np.ndarray) -> np.ndarray:
    """Renumber the communities from 0 by falling size. A tie goes to the earlier first node."""
    _, first, codes, sizes = np.unique(communities, True, True, True)
    return np.argsort(np.lexsort((first, -sizes))).astype(np.int32)[codes]


def degrees(weights: sp.csr_matrix, communities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's weighted degree within its community, and in the whole graph."""
    size = weights.shape[0]
    nodes = np.repeat(np.arange(size, dtype=np.int32), np.diff(weights.indptr))
    within = communities[nodes] == communities[weights.indices]
    return np.bincount(nodes, weights.data * within, size), np.bincount(nodes, weights.data, size)


def modularity(weights: sp.csr_matrix, communities: np.ndarray) -> float:
    """Return the modularity Q of these communities, at γ = 1."""
    within, total = degrees(weights, communities)
    shares = np.bincount(communities, total) / total.sum()
    return float(within.sum() / total.sum() - shares @ shares)
