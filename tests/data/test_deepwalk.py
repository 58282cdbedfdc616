import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.neighbors import NearestCentroid

from mdrl_scale.backend import make_operator
from mdrl_scale.embed import deepwalk as module
from mdrl_scale.embed.deepwalk import WIDTH, WINDOW, deepwalk, log_visits
from mdrl_scale.embed.scaling import likely_scaling
from mdrl_scale.errors import Preempted
from mdrl_scale.runtime.job import Job
from tests.support.networks import adjacency, communities


def weighted(nodes):
    pairs, _ = communities(nodes)
    return adjacency(pairs, nodes, np.random.default_rng(1).uniform(0.1, 3, len(pairs)))


def dense_log_visits(graph, cells):
    weights = graph.toarray().astype(float)
    degrees, members = weights.sum(axis=1), np.eye(cells.max() + 1)[cells]
    steps = [np.linalg.matrix_power(weights / degrees[:, None], t + 1) for t in range(WINDOW)]
    return np.log1p(np.mean(steps, axis=0) @ members * degrees.sum() / (degrees @ members))


def accuracy(vectors, truth):
    return NearestCentroid().fit(vectors[:30], truth[:30]).score(vectors, truth)


def test_visits_are_those_of_dense_powers():
    graph, cells = weighted(210), np.arange(210) % 70
    found = log_visits(make_operator(graph), cells, 70, Job())
    np.testing.assert_allclose(found, dense_log_visits(graph, cells), rtol=2e-3)


@pytest.mark.parametrize("nodes", [30, 150])
def test_a_small_graph_gets_the_principal_components_of_the_whole_matrix(nodes):
    graph = weighted(nodes)
    matrix = dense_log_visits(graph, np.arange(nodes))
    left, lengths, _ = np.linalg.svd(matrix - matrix.mean(axis=0))
    expected = (left * lengths)[:, :WIDTH]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(pdist(deepwalk(graph, Job())[0]), pdist(expected), atol=0.01)


def test_communities_lie_apart_and_nodes_with_no_edge_at_the_origin():
    pairs, truth = communities(3000)
    vectors, _ = deepwalk(adjacency(pairs, 3002), Job())
    assert accuracy(vectors[:3000], truth) > 0.95
    assert not vectors[3000:].any()
    assert likely_scaling(vectors) == "common"


def test_weights_count_and_their_unit_does_not():
    pairs, truth = communities(900, degree=30, within=1 / 3)
    graph = adjacency(pairs, 900, np.where(truth[pairs[:, 0]] == truth[pairs[:, 1]], 1, 0.05))
    vectors, _ = deepwalk(graph, Job())
    assert accuracy(vectors, truth) > 0.95
    for unit in (2.0**-110, 2.0**120):
        np.testing.assert_allclose(deepwalk(graph * np.float32(unit), Job())[0], vectors, atol=1e-6)


def test_many_components_that_hold_no_seed_are_embedded():
    vectors, _ = deepwalk(adjacency(np.arange(2000).reshape(-1, 2), 2000), Job())
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)


def test_a_stopped_embedding_resumes_to_the_same_and_is_then_reused(tmp_path, monkeypatch):
    graph, job, calls = weighted(600), Job(cache=tmp_path), []
    expected, key = deepwalk(graph, Job())

    def counted(*arguments):
        calls.append(found := log_visits(*arguments))
        job.stop.set() if len(calls) == 1 else None
        return found

    monkeypatch.setattr(module, "log_visits", counted)
    with pytest.raises(Preempted):
        deepwalk(graph, job)
    job.stop.clear()
    for _ in range(2):
        assert (deepwalk(graph, job)[0] == expected).all()
    assert len(calls) == 2
    other, other_key = deepwalk(graph, Job(seed=1, cache=tmp_path))
    assert other_key != key and (other != expected).any()


def test_a_gpu_gives_the_same(gpu):
    graph = weighted(90)
    found, expected = (deepwalk(graph, Job(device=device))[0] for device in ("cuda", "cpu"))
    np.testing.assert_allclose(found, expected, atol=0.01)
