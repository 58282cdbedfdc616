import json

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.errors import InputError
from mdrl_scale.graph import (
    Graph,
    build_graph,
    build_graphs,
    epsilon_graph,
    given_graph,
    knn_graph,
    nearest_neighbours,
    radius,
)
from mdrl_scale.graph.index.sharded import ShardedIndex
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import load_bundle, save_bundle
from tests.support.neighbours import (
    MANY,
    blobs,
    checked_radius_recall,
    in_input_order,
    true_distances,
)

X = blobs(300, 5)
D = true_distances(X, np.arange(300))
KTH = np.sort(D)[:, 5:6]
LISTED = D <= KTH
LOCAL = LISTED * np.exp(-4 * (D / KTH) ** 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (LOCAL + LOCAL.T) / 2),
        ({"mutual": True}, np.minimum(LOCAL, LOCAL.T)),
        ({"weights": "binary"}, LISTED | LISTED.T),
        ({"weights": "binary", "mutual": True}, LISTED & LISTED.T),
        ({"sigma": 9}, (LISTED | LISTED.T) * np.exp(-(D**2) / 9)),
        ({"weights": "gaussian"}, (LISTED | LISTED.T) * np.exp(-(D**2) / np.median(KTH**2))),
    ],
)
def test_knn_weights_match_their_formula(options, expected):
    W = knn_graph(X, 6, **options)
    assert W.dtype == np.float32 and W.nnz == np.count_nonzero(expected) and (W != W.T).nnz == 0
    np.testing.assert_allclose(W.toarray(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, np.exp(-4 * D**2 / 9)), ({"sigma": 2}, np.exp(-(D**2) / 2)), ({"weights": "binary"}, 1)],
)
def test_epsilon_weights_match_their_formula(options, expected):
    W = epsilon_graph(X, 3, **options)
    np.testing.assert_allclose(W.toarray(), (D < 3) * expected, atol=1e-5)


def test_settings_are_in_the_units_of_the_input():
    huge = epsilon_graph(X.astype(np.float64) * 1e40, 3e40, sigma=2e80)
    np.testing.assert_allclose(huge.toarray(), epsilon_graph(X, 3, sigma=2).toarray(), atol=1e-5)


def test_the_radius_is_strict_and_not_squared():
    line = [[0], [2], [5], [5]]
    assert epsilon_graph(line, 3).nonzero()[1].tolist() == [1, 0, 3, 2]
    assert epsilon_graph(line, 3.001).nnz == 8


@pytest.mark.parametrize("options", [{}, {"weights": "gaussian"}, {"sigma": 1e-3}])
def test_an_outlier_keeps_its_edges(options):
    W = knn_graph(np.vstack([X, np.full((1, 5), 1e9)]), **options)
    assert np.diff(W.indptr).min() >= 10 and W.data.min() > 0 and np.isfinite(W.data).all()


def test_large_graphs_are_their_lists_made_symmetric():
    points = blobs(MANY, 8)
    ids = nearest_neighbours(points)[1]
    lists = sp.csr_matrix((np.ones(ids.size), ids.ravel(), np.arange(MANY + 1) * 10), (MANY, MANY))
    assert (knn_graph(points, weights="binary") != lists.maximum(lists.T)).nnz == 0


@pytest.mark.parametrize(("rows", "width"), [(1500, 3), (MANY, 1), (MANY, 40)])
def test_epsilon_comes_from_the_degree_and_meets_the_recall(rows, width):
    points = blobs(rows, width, 10)
    graph = build_graph(points, GraphSettings(name="epsilon", degree=12), Job())
    facts, W = graph.diagnostics, in_input_order(graph)
    assert facts["mean_degree"] == pytest.approx(12, rel=0.1) and facts["recall"] >= 0.95
    assert checked_radius_recall(points, W, facts["epsilon"]) >= (0.95 if rows == MANY else 1)
    assert (W != W.T).nnz == 0 and not W.diagonal().any()


