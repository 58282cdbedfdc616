"""Each method against its formula, computed densely."""

import itertools

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score

from mdrl_scale.backend import LowRank, make_operator
from mdrl_scale.config import PropagateSettings
from mdrl_scale.errors import InputError
from mdrl_scale.labels.labels import Labels
from mdrl_scale.propagate import closed_forms as exact
from mdrl_scale.propagate import dispatch
from mdrl_scale.propagate.problem import Problem
from mdrl_scale.runtime.job import Job
from tests.support.graphs import blobs, error, islands, path, run

W, Y, TRUTH = blobs()
DENSE, FREE = W.toarray(), Y < 0
PRIOR = np.random.default_rng(0).dirichlet(np.ones(3), len(Y))


def transitions():
    by_column = DENSE / DENSE.sum(axis=0)
    return by_column / by_column.sum(axis=1, keepdims=True)


@settings(max_examples=40, derandomize=True, deadline=None, phases=[Phase.generate])
@given(
    rows=st.integers(3, 250),
    classes=st.integers(2, 20),
    density=st.floats(0, 1),
    spread=st.floats(0, 3),
    scale=st.sampled_from([1e-12, 1, 1e12]),
    seed=st.integers(0, 2**30),
)
def test_main_solvers_on_random_graphs(rows, classes, density, spread, scale, seed):
    random = np.random.default_rng(seed)
    edges = (random.random((rows, rows)) < density**3) + path(rows).toarray()
    dense = np.triu(edges * random.lognormal(0, spread, (rows, rows)), 1) * scale
    dense += dense.T
    y = np.full(rows, -1)
    count = random.integers(2, rows)
    y[random.permutation(rows)[:count]] = np.arange(count) % classes
    operator, free = make_operator(sparse.csr_array(dense)), y < 0
    for name, options, expected in [
        ("harmonic", {}, exact.harmonic(dense, y)),
        ("spreading", {"alpha": 0.9}, exact.spreading(dense, y, 0.9)),
        ("poisson", {}, exact.poisson(dense, y)),
    ]:
        result = run(name, operator, y, **options)
        assert result.converged
        assert error(result.scores, expected) < 1e-3, name
    for normalise in (False, True):
        result = run("centred", operator, y, normalise=normalise, ratio=1.05)
        expected = exact.centred(dense, y, result.details["alpha"], normalise)
        assert result.converged
        assert error(result.scores[free], expected[free]) < 1e-3


def test_soft_clamping_is_the_fixed_point_and_mends_a_wrong_label():
    trust = np.where(FREE, 0, 0.3)[:, None]
    walk = DENSE / DENSE.sum(axis=1, keepdims=True)
    expected = np.linalg.solve(np.eye(len(Y)) - (1 - trust) * walk, trust * exact.one_hot(Y))
    assert error(run("harmonic", W, Y, clamp=0.3).scores, expected) < 1e-3
    graph, y, truth = blobs(per_class=60, apart=6)
    y[0] = 1
    assert run("harmonic", graph, y).labels[0] == 1
    assert run("harmonic", graph, y, clamp=0.2).labels[0] == truth[0]


def test_thesis_normalises_columns_then_rows():
    expected = exact.held(np.eye(len(Y)) - transitions(), Y, exact.one_hot(Y))
    assert error(run("thesis", W, Y).scores, expected) < 1e-3
    assert error(exact.harmonic(DENSE, Y), expected) > 1e-2


@pytest.mark.parametrize("eta", [0, 0.05, 0.6, 1])
def test_prior(eta):
    Q = (1 - eta) * transitions()[FREE]
    source = Q[:, ~FREE] @ exact.one_hot(Y)[~FREE] + eta * PRIOR[FREE]
    expected = np.linalg.solve(np.eye(FREE.sum()) - Q[:, FREE], source)
    assert error(run("prior", W, Y, prior=PRIOR, eta=eta).scores[FREE], expected) < 1e-3


@pytest.mark.parametrize("a", [0, -0.5, -1])
def test_laplacian_family(a):
    degrees = DENSE.sum(axis=1)
    matrix = np.eye(len(Y)) - degrees[:, None] ** (-1 - a) * DENSE * degrees**a
    expected = exact.held(matrix, Y, exact.one_hot(Y, centre=True))
    assert error(run("laplacian", W, Y, a=a).scores, expected) < 1e-3


@pytest.mark.parametrize("gamma", [1e-3, 1])
def test_tikhonov_minimises_its_cost_among_scores_that_sum_to_zero(gamma):
    ones = np.ones((len(Y), 1))
    hessian = (~FREE).sum() * gamma * exact.laplacian_of(DENSE) + np.diag(~FREE)
    bordered = np.block([[hessian, ones], [ones.T, 0]])
    expected = np.linalg.solve(bordered, np.vstack([exact.one_hot(Y, True), [0, 0, 0]]))[:-1]
    assert error(run("tikhonov", W, Y, gamma=gamma).scores, expected) < 1e-3


