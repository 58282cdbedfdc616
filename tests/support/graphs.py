"""Small seeded graphs with labels, for the solvers' tests."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from mdrl_scale.backend import make_operator
from mdrl_scale.config.propagate import PropagateSettings
from mdrl_scale.propagate import solve
from mdrl_scale.runtime.job import Job


def blobs(rows=400, classes=3, per_class=4, seed=0, apart=1.5):
    """A connected k-nn graph of overlapping blobs, its few labels, and the truth."""
    random = np.random.default_rng(seed)
    truth = np.arange(rows) % classes
    centres = random.normal(size=(classes, 3))
    points = random.normal(size=(rows, 3)) + apart * centres[truth]
    distances, ids = KDTree(points).query(points, 8)
    weights = np.exp(-2 * (distances / distances[:, -1:]) ** 2)[:, 1:]
    ends = np.repeat(np.arange(rows), 7), ids[:, 1:].ravel()
    W = sparse.csr_array((weights.ravel(), ends), (rows, rows))
    W = sparse.csr_array((W + W.T) / 2 + 1e-3 * path(rows))
    return W, np.where(np.arange(rows) < classes * per_class, truth, -1), truth


def path(rows):
    return sparse.diags_array([np.ones(rows - 1)] * 2, offsets=[-1, 1], format="csr")


def islands():
    """Components with three classes, two, one and none, then a labelled and a bare lone row."""
    W, y, _ = blobs(150)
    labels = [y, np.where(y == 0, -1, y), np.where(y == 2, 2, -1), np.full(150, -1), [1, -1]]
    return sparse.block_diag([W] * 4 + [sparse.csr_array((2, 2))], "csr"), np.concatenate(labels)


def run(name, W, y, *, prior=None, job=None, **settings):
    operator = W if hasattr(W, "hierarchy") else make_operator(W)
    settings = PropagateSettings(name=name, **settings)
    classes = int(operator.ranks.max(y.max(initial=0))) + 1
    return solve(operator, y, classes, settings, job or Job(), prior=prior)


def error(found, expected):
    return np.linalg.norm(found - expected) / (np.linalg.norm(expected) or 1)