def test_a_tiny_radius_needs_no_search_of_everything():
    points = np.repeat(blobs(MANY // 2, 8), 2, axis=0)
    points[::2] += np.float32(1e-4)
    graph = build_graph(points, GraphSettings("epsilon", epsilon=1e-3, recall=0.99), Job())
    assert graph.diagnostics["index"] == "cells"
    assert checked_radius_recall(points, in_input_order(graph), 1e-3) >= 0.99


def test_copies_do_not_shrink_epsilon_to_nothing():
    W = epsilon_graph(np.vstack([X, np.zeros((200, 5))]), degree=6)
    assert W[300:, 300:].nnz == 200 * 199 and W[:300].nnz > 300
    assert epsilon_graph(np.zeros((9, 2))).nnz == 72


def test_a_dense_spot_is_not_cut_short():
    points = np.random.default_rng(0).normal(size=(MANY, 3))
    points[:1200] *= 1e-4
    assert epsilon_graph(points, 0.01)[:1200, :1200].nnz > 0.99 * 1200**2


@pytest.mark.parametrize("options", [{"epsilon": 1e30}, {"epsilon": 9.0}, {"degree": 5000}])
def test_too_many_edges_are_refused_before_they_are_listed(options, monkeypatch):
    monkeypatch.setattr(ShardedIndex, "in_blocks", lambda *_: pytest.fail("the search began"))
    with pytest.raises(InputError, match=r"graph\.max_edges"):
        epsilon_graph(blobs(MANY, 6), max_edges=200_000, **options)


def test_the_budget_holds_where_the_sample_misses(monkeypatch):
    plan = {"epsilons": [1e3], "degree": 1, "effort": np.inf, "recall": 1}
    monkeypatch.setattr(radius, "_plan", lambda *_: plan)
    with pytest.raises(InputError, match=r"graph\.max_edges"):
        epsilon_graph(X, 1e3, max_edges=1000)


def test_one_search_serves_many_settings():
    many = [GraphSettings(name, k=k) for name in ("knn", "mutual_knn") for k in (9, 3)]
    many += [GraphSettings("epsilon", epsilon=e) for e in (2.0, 4.0, 3.0)]
    many += [GraphSettings("epsilon", degree=5)]
    for graph, settings in zip(build_graphs(X, many, Job()), many, strict=True):
        alone = build_graph(X, settings, Job())
        assert graph.diagnostics == alone.diagnostics
        assert (in_input_order(graph) != in_input_order(alone)).nnz == 0


def test_diagnostics_tell_the_truth():
    graph = build_graph(X, GraphSettings("mutual_knn", k=6), Job())
    facts, edges = json.loads(json.dumps(graph.diagnostics)), LISTED & LISTED.T
    assert facts["edges"] == edges.sum() // 2 and facts["mean_degree"] == edges.sum() / 300
    assert facts["isolated"] == np.sum(~edges.any(axis=1)) > 0
    assert facts["components"] == connected_components(edges)[0]
    assert (facts["kind"], facts["k"], facts["recall"]) == ("mutual_knn", 6, 1)


def test_a_graph_lists_its_heaviest_edges():
    graph = build_graph(X, GraphSettings("epsilon", epsilon=3.0), Job())
    expected = np.where(np.sort(D) < 3, np.argsort(D), np.arange(300)[:, None])[:, :4]
    np.testing.assert_array_equal(graph.neighbours(4, Job()), expected[graph.rows])


@pytest.mark.parametrize(
    "settings", [GraphSettings(), GraphSettings("complete"), GraphSettings("complete", dense_gb=0)]
)
def test_a_stored_graph_multiplies_as_before(settings, tmp_path):
    graph = build_graph(X, settings, Job())
    save_bundle(tmp_path / "graph", graph.state())
    again = Graph.from_state(load_bundle(tmp_path / "graph"))
    assert again.diagnostics == graph.diagnostics
    np.testing.assert_array_equal(*(g.operator(Job()).multiply(X) for g in (graph, again)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (GraphSettings("given"), "data.edges"),
        (GraphSettings(weights="binary", sigma=1.0), "graph.sigma"),
        (GraphSettings("complete", weights="binary"), "says nothing"),
    ],
)
def test_settings_that_conflict_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        build_graph(X, settings, Job())


def test_a_given_graph_is_reordered_and_loses_only_its_loops():
    chain = np.random.default_rng(0).permutation(60_000)
    path = sp.csr_matrix((np.arange(1.0, 60_000), (chain[1:], chain[:-1])), (60_000, 60_000))
    edges = (path + path.T + sp.identity(60_000)).astype(np.float32)
    for part in (edges.data, edges.indices, edges.indptr):
        part.flags.writeable = False
    graph = given_graph(edges, Job())
    assert (in_input_order(graph) != path + path.T).nnz == 0
    assert np.abs(np.subtract(*graph.weights.nonzero())).max() <= 2
    assert (graph.diagnostics["edges"], graph.diagnostics["components"]) == (59_999, 1)
    with pytest.raises(InputError, match="not negative"):
        given_graph(-edges, Job())


def test_the_complete_graph_is_exact_within_its_budget():
    points = X + np.float32(1e4)
    W = build_graph(points, GraphSettings("complete", sigma=50.0), Job()).weights
    expected = np.exp(-cdist(points, points, "sqeuclidean") / 50) - np.eye(300)
    np.testing.assert_allclose(W, expected, atol=1e-6)
