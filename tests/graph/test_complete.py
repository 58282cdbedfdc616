import numpy as np
import pytest

from mdrl_scale.backend import LowRank
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.graph import build_graph, complete_graph
from mdrl_scale.runtime.job import Job
from tests.support.neighbours import blobs


def formed(weights):
    return weights.factor @ weights.factor.T - np.diag(weights.diagonal)


def test_landmarks_approach_the_exact_weights_and_report_their_error():
    X = blobs(1500, 4)
    exact, errors = complete_graph(X), []
    for count in (20, 200):
        graph = build_graph(X, GraphSettings("complete", dense_gb=0.001, landmarks=count), Job())
        errors.append(np.linalg.norm(formed(graph.weights) - exact) / np.linalg.norm(exact))
        assert graph.weights.factor.shape[1] <= count
        assert graph.diagnostics["weight_error"] == pytest.approx(errors[-1], rel=0.5, abs=1e-3)
    assert errors[1] < min(errors[0] / 10, 0.005)


def test_sigma_is_the_width_for_standard_gaussian_rows():
    X = np.random.default_rng(0).normal(size=(500, 80))
    sigma = build_graph(X, GraphSettings("complete"), Job()).diagnostics["sigma"]
    assert sigma == pytest.approx(80, rel=0.05)


def test_identical_rows_have_weight_one():
    weights = complete_graph(np.ones((50, 3)), dense_gb=0)
    assert isinstance(weights, LowRank)
    np.testing.assert_allclose(formed(weights), 1 - np.eye(50), atol=1e-5)


def test_a_kernel_too_narrow_for_its_landmarks_is_reported():
    job = Job()
    build_graph(blobs(900, 8), GraphSettings("complete", sigma=3.0, dense_gb=0, landmarks=9), job)
    assert "graph.landmarks" in job.warnings[0]["advice"]
