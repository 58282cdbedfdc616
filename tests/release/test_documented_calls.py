"""Each Python call that the release's docs show, written as they show it."""

import runpy
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from mdrl_scale import MDRLClassifier
from mdrl_scale.backend import LowRank, make_operator
from mdrl_scale.config import EmbedSettings, GraphSettings, PropagateSettings, TrainerSettings
from mdrl_scale.data.generators import circles, gaussian_mixture, sheets, write_sheets
from mdrl_scale.embed import fit_embedding
from mdrl_scale.embed.guarantee import guarantee
from mdrl_scale.embed.quality import embedding_quality
from mdrl_scale.errors import InputError
from mdrl_scale.graph import (
    Searcher,
    build_graphs,
    complete_graph,
    epsilon_graph,
    knn_graph,
    nearest_neighbours,
    prune,
)
from mdrl_scale.propagate import centred, harmonic, poisson, solve_ratios, spreading
from mdrl_scale.propagate.boosted import boosted, boosted_regression
from mdrl_scale.runtime.job import Job

TRUTH = np.arange(90) % 3
X = (np.random.default_rng(0).normal(size=(90, 4)) + 4 * np.eye(4)[TRUTH]).astype(np.float32)
y = np.where(np.arange(90) < 30, TRUTH, -1)
DISTANCES = cdist(X, X)
NEAREST = DISTANCES.argsort(axis=1)[:, 1:]


@pytest.fixture(scope="module")
def W():
    return knn_graph(X, k=10)


def listed(k):
    """Whether each row has each other among its k nearest."""
    found = np.zeros(DISTANCES.shape, bool)
    np.put_along_axis(found, NEAREST[:, :k], True, axis=1)
    return found


def is_right(labels):
    return (labels == TRUTH).mean() > 0.9


def test_the_estimator(tmp_path):
    graph = {"name": "knn", "k": 15}
    model = MDRLClassifier("identity", graph, "harmonic", effort="fast", random_state=0).fit(X, y)
    assert is_right(model.transduction_) and is_right(model.predict(X))
    assert is_right(model.label_distributions_.argmax(axis=1))
    assert model.is_far(np.vstack([X[0], X[0] + 100])).tolist() == [False, True]
    assert model.metrics_["estimated_accuracy"] > 0.8
    assert model.transform(X).shape == X.shape
    np.testing.assert_array_equal(model.graph_.toarray() > 0, listed(15) | listed(15).T)
    model.save(tmp_path / "model")
    loaded = MDRLClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_the_estimator_on_a_given_graph_with_minus_one_as_a_class(W):
    model = MDRLClassifier(propagate="poisson", effort="fast", unlabelled=None, device="cpu")
    model.fit(X, np.where(y < 0, np.nan, y - 1), W)
    assert is_right(model.transduction_ + 1)
    assert (model.graph_ != W).nnz == 0


def test_searches():
    distances, ids = nearest_neighbours(X, k=10)
    np.testing.assert_array_equal(ids, NEAREST[:, :10])
    np.testing.assert_allclose(distances, np.take_along_axis(DISTANCES, ids, 1), atol=1e-4)
    distances, ids = Searcher(X).search(X[:5], 3)
    np.testing.assert_array_equal(ids[:, 1:], NEAREST[:5, :2])


def test_graphs():
    edges = knn_graph(X, k=10, mutual=False)
    np.testing.assert_array_equal(edges.toarray() > 0, listed(10) | listed(10).T)
    edges = epsilon_graph(X, degree=15, weights="binary")
    assert edges.sum() / len(X) == pytest.approx(15, abs=1)
    similarities = np.exp(-(DISTANCES**2) / 80) - np.eye(len(X))
    np.testing.assert_allclose(complete_graph(X, sigma=80), similarities, atol=1e-5)
    assert isinstance(complete_graph(X, sigma=80, dense_gb=0, landmarks=20), LowRank)


def test_prune():
    similarities = np.exp(-DISTANCES)
    kept = prune(similarities, k=2, mutual=True)
    np.testing.assert_array_equal(kept.toarray() > 0, listed(2) & listed(2).T)
    kept = prune(DISTANCES, epsilon=0.9, distances=True)
    np.testing.assert_array_equal(kept.toarray() > 0, (DISTANCES > 0) & (DISTANCES < 0.9))


