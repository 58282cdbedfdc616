"""The public functions that give a matrix's neighbours and graphs, in the order of its rows."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend import LowRank
from mdrl_scale.backend.unused_gpu import resolve_and_warn
from mdrl_scale.config.graph import GraphSettings, WeightsName
from mdrl_scale.config.schema import parse
from mdrl_scale.errors import InputError
from mdrl_scale.graph.build import build_graph
from mdrl_scale.graph.neighbours import find_neighbours
from mdrl_scale.graph.points import centred_and_scaled, checked_count
from mdrl_scale.runtime.job import Job


def nearest_neighbours(
    X: Any, k: int = 10, *, recall: float = 0.95, device: str = "auto", seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's k nearest other rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns)
        The points, of any real type. NaN and infinity are refused.
    k : int, default=10
        The number of neighbours. With fewer other rows than that, the lists are shorter.
    recall : float, default=0.95
        The share of true neighbours to find. Search is exact at 1, and for up to 8,192 rows.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where to compute.
    seed : int, default=0
        The seed of the samples that are drawn.

    Returns
    -------
    distances, ids : ndarray of shape (rows, k)
        The Euclidean distances, ascending, and the neighbours' row numbers.

    Examples
    --------
    >>> distances, ids = nearest_neighbours([[0], [1], [3]], k=1)
    >>> distances.tolist(), ids.tolist()
    ([[1.0], [1.0], [2.0]], [[1], [0], [1]])
    """
    recall = parse(GraphSettings, {"recall": recall}).recall
    points, unit = centred_and_scaled(X)
    if not len(points):
        raise InputError("There are no rows to search among.")
    k = min(checked_count(k), len(points) - 1)
    found = find_neighbours(points, len(points), k, recall, _job(device, seed))
    distances, ids = np.empty_like(found.squared), np.empty(found.ids.shape, np.int64)
    distances[found.rows], ids[found.rows] = np.sqrt(found.squared), found.rows[found.ids]
    return (distances if unit == 1 else distances * np.float64(unit)), ids


def knn_graph(
    X: Any,
    k: int = 10,
    *,
    mutual: bool = False,
    weights: WeightsName = "local",
    sigma: float | None = None,
    recall: float = 0.95,
    device: str = "auto",
    seed: int = 0,
) -> sp.csr_matrix:
    """Return the symmetric sparse matrix that joins each row to its k nearest.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns)
        The points, of any real type. NaN and infinity are refused.
    k : int, default=10
        The number of neighbours.
    mutual : bool, default=False
        Join two rows only if each is among the other's neighbours.
    weights : {"local", "gaussian", "binary"}, default="local"
        The weight at distance d: exp(−4d²/r²), exp(−d²/σ) or 1. r is the row's k-th distance.
    sigma : float, optional
        The σ of Gaussian weights, which it implies. By default, the median squared k-th distance.
    recall : float, default=0.95
        The share of true neighbours to find. Search is exact at 1, and for up to 8,192 rows.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where to compute.
    seed : int, default=0
        The seed of the samples that are drawn.

    Examples
    --------
    >>> knn_graph([[0], [1], [3]], k=1, weights="binary").toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """
    values = {"k": checked_count(k), "weights": weights, "sigma": sigma, "recall": recall}
    return _weights(X, {"name": "mutual_knn" if mutual else "knn", **values}, device, seed)


def epsilon_graph(
    X: Any,
    epsilon: float | None = None,
    *,
    degree: float | None = None,
    weights: WeightsName = "local",
    sigma: float | None = None,
    recall: float = 0.95,
    max_edges: int = GraphSettings.max_edges,
    device: str = "auto",
    seed: int = 0,
) -> sp.csr_matrix:
    """Return the symmetric sparse matrix that joins all rows nearer than ε.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns)
        The points, of any real type. NaN and infinity are refused.
    epsilon : float, optional
        The radius. By default it is derived from `degree`.
    degree : float, optional
        The mean number of edges of a row, 15 by default. It is ignored if `epsilon` is given.
    weights : {"local", "gaussian", "binary"}, default="local"
        The weight at distance d: exp(−4d²/r²), exp(−d²/σ) or 1. r is ε.
    sigma : float, optional
        The σ of Gaussian weights, which it implies. By default, ε².
    recall : float, default=0.95
        The share of true neighbours to find. Search is exact at 1, and for up to 8,192 rows.
    max_edges : int, default=100_000_000
        A graph of more edges is refused before it is built.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where to compute.
    seed : int, default=0
        The seed of the samples that are drawn.

    Examples
    --------
    >>> epsilon_graph([[0], [1], [3]], epsilon=1.5, weights="binary").toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """
    values = {"epsilon": epsilon, "degree": degree, "recall": recall, "max_edges": max_edges}
    return _weights(
        X, {"name": "epsilon", "weights": weights, "sigma": sigma, **values}, device, seed
    )


def complete_graph(
    X: Any,
    sigma: float | None = None,
    *,
    dense_gb: float = GraphSettings.dense_gb,
    landmarks: int = GraphSettings.landmarks,
    device: str = "auto",
    seed: int = 0,
) -> np.ndarray | LowRank:
    """Return the weights exp(−d²/σ) between all rows, as a dense array or a low-rank approximation.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns)
        The points, of any real type. NaN and infinity are refused.
    sigma : float, optional
        σ. By default, half the median squared distance between rows.
    dense_gb : float, default=1.0
        The largest dense result, in GB. A larger one is approximated, and is a `LowRank`.
    landmarks : int, default=400
        The number of k-means centres in that (Nyström) approximation.
    device : {"auto", "cpu", "cuda"}, default="auto"
        Where to compute.
    seed : int, default=0
        The seed of the samples that are drawn.

    Examples
    --------
    >>> complete_graph([[0], [1]], sigma=1).round(2)
    array([[0.  , 0.37],
           [0.37, 0.  ]], dtype=float32)
    """
    values = {"name": "complete", "sigma": sigma, "dense_gb": dense_gb, "landmarks": landmarks}
    return _weights(X, values, device, seed)


def _job(device: str, seed: int) -> Job:
    return Job(device=resolve_and_warn(device), seed=seed)


def _weights(X: Any, values: dict[str, Any], device: str, seed: int) -> Any:
    """Build the graph with these settings, and return its weights in the order of X's rows."""
    settings = parse(GraphSettings, values)
    points, unit = centred_and_scaled(X)
    if unit != 1:
        epsilon, sigma = settings.epsilon, settings.sigma
        scaled = {"epsilon": epsilon and epsilon / unit, "sigma": sigma and sigma / unit / unit}
        settings = parse(GraphSettings, values | scaled)
    job = _job(device, seed)
    graph = build_graph(points, settings, job)
    if not isinstance(graph.weights, sp.csr_matrix) or (np.diff(graph.rows) > 0).all():
        return graph.weights
    return graph.in_input_order(job.ranks)
