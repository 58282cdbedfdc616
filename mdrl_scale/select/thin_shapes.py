"""A quick look at a large graph, for classes so thin that a smaller one joins them by mistake.

Such a graph gains nothing until its links are shorter than the gaps, and then gains all at once.
So no trend on fewer rows foretells it.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from mdrl_scale.data.rows import draw_rows
from mdrl_scale.graph import Graph, search
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job

_MOST_DIMENSIONS = 3  # curves and sheets, with some noise
_NEAR, _FAR, _PROBES = 10, 40, 500


def is_thin(points: np.ndarray, job: Job) -> bool:
    """Return whether the points fill so few dimensions that more of them shorten the links much.

    In d dimensions, the distance to the k-th neighbour grows as the d-th root of k.
    """
    probes = points[draw_rows(len(points), _PROBES, job.seed)]
    distances = np.median(search(probes, points, _FAR + 1, job)[0], axis=0)
    near, far = distances[min(_NEAR, len(distances) - 1)], distances[-1]
    return bool(near > 0 and far / near >= (_FAR / _NEAR) ** (1 / _MOST_DIMENSIONS))


def score_along(graph: Graph, labels: Labels) -> float:
    """Return the main measure if each label is predicted by the other one the fewest links away.

    One search from all labels finds them: the path to the nearest leaves a label's own region by
    a link into that other's. One process must hold the whole graph.
    """
    assert isinstance(graph.weights, sp.csr_matrix)
    labels = labels.take(graph.rows)
    labelled = np.flatnonzero(labels.labelled)
    hops, _, source = dijkstra(
        graph.weights, indices=labelled, unweighted=True, min_only=True, return_predecessors=True
    )
    starts, ends = graph.weights.nonzero()
    crossing = source[starts] != source[ends]
    starts, ends = starts[crossing], ends[crossing]
    order = np.argsort(hops[starts] + hops[ends], kind="stable")
    joined, first = np.unique(source[starts[order]], return_index=True)
    # A label that no path joins to another gets a blind guess.
    nearest = np.roll(labelled, 1)
    nearest[labelled.searchsorted(joined)] = source[ends[order[first]]]
    return labels.take(labelled).score(labels.target.link.vote(labels.values, nearest[:, None]))
