import numpy as np
import pytest

from benchmarks.papers import albanese


@pytest.mark.parametrize("homophily", [0.1, 0.9])
def test_random_graph_has_the_homophily_and_degree_asked_for(homophily):
    truth = np.arange(1000) % 2
    one, other = albanese.random_graph(truth, homophily, degree=10, seed=0).nonzero()
    assert np.mean(truth[one] == truth[other]) == pytest.approx(homophily, abs=0.02)
    assert len(one) / 1000 == pytest.approx(10, rel=0.05)


def test_the_penalty_helps_with_homophily_and_hurts_without():
    plain, low, high = albanese.homophily_accuracies(0.9, (0, 0.003, 0.03), draws=1)[:, 0]
    assert plain + 3 < low < high - 3
    assert albanese.homophily_accuracies(0.1, (0.03,), draws=1)[0, 0] < plain - 10


def test_folds_hide_the_labels_that_they_score():
    rng = np.random.default_rng(0)
    truth = np.arange(200) % 2
    edges = albanese.random_graph(truth, 0.5, degree=4, seed=0)
    noise = albanese.one_against_rest(rng.normal(size=(200, 3)), edges, truth, 0, folds=2)
    told = albanese.one_against_rest(truth[:, None], edges, truth, 0, folds=2)
    assert noise[:, 0].mean() == pytest.approx(0.5, abs=0.1)
    np.testing.assert_array_equal(told, 1)
