"""Embed a graph's nodes by where short random walks from them go. No label is used.

DeepWalk factorises the log of how much likelier than chance a walk from one node is to visit
another (Qiu et al. 2018, NetMF). That matrix is dense, so here the visited nodes are pooled into a
few cells. With P = D⁻¹W, and vol for a sum of degrees,

    M[i, c] = log(1 + vol(graph) / vol(c) · mean over t = 1..T of Σ_{j in c} Pᵗ[i, j])

takes T sparse products. A node's vector is its row of M on the principal axes, at unit length.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from mdrl_scale.backend import Operator, make_operator
from mdrl_scale.data.rows import blocks
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key

CELLS, WINDOW, WIDTH = 256, 10, 64
_CELLS_AT_ONCE = 64
_LEAST_SHARE = 1e-20  # of the volume in one cell, so that float32 can divide by it


def deepwalk(edges: sp.csr_matrix, job: Job) -> tuple[np.ndarray, str]:
    """A collective: return the vectors of all nodes, the same on every rank, and their key.

    `edges` is the whole symmetric matrix. A node with no edge gets zeros.
    """
    graph = edges.indptr, edges.indices, edges.data
    key = content_key("deepwalk", CELLS, WINDOW, WIDTH, *graph, job.seed)
    stored = job.stage("deepwalk", key, lambda job: {"vectors": _local_vectors(edges, job)})
    return job.ranks.concatenate(stored["vectors"]), key


def _local_vectors(edges: sp.csr_matrix, job: Job) -> np.ndarray:
    size, ranks, random = edges.shape[0], job.ranks, np.random.default_rng(job.seed)
    local, neighbours = ranks.local_rows(size), np.diff(edges.indptr)
    own = edges[local]
    own.data /= edges.data.max()
    operator = make_operator(own, ranks=ranks, device=job.device)
    linked = np.flatnonzero(neighbours)
    if len(linked) <= CELLS:  # each node is a cell
        return _embed(operator, np.searchsorted(linked, np.arange(size)[local]), len(linked), job)

    seeds, centres = (
        random.choice(size, CELLS, replace=False, p=neighbours / edges.nnz) for _ in range(2)
    )

    def better_cells() -> Bundle:
        """Draw the cells again in a first space, as shortest paths cross between communities."""
        vectors = _embed(operator, _nearest_seed(edges, seeds, random)[local], CELLS, job)
        middles = ranks.take(vectors, centres, size)
        spans = blocks(slice(0, len(vectors)), CELLS)
        return {"cells": np.concatenate([(vectors[span] @ middles.T).argmax(1) for span in spans])}

    return _embed(operator, job.resumable("cells", better_cells)["cells"], CELLS, job)


def _nearest_seed(
    edges: sp.csr_matrix, seeds: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Return each node's cell. A heavy edge is short, and an unreached node gets any cell."""
    lengths = edges.astype(np.float64).power(-1)
    nearest = dijkstra(lengths, indices=seeds, min_only=True, return_predecessors=True)[2]
    cells = random.integers(len(seeds), size=edges.shape[0])
    cells[seeds] = np.arange(len(seeds))
    cells[nearest >= 0] = cells[nearest[nearest >= 0]]
    return cells


def _embed(operator: Operator, cells: np.ndarray, count: int, job: Job) -> np.ndarray:
    """A collective: embed the local nodes, whose `cells` are numbered below `count`."""
    visits, linked = log_visits(operator, cells, count, job), operator.degrees > 0
    spans = list(blocks(slice(0, len(cells)), 2 * count))
    nodes = job.ranks.sum(linked.sum())
    mean = job.ranks.sum(visits.sum(axis=0, dtype=np.float64)) / nodes

    def centred(span: slice) -> np.ndarray:
        return (visits[span] - mean) * linked[span, None]

    scatter = job.ranks.sum(sum(part.T @ part for part in map(centred, spans)))
    axes = job.ranks.agreed(_principal_basis(scatter, job.seed))
    vectors = np.empty((len(cells), axes.shape[1]), np.float32)
    for span in spans:
        points = centred(span) @ axes
        vectors[span] = points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)
    return vectors


def log_visits(operator: Operator, cells: np.ndarray, count: int, job: Job) -> np.ndarray:
    """A collective: return the local rows of M, in half precision since it is the largest array."""
    volumes = job.ranks.sum(np.bincount(cells, operator.degrees, count)[:count])
    chance = WINDOW * (volumes / volumes.sum()).clip(_LEAST_SHARE).astype(np.float32)
    degrees = operator.positive_degrees.astype(np.float32)[:, None]
    found = np.empty((len(cells), count), np.float16)
    with job.watcher.progress("deepwalk", count) as advance:
        for start in range(0, count, _CELLS_AT_ONCE):
            columns = slice(start, min(start + _CELLS_AT_ONCE, count))
            step = (cells[:, None] == np.arange(count)[columns]).astype(np.float32)
            visits = np.zeros_like(step)
            for _ in range(WINDOW):
                job.stop_if_asked()
                step = operator.multiply(step)
                step /= degrees
                visits += step
            visits /= chance[columns]
            found[:, columns] = np.log1p(visits, out=visits)
            advance(visits.shape[1])
    return found


def _principal_basis(scatter: np.ndarray, seed: int) -> np.ndarray:
    """Return a random orthonormal basis of the span of the leading axes, whatever their signs.

    It keeps all distances, and gives every column a like spread. On the axes themselves, a scaling
    would take the columns for different units, and blow up the faint ones.
    """
    axes = np.linalg.eigh(scatter)[1][:, -WIDTH:]
    left, _, right = np.linalg.svd(axes.T @ np.random.default_rng(seed).normal(size=axes.shape))
    return axes @ left @ right
