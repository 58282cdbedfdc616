"""Points to search, and the truth about them in float64."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

MANY = 12_000  # enough rows for an approximate search


def blobs(rows, width, rank=6, seed=0):
    """Clusters near a subspace, as embeddings are."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(rows, rank)) + 2 * rng.normal(size=(8, rank))[np.arange(rows) % 8]
    noise = 0.02 * rng.normal(size=(rows, width))
    return (latent @ rng.normal(size=(rank, width)) + noise).astype(np.float32)


def true_distances(X, rows):
    """From these rows to all, and infinity to themselves."""
    distances = cdist(X[rows], X)
    distances[np.arange(len(rows)), rows] = np.inf
    return distances


def draw_rows(X, count=400):
    return np.arange(0, len(X), max(1, len(X) // count))


def checked_recall(X, distances, ids):
    """The recall of these lists, once they are seen to be well formed and truly measured."""
    rows, k = draw_rows(X), ids.shape[1]
    assert ids.min() >= 0 and (ids != np.arange(len(X))[:, None]).all()
    assert (np.diff(np.sort(ids), axis=1) > 0).all() and (np.diff(distances, axis=1) >= 0).all()
    truth = true_distances(X, rows)
    found = np.take_along_axis(truth, ids[rows], 1)
    np.testing.assert_allclose(distances[rows], found, rtol=1e-3, atol=1e-5 * np.median(found))
    return np.mean(found <= np.partition(truth, k - 1)[:, k - 1 : k] * (1 + 1e-5))


def checked_radius_recall(X, W, epsilon):
    rows = draw_rows(X)
    truth, edges = true_distances(X, rows), W[rows].toarray() > 0
    assert not edges[truth > epsilon * (1 + 1e-4)].any()
    return edges[truth < epsilon * (1 - 1e-4)].mean()


def in_input_rows(found):
    """The distances and ids of one process's `Neighbours`, by the input's rows."""
    position = np.argsort(found.rows)
    return np.sqrt(found.squared[position]), found.rows[found.ids[position]]


def in_input_order(*parts):
    """The whole matrix of a sparse graph, from each rank's part."""
    position = np.argsort(np.concatenate([part.rows for part in parts]))
    return sp.vstack([part.weights for part in parts], "csr")[position][:, position]
