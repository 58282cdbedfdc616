"""Make a `Graph` from the edges that the user gives."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from mdrl_scale.errors import InputError
from mdrl_scale.graph.diagnostics import describe
from mdrl_scale.graph.graph import Graph
from mdrl_scale.runtime.job import Job

_REORDERED_FROM = 50_000  # rows: below this, the scores sit in the CPU's cache in any order


def given_graph(edges: sp.csr_matrix, job: Job) -> Graph:
    """A collective: keep this rank's rows of a symmetric matrix, without its self-loops.

    Every rank passes the whole matrix. A large one is reordered so that neighbours lie together.
    """
    edges = sp.csr_matrix(edges, dtype=np.float32)
    size = edges.shape[0]
    if edges.shape[1] != size:
        raise InputError(f"A graph's matrix must be square, not {edges.shape}.")
    if edges.nnz and not 0 <= edges.data.min() <= edges.data.max() < np.inf:
        raise InputError("Edge weights must be finite and not negative. Mend data.edges.")
    order = np.arange(size)
    if size >= _REORDERED_FROM:
        # scipy's routine asks for arrays that it could write to, though it does not.
        pattern = (np.require(part, requirements="W") for part in (edges.indices, edges.indptr))
        writable = sp.csr_matrix((edges.data, *pattern), edges.shape)
        order = reverse_cuthill_mckee(writable, symmetric_mode=True).astype(np.int64)
    position = np.empty(size, edges.indices.dtype)
    position[order] = np.arange(size)
    rows = order[job.ranks.local_rows(size)]
    own = edges[rows]
    own.data[own.indices == np.repeat(rows, np.diff(own.indptr))] = 0
    weights = sp.csr_matrix((own.data, position[own.indices], own.indptr), own.shape)
    weights.sum_duplicates()
    weights.eliminate_zeros()
    return Graph(rows, size, weights, {"kind": "given"} | describe(weights, job))
