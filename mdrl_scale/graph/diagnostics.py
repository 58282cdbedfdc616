"""Count a sparse graph's edges, degrees and components, which help to explain a poor result."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from mdrl_scale.runtime.job import Job

_COMPONENTS_UP_TO = 20_000_000  # entries: scipy takes a float64 copy of the weights


def describe(weights: sp.csr_matrix, job: Job) -> dict[str, Any]:
    """A collective: return the counts for the graph's diagnostics.

    `components` is None for a graph that is very large or is spread over ranks.
    """
    degrees, size = np.diff(weights.indptr), weights.shape[1]
    entries, isolated = map(int, job.ranks.sum([weights.nnz, np.sum(degrees == 0)]))
    components = None
    if job.ranks.size == 1 and entries <= _COMPONENTS_UP_TO:
        # On a symmetric matrix the strong components are the components, and need no transpose.
        components = int(connected_components(weights, connection="strong", return_labels=False))
    return {
        "edges": entries // 2,
        "mean_degree": entries / max(size, 1),
        "max_degree": int(job.ranks.max(int(degrees.max(initial=0)))),
        "isolated": isolated,
        "components": components,
    }
