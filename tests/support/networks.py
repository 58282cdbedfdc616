"""Small graphs with no features."""

import numpy as np
import scipy.sparse as sp


def communities(nodes=300, classes=3, degree=10, within=0.8, seed=0):
    """Pairs of nodes, a share `within` of them in one class, and each node's class."""
    random, truth = np.random.default_rng(seed), np.arange(nodes) % classes
    sources = np.repeat(np.arange(nodes), degree // 2)
    targets = random.integers(nodes // classes, size=len(sources)) * classes
    strays = random.random(len(sources)) > within
    targets += (truth[sources] + strays * random.integers(1, classes, len(sources))) % classes
    return np.column_stack([sources, targets]), truth


def adjacency(pairs, nodes, weights=1.0):
    values = (weights * (pairs[:, 0] != pairs[:, 1])).astype(np.float32)
    matrix = sp.csr_matrix((values, pairs.T), (nodes, nodes))
    return matrix.maximum(matrix.T).tocsr()


def ring_of_cliques(count, size):
    """Each is joined to the next by one edge. Also each node's clique."""
    cliques, firsts = np.arange(count * size) // size, np.arange(count) * size
    links = np.column_stack([firsts + 1, np.roll(firsts, -1)])
    pairs = np.vstack([np.argwhere(cliques[:, None] == cliques), links])
    return adjacency(pairs, len(cliques)), cliques
