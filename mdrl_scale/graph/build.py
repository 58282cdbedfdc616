"""Graphs by exact search."""

import numpy as np
import scipy.sparse as sp

from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.graph.graph import Graph
from mdrl_scale.job import Job


class Searcher:
    def __init__(self, reference, job):
        self.centre = np.mean(reference, axis=0, dtype=np.float64)
        self.reference = (reference - self.centre).astype(np.float32)

    def search(self, queries, k):
        import faiss

        queries = (queries - self.centre).astype(np.float32)
        squared, ids = faiss.knn(queries, self.reference, min(k, len(self.reference)))
        return np.sqrt(np.maximum(squared, 0)), ids


def search(queries, reference, k, job):
    return Searcher(reference, job).search(queries, k)


def nearest_neighbours(X, k=10):
    distances, ids = search(X, X, k + 1, Job())
    keep = np.argsort(ids == np.arange(len(X))[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(distances, keep, 1), np.take_along_axis(ids, keep, 1)


def _weights(X, settings):
    n = len(X)
    if settings.name in ("epsilon", "complete"):
        from sklearn.metrics import euclidean_distances

        squared = euclidean_distances(X, squared=True)
        W = np.exp(-squared / (settings.sigma or squared.mean() / 2)).astype(np.float32)
        np.fill_diagonal(W, 0)
        if settings.name == "complete":
            return W
        share = min(1, ((settings.degree or 15) + 1) / n)
        limit = settings.epsilon**2 if settings.epsilon else np.quantile(squared, share)
        return sp.csr_matrix(W * (squared < limit))
    distances, ids = nearest_neighbours(X, settings.k or 10)
    values = np.exp(-4 * (distances / np.maximum(distances[:, -1:], 1e-12)) ** 2)
    starts = np.arange(n + 1) * ids.shape[1]
    W = sp.csr_matrix((values.ravel(), ids.ravel(), starts), shape=(n, n))
    return W.minimum(W.T) if settings.name == "mutual_knn" else (W + W.T) / 2


def knn_graph(X, k=10, *, mutual=False):
    return _weights(X, GraphSettings(name="mutual_knn" if mutual else "knn", k=k))


def build_graph(points, settings, job):
    W = _weights(job.ranks.concatenate(points), settings)
    n = W.shape[0]
    home = job.ranks.home(n)
    return Graph(np.arange(n)[home], n, W[home], {"kind": settings.name, "recall": 1.0})


def build_graphs(points, many, job):
    return [build_graph(points, settings, job) for settings in many]


def given_graph(edges, job):
    n = edges.shape[0]
    home = job.ranks.home(n)
    weights = sp.csr_matrix(edges[home], dtype=np.float32)
    return Graph(np.arange(n)[home], n, weights, {"kind": "given"})
