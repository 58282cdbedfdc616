"""From a whole graph to each node's cluster, and each cluster's typical nodes."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from mdrl_scale.cluster.partition import Partitioner, centres
from mdrl_scale.errors import InputError
from mdrl_scale.graph import search
from mdrl_scale.graph.communities import degrees
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

NO_CLUSTER = -1
_TYPICAL_ROWS = 4


@dataclass(frozen=True)
class Communities:
    clusters: np.ndarray  # by node
    typical: np.ndarray  # (clusters, _TYPICAL_ROWS) nodes, padded with -1
    chosen: Bundle  # the figures of the partition
    tried: list[Bundle]  # and of all, by rising resolution


def find_communities(
    weights: sp.csr_matrix, points: np.ndarray, given: bool, count: int | None, job: Job
) -> Communities:
    """Cluster the nodes. One with no edge joins its nearest, unless the user has `given` the graph.

    With no `count`, the number of clusters is chosen too.
    """
    has_edge = np.diff(weights.indptr) > 0
    linked, clusters = np.flatnonzero(has_edge), np.full(len(points), NO_CLUSTER, np.int32)
    if not len(linked):
        way_out = "Check data.edges, or use graph=knn" if given else "Use graph=knn"
        raise InputError(f"The graph has no edge, and so no communities. {way_out}.")
    own = points
    if not has_edge.all():
        weights, own = weights[linked][:, linked], points[linked]

    partitioner = Partitioner(weights, own, given, job)
    best, tried = partitioner.best(count)
    clusters[linked] = best.clusters
    if not given and not has_edge.all():
        clusters[~has_edge] = best.clusters[search(points[~has_edge], own, 1)[1][:, 0]]

    if given:
        gaps = -degrees(weights, best.clusters)[0]
    else:
        gaps = np.linalg.norm(own - centres(own, best.clusters)[best.clusters], axis=1)
    typical = _lowest(gaps, best.clusters, np.unique(partitioner.first_copy))
    figures = [one.facts() for one in sorted(tried, key=lambda one: one.resolution)]
    return Communities(clusters, np.append(linked, -1)[typical], best.facts(), figures)


def _lowest(values: np.ndarray, clusters: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return, for each cluster, those of `nodes` that have the lowest values."""
    nodes = nodes[np.lexsort((values[nodes], clusters[nodes]))]
    own = clusters[nodes]
    place = np.arange(len(nodes)) - np.searchsorted(own, own)
    kept, lowest = place < _TYPICAL_ROWS, np.full((clusters.max() + 1, _TYPICAL_ROWS), -1)
    lowest[own[kept], place[kept]] = nodes[kept]
    return lowest
