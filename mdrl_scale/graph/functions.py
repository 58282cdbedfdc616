"""Neighbours and graphs of a matrix, as plain functions. Rows keep their order."""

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
from mdrl_scale.graph.points import checked_count, framed_points
from mdrl_scale.runtime.job import Job


def nearest_neighbours(
    X: Any, k: int = 10, *, recall: float = 0.95, device: str = "auto", seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Euclidean distances, ascending, and row numbers of each row's k nearest other rows.

    Both are (rows, k), or (rows, rows − 1) if there are no more. Small inputs, and `recall=1`,
    are searched exactly.
    """
    recall = parse(GraphSettings, {"recall": recall}).recall
    points, unit = framed_points(X)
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
    """Join two rows if either, or with `mutual` each, is among the other's k nearest."""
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
    """Join rows nearer than `epsilon`, or than the radius that gives a mean `degree` (15)."""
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
    """exp(−d²/σ) between all rows: a dense matrix within `dense_gb`, and low-rank beyond it."""
    values = {"name": "complete", "sigma": sigma, "dense_gb": dense_gb, "landmarks": landmarks}
    return _weights(X, values, device, seed)


def _job(device: str, seed: int) -> Job:
    return Job(device=resolve_and_warn(device), seed=seed)


def _weights(X: Any, values: dict[str, Any], device: str, seed: int) -> Any:
    settings = parse(GraphSettings, values)
    points, unit = framed_points(X)
    if unit != 1:
        epsilon, sigma = settings.epsilon, settings.sigma
        scaled = {"epsilon": epsilon and epsilon / unit, "sigma": sigma and sigma / unit / unit}
        settings = parse(GraphSettings, values | scaled)
    graph = build_graph(points, settings, _job(device, seed))
    if not isinstance(graph.weights, sp.csr_matrix) or (np.diff(graph.rows) > 0).all():
        return graph.weights
    held = graph.weights
    columns = graph.rows.astype(held.indices.dtype)[held.indices]
    weights = sp.csr_matrix((held.data, columns, held.indptr), held.shape)[np.argsort(graph.rows)]
    weights.sort_indices()
    return weights