def test_many_graphs_from_one_search():
    graphs = build_graphs(X, [GraphSettings(name="knn", k=k) for k in (3, 8)], Job())
    for graph, k in zip(graphs, (3, 8), strict=True):
        expected = (listed(k) | listed(k).T)[graph.rows][:, graph.rows]
        np.testing.assert_array_equal(graph.weights.toarray() > 0, expected)
        assert graph.diagnostics["k"] == k


@pytest.mark.parametrize(
    ("solver", "strength"),
    [(harmonic, {}), (poisson, {}), (spreading, {"alpha": 0.9}), (centred, {"e": 0.3})],
)
def test_solvers(W, solver, strength):
    result = solver(W, y, **strength, device="cpu")
    assert is_right(result.labels) and result.converged and result.reached.all()
    assert result.details["classes"] == [0, 1, 2]
    assert result.details["bytes_per_iteration"] == 0
    reused = solver(make_operator(W), y, **strength)
    np.testing.assert_allclose(reused.scores, result.scores, atol=1e-3)


def test_many_ratios_from_one_solve(W):
    settings, job = PropagateSettings(name="centred"), Job(device="cpu", seed=0)
    results = solve_ratios(make_operator(W), y, 3, [1.1, 2.0], settings, job)
    for result, ratio in zip(results, (1.1, 2.0), strict=True):
        alone = centred(W, y, ratio=ratio)
        np.testing.assert_allclose(result.scores, alone.scores, atol=1e-2)
        assert result.details["alpha"] == pytest.approx(ratio * alone.details["eigenvalue"], 1e-2)


def test_a_refusal_is_an_input_error(W):
    with pytest.raises(InputError, match="symmetric"):
        harmonic(sp.triu(W), y)


def test_boosting(W):
    result = boosted(W, y, X, trees=5)
    assert is_right(result.labels) and is_right(result.predict(X))
    assert result.scores.shape == (90, 3) and result.model.alpha >= 0
    values = np.where(y < 0, np.nan, X[:, 0])
    found = boosted_regression(W, values, X, alpha=0.1, trees=20).predict(X)
    assert np.corrcoef(found, X[:, 0])[0, 1] > 0.8


def test_diagnostics_of_an_embedding():
    points = np.eye(3)[TRUTH]
    perfect = {"violated_triplets": 0, "precision_at_1": 1, "map_at_r": 1}
    assert perfect.items() <= embedding_quality(points, y).items()
    features = (X / 10 + 5 * np.eye(4)[TRUTH]).astype(np.float32)
    embedding = fit_embedding(features, y, EmbedSettings(name="lmnn"), TrainerSettings(), Job())
    found = guarantee(embedding, features, y, truth=TRUTH)
    assert found["applies"] and "reason" in found
    assert found["epsilon"] == pytest.approx((found["delta_plus"] + found["delta_minus"]) / 2)
    gamma = min(found["gamma_thesis"], found["gamma_spectral"])
    assert found["eta"] == pytest.approx((found["delta_minus"] - found["delta_plus"]) / (4 * gamma))
    assert found["eta_thesis"] <= found["eta"]
    assert found["share_within_eta_thesis"] <= found["share_within_eta"] == 1


def test_generators(tmp_path):
    for (features, truth), width, classes in [
        (sheets(200, classes=4, seed=1), 64, 4),
        (circles(3, rows=200, seed=1), 6, 2),
        (gaussian_mixture(200, features=5, seed=1), 5, 2),
    ]:
        assert features.shape == (200, width) and set(truth) == set(range(classes))
    write_sheets(tmp_path, 200, classes=4, labels_per_class=5)
    features, truth = sheets(200, classes=4)
    np.testing.assert_array_equal(np.load(tmp_path / "features.npy"), features)
    np.testing.assert_array_equal(np.load(tmp_path / "truth.npy"), truth)
    assert np.bincount(np.load(tmp_path / "labels.npy") + 1).tolist() == [180, 5, 5, 5, 5]


@pytest.mark.filterwarnings("ignore:Pydantic V1 style", "ignore:.*found in sys.modules")
def test_the_dashboard_command(monkeypatch, capsys):
    workspaces = pytest.importorskip("wandb_workspaces.workspaces")

    class Saved:
        def __init__(self, workspace):
            self.url = f"{workspace.entity}/{workspace.project}"

    monkeypatch.setattr(workspaces.Workspace, "save", lambda workspace: Saved(workspace))
    monkeypatch.setattr(sys, "argv", ["dashboard", "team", "birds"])
    runpy.run_module("mdrl_scale.report.dashboard", run_name="__main__")
    assert capsys.readouterr().out == "team/birds\n"
