import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

from mdrl_scale.graph.communities import degrees, largest_first, leiden, modularity
from tests.support.networks import adjacency, communities, ring_of_cliques


def test_modularity_of_a_ring_of_cliques_is_the_closed_form():
    """Fortunato and Barthélemy's, for n cliques of m nodes: 1 − 2 / (m (m − 1) + 2) − 1 / n."""
    graph, cliques = ring_of_cliques(30, 5)
    assert modularity(graph, cliques) == pytest.approx(1 - 2 / 22 - 1 / 30)
    assert modularity(graph, cliques // 2) == pytest.approx(1 - 1 / 22 - 2 / 30)
    assert modularity(graph, 0 * cliques) == pytest.approx(0)


def test_weighted_modularity_and_degrees_are_the_dense_sums():
    random, (pairs, _) = np.random.default_rng(0), communities(60)
    graph, groups = adjacency(pairs, 60, random.random(len(pairs))), random.integers(4, size=60)
    dense, same = graph.toarray().astype(float), groups[:, None] == groups
    total = dense.sum(axis=1)
    expected = ((dense - np.outer(total, total) / total.sum()) * same).sum() / total.sum()
    assert modularity(graph, groups) == pytest.approx(expected)
    np.testing.assert_allclose(degrees(graph, groups), [(dense * same).sum(axis=1), total])


def test_a_planted_partition_is_found_and_the_seed_repeats_it():
    pairs, truth = communities(600, classes=4, degree=16)
    found, again = (leiden(adjacency(pairs, 600), 1.0, seed=3) for _ in range(2))
    assert adjusted_rand_score(truth, found) > 0.98 and (found == again).all()


def test_a_higher_resolution_parts_the_cliques_that_modularity_merges():
    """Two neighbours merge just if γ < n / (m (m − 1) + 2), here 60 / 22."""
    graph, cliques = ring_of_cliques(60, 5)
    assert leiden(graph, 2.5, seed=0).max() + 1 < 60
    assert (leiden(graph, 3.0, seed=0) == cliques).all()


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_weights_count_and_their_unit_does_not(unit):
    groups = np.arange(12) // 4
    dense = np.where(groups[:, None] == groups, 1, 0.05) - np.eye(12)
    assert (leiden(sp.csr_matrix(unit * dense, dtype=np.float32), 1.0, seed=0) == groups).all()


def test_communities_are_numbered_by_size_and_then_by_first_node():
    assert largest_first(np.array([9, 4, 7, 7, 4, 7, 2])).tolist() == [2, 1, 0, 0, 1, 0, 3]