def test_interpolated():
    laplacian = exact.laplacian_of(DENSE)
    plain = exact.held(laplacian, Y, exact.one_hot(Y, centre=True))
    unit = exact.held(laplacian, Y, (~FREE[:, None]).astype(float))
    expected = plain - unit * plain.sum(axis=0) / unit.sum()
    assert error(run("interpolated", W, Y).scores, expected) < 1e-3


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_mincut_finds_the_lightest_of_all_cuts(seed, classes):
    dense = np.triu(np.random.default_rng(seed).random((12, 12)) ** 8, 1)
    dense += dense.T
    y = np.r_[np.arange(4) % classes, np.full(8, -1)]
    scores = run("mincut", dense, y).scores
    for code in range(classes):
        sides = [np.r_[y[:4] == code, rest] for rest in itertools.product([False, True], repeat=8)]
        best = min(sides, key=lambda side: dense[side][:, ~side].sum())
        assert np.array_equal(scores[:, code] > 0.5, best)


def test_mincut_refuses_a_graph_without_edges():
    with pytest.raises(InputError, match="needs edges"):
        run("mincut", LowRank(np.ones((400, 2), np.float32), np.full(400, 2.0)), Y)


def test_spectral_agrees_with_scikit_learn_and_names_its_clusters():
    graph, y, truth = blobs(apart=4)
    theirs = SpectralClustering(3, affinity="precomputed", random_state=0).fit(graph.toarray())
    result = run("spectral", graph, y)
    assert result.converged
    assert adjusted_rand_score(theirs.labels_, result.labels) > 0.95
    assert np.mean(result.labels == truth) > 0.85  # two of the blobs touch


def test_spectral_finds_a_repeated_eigenvalue():
    y = np.full(1200, -1)
    y[::400] = [2, 0, 1]
    labels = run("spectral", sparse.block_diag([W] * 3, "csr"), y).labels
    assert np.array_equal(labels, np.repeat([2, 0, 1], 400))


@pytest.mark.parametrize("name", dispatch.SOLVERS)
def test_rows_that_no_label_reaches_are_marked(name):
    graph, y = islands()
    result = run(name, graph, y, prior=np.full((len(y), 3), 1 / 3))
    assert result.converged and np.isfinite(result.scores).all()
    assert np.array_equal(np.flatnonzero(~result.reached), [*range(450, 600), 601])
    if name not in ("prior", "spectral"):
        assert (result.labels[300:450] == 2).all() and result.labels[600] == 1
        assert (result.labels[~result.reached] == 2).all()  # the commonest, not class 0


@pytest.mark.parametrize("name", dispatch.SOLVERS)
def test_a_slice_of_columns_equals_those_of_the_whole(name):
    whole = run(name, W, Y, prior=PRIOR)
    labels, chosen = Labels.of(Y, np.arange(3)), PropagateSettings(name=name)
    problem = Problem(make_operator(W), labels, range(1, 3), chosen, Job(), PRIOR[:, 1:])
    part = dispatch.solve_problem(dispatch.SOLVERS[name], problem)
    assert error(part.scores, whole.scores[:, 1:]) < 1e-3
    assert set(part.labels) == {1, 2}


@pytest.mark.parametrize("name", ["harmonic", "poisson", "centred", "spreading", "prior"])
def test_many_classes_are_solved_in_blocks(name, monkeypatch):
    graph, y, _ = blobs(classes=37, per_class=2)
    prior = np.random.default_rng(0).dirichlet(np.ones(37), len(y))
    whole = run(name, graph, y, prior=prior)
    monkeypatch.setattr(dispatch, "_BLOCK_NUMBERS", 1)
    blocked = run(name, graph, y, prior=prior)
    assert blocked.iterations > 2 * whole.iterations
    assert error(blocked.scores, whole.scores) < 1e-3


@pytest.mark.parametrize("name", dispatch.SOLVERS)
@pytest.mark.parametrize("y", [[0, 1, 0, 1], [0, -1, -1, -1], [0, -1, -1, 2]])
@pytest.mark.parametrize("weight", [0, 1])
def test_degenerate_inputs_give_finite_scores(name, y, weight):
    """Every row labelled, a single class, a class with no label; a path, or no edge at all."""
    y = np.array(y)
    result = run(name, weight * path(4), y, prior=np.ones((4, y.max() + 1)))
    assert result.converged and np.isfinite(result.scores).all()
    assert np.array_equal(result.reached, (y >= 0) | bool(weight))
