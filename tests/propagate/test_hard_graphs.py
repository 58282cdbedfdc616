"""Graphs on which a plain float32 CG stops early, or never."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import splu

from mdrl_scale.propagate import closed_forms as exact
from mdrl_scale.propagate import harmonic, poisson, spreading
from mdrl_scale.runtime.job import Job
from tests.support.graphs import blobs, error, islands, path, run


def ends_labelled(rows):
    return np.r_[0, np.full(rows - 2, -1), 1]


def test_a_long_path_is_solved_to_its_middle():
    rows = 10_000
    y, ramp = ends_labelled(rows), np.linspace(0, 1, rows)
    straight, flow = harmonic(path(rows), y), poisson(path(rows), y)
    assert straight.converged and flow.converged
    assert error(straight.scores[:, 1], ramp) < 1e-3
    assert error(flow.scores[:, 1], (ramp - 0.5) * (rows - 1) / 2) < 1e-3


@pytest.mark.parametrize("alpha", [0.5, 0.9, 0.99])
def test_scores_that_fade_still_name_the_nearer_label(alpha):
    result = spreading(path(3000), ends_labelled(3000), alpha)
    assert result.converged and (result.scores.max(axis=1) > 0).all()
    assert (result.labels[:1480] == 0).all() and (result.labels[1520:] == 1).all()


def test_faint_scores_are_right_relative_to_their_own_size():
    W, y, _ = blobs(2000, per_class=1)
    expected = exact.spreading(W.toarray(), y, 0.5)
    assert expected.max(axis=1).min() < 1e-8
    found = spreading(W, y, 0.5).scores
    row_errors = np.abs(found - expected).max(axis=1) / expected.max(axis=1)
    assert np.quantile(row_errors, 0.99) < 0.02


@pytest.mark.parametrize("link", [1e-3, 1e-6, 1e-9])
def test_tight_clusters_with_weak_links(link):
    random = np.random.default_rng(0)
    W = sparse.block_diag([blobs(30, seed=seed)[0] for seed in range(10)] * 20, "csr")
    rows = W.shape[0]
    ends = random.integers(rows, size=(2, 1200))
    links = sparse.coo_array((link * random.random(1200), ends), W.shape)
    W = sparse.csr_array(W + links + links.T)
    W.setdiag(0)
    y = np.full(rows, -1)
    y[:600:100] = [0, 1, 2] * 2
    laplacian = sparse.csr_array(sparse.diags_array(W.sum(axis=1)) - W)
    source = W[y < 0] @ exact.one_hot(y)
    expected = splu(laplacian[y < 0][:, y < 0].tocsc()).solve(source)
    result = harmonic(W, y)
    assert result.converged and result.iterations < 400
    assert error(result.scores[y < 0], expected) < 1e-3


def test_poisson_solves_each_component_by_itself():
    W, y = islands()
    scores = poisson(W, y).scores
    for part in (slice(0, 150), slice(150, 300)):
        assert error(scores[part], exact.poisson(W[part, part].toarray(), y[part])) < 1e-3
    assert not scores[450:600].any()


def test_non_convergence_is_reported():
    job = Job()
    result = run("harmonic", path(5000), ends_labelled(5000), max_iterations=5, job=job)
    assert not result.converged and result.iterations == len(result.residuals) == 5
    assert "max_iterations" in job.warnings[0]["advice"]


def test_the_levels_keep_iterations_few_on_a_large_grid():
    W = sparse.csr_array(sparse.kronsum(path(200), path(200)))
    result = harmonic(W, ends_labelled(40_000))
    assert result.converged and result.iterations < 200  # the diagonal alone needs over 500
