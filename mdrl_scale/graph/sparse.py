"""Turn the results of a search into a k-nn, mutual k-nn or ε graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import namespace
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.graph.diagnostics import describe
from mdrl_scale.graph.graph import Graph
from mdrl_scale.graph.neighbours import Neighbours
from mdrl_scale.graph.radius import RadiusPairs, squared_radius
from mdrl_scale.graph.symmetric import Edges, Join, symmetrise
from mdrl_scale.graph.weights import weigh, weights_name
from mdrl_scale.runtime.job import Job

DEFAULT_K = 10
KNN_NAMES = ("auto", "knn", "mutual_knn")
_SIGMA_SAMPLE = 10_000


def largest_k(many: Sequence[GraphSettings], size: int) -> int:
    """Return how many neighbours one search must find to serve all these k-nn graphs."""
    return min(max(settings.k or DEFAULT_K for settings in many), size - 1)


def from_neighbours(found: Neighbours, settings: GraphSettings, job: Job) -> Graph:
    """A collective: build the graph that joins each row to its first `settings.k` neighbours."""
    squared, size = found.squared[:, : settings.k or DEFAULT_K], int(found.bounds[-1])
    rows, k = squared.shape
    name, mutual = weights_name(settings), settings.name == "mutual_knn"
    facts: dict[str, Any] = {"kind": "mutual_knn" if mutual else "knn", "k": k, "weights": name}
    if name == "gaussian":
        facts["sigma"] = settings.sigma or _median_kth_distance(squared, found.bounds, job)
    values = weigh(name, squared, squared[:, -1:], facts.get("sigma"))
    join: Join = "both" if mutual else "mean" if name == "local" else "either"
    starts = namespace(values).arange(rows + 1, device=values.device) * k
    directed = Edges(values.ravel(), found.ids[:, :k].flatten(), starts, (rows, size))
    weights, on_gpu = symmetrise(directed, join, found.bounds, job.ranks), None
    if not sp.issparse(weights):
        weights, on_gpu = weights.get(), (weights.indptr, weights.indices, weights.data)
    graph = Graph(found.rows, size, weights, facts | found.facts | describe(weights, job))
    object.__setattr__(graph, "on_gpu", on_gpu)
    return graph


def from_radius_pairs(
    found: RadiusPairs, epsilon: float, settings: GraphSettings, job: Job
) -> Graph:
    """A collective: build the graph that joins the pairs within `epsilon`."""
    squared, name, bound = found.squared, weights_name(settings), float(squared_radius(epsilon))
    facts: dict[str, Any] = {"kind": "epsilon", "epsilon": epsilon, "weights": name}
    if name == "gaussian":
        facts["sigma"] = settings.sigma or bound
    values = weigh(name, squared.data, bound, facts.get("sigma"))
    narrower = epsilon < max(found.epsilons)
    directed = sp.csr_matrix(
        (values, squared.indices, squared.indptr), squared.shape, copy=narrower
    )
    if narrower:
        directed.data[squared.data >= bound] = 0
        directed.eliminate_zeros()
    weights = symmetrise(directed, "either", found.bounds, job.ranks)
    return Graph(
        found.rows, squared.shape[1], weights, facts | found.facts | describe(weights, job)
    )


def _median_kth_distance(squared: Any, bounds: np.ndarray, job: Job) -> float:
    """A collective: return the median squared k-th distance, the same for any number of ranks."""
    step = max(1, int(bounds[-1]) // _SIGMA_SAMPLE)
    own = squared[-int(bounds[job.ranks.rank]) % step :: step, -1:].ravel()
    reach = job.ranks.concatenate(np.array(own.tolist(), np.float32))
    return float(np.median(reach[reach > 0])) if reach.any() else 1.0
