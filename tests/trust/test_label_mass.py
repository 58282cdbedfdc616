import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import kstest

from mdrl_scale.runtime.job import Job
from mdrl_scale.trust.label_mass import (
    label_mass,
    novelty_scores,
    shared_neighbour_graph,
    unknown_share,
)
from tests.support.labelling import clusters

X, Y, TRUTH = clusters((150,) * 4, apart=3, per_class=25)
GRAPH, GAPS = shared_neighbour_graph(X, Job())


def test_the_graph_is_symmetric_and_keeps_within_classes():
    links = GRAPH.tocoo()
    assert abs(GRAPH - GRAPH.T).max() < 1e-6 and not GRAPH.diagonal().any()
    assert np.average(TRUTH[links.row] == TRUTH[links.col], weights=links.data) > 0.9
    np.testing.assert_allclose(GAPS, np.sort(cdist(X, X), axis=1)[:, 1], rtol=1e-4)


def test_the_mass_is_that_of_the_closed_form():
    dense = GRAPH.toarray()
    normalised = dense / np.sqrt(np.outer(dense.sum(1), dense.sum(1)))
    mass, whole = np.linalg.solve(np.eye(len(X)) - 0.96 * normalised, np.c_[Y >= 0, Y * 0 + 1]).T
    np.testing.assert_allclose(label_mass(GRAPH, Y, Y * 0 + 1)[0], mass / whole, rtol=0.01)


def test_doubt_breaks_ties_of_mass_but_no_confidence_hides_a_lack_of_it():
    mass = np.r_[1e-4, np.linspace(0.1, 0.2, 97), 0.15, 0.15]
    confidence = np.r_[0.999, np.full(97, 0.8), 0.4, 0.9]
    found = novelty_scores(mass, confidence, np.ones(100, int))
    assert found.argmax() == 0 and found[-2] > found[49] > found[-1]
    assert found.mean() == pytest.approx(0.5)


def test_random_labels_have_uniform_held_out_ranks():
    found = []
    for seed in range(80):
        y = np.where(np.random.default_rng(seed).random(len(X)) < 0.1, TRUTH, -1)
        found.append(label_mass(GRAPH, y, (y < 0).astype(int))[1])
    # Folds that are balanced by class lean it a little.
    assert kstest(np.concatenate(found), "uniform").statistic < 0.06


@pytest.mark.parametrize("share", [0.05, 0.15, 0.3])
def test_the_share_is_that_of_the_low_ranks_that_no_label_has(share):
    ranks = np.random.default_rng(0).uniform(share, 1, 300)
    found = unknown_share(ranks, np.ones(300), 20, 10_000)
    assert found.share == pytest.approx(share, rel=0.25, abs=0.02)
    assert found.interval[0] < found.share < found.interval[1] and found.cut < 1 - share


@pytest.mark.parametrize(("classes", "most"), [(20, 0.1), (2, 0.005)])
def test_uniform_ranks_seldom_raise_the_alarm(classes, most):
    draws = np.random.default_rng(0).random((300, 100))
    assert np.mean([unknown_share(r, np.ones(100), classes, 3000).share > 0 for r in draws]) <= most
