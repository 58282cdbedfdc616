import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from mdrl_scale.backend import LowRank, make_operator
from mdrl_scale.config.propagate import PropagateSettings
from mdrl_scale.errors import InputError
from mdrl_scale.propagate import centred, solve_ratios
from mdrl_scale.propagate import closed_forms as exact
from mdrl_scale.propagate.lanczos import Lanczos
from mdrl_scale.runtime.job import Job
from tests.support.graphs import blobs, error, islands, run

W, Y, _ = blobs()


def top_eigenvalue(dense, y, normalise):
    matrix = exact.double_centred(exact.normalised(dense) if normalise else dense)
    return np.linalg.eigvalsh(matrix[y < 0][:, y < 0])[-1]


def mixture(rows):
    points = np.random.default_rng(0).normal(size=(rows, 80))
    points[:, 0] += np.resize([1, -1], rows)
    dense = np.exp(-cdist(points, points, "sqeuclidean") / 80)
    np.fill_diagonal(dense, 0)
    return dense, np.where(np.arange(rows) < 80, np.arange(rows) % 2, -1)


GRAPHS = {
    "blobs": (W.toarray(), Y),
    "islands": (islands()[0].toarray(), islands()[1]),
    "identical": (sparse.block_diag([W[:60, :60]] * 5).toarray(), Y[:300]),
    "complete": mixture(400),
}


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("graph", GRAPHS)
def test_alpha_is_the_ratio_times_the_true_eigenvalue(graph, normalise):
    dense, y = GRAPHS[graph]
    result = centred(dense, y, ratio=1.01, normalise=normalise)
    top = top_eigenvalue(dense, y, normalise)
    assert result.converged and result.details["eigenvalue"] == pytest.approx(top, rel=2e-5)
    expected = exact.centred(dense, y, 1.01 * top, normalise)
    assert error(result.scores[y < 0], expected[y < 0]) < 1e-3


@pytest.mark.parametrize("normalise", [False, True])
@pytest.mark.parametrize("e", [0.01, 0.3])
@pytest.mark.parametrize("graph", ["blobs", "complete"])
def test_e_fixes_the_norm(graph, e, normalise):
    dense, y = GRAPHS[graph]
    result = centred(dense, y, e=e, normalise=normalise)
    assert result.converged and result.details["alpha"] > top_eigenvalue(dense, y, normalise)
    expected = exact.centred(dense, y, result.details["alpha"], normalise)[y < 0]
    assert error(result.scores[y < 0], expected) < 1e-3
    assert np.sqrt((expected**2).sum(axis=1).mean()) == pytest.approx(e, rel=1e-3)


def test_an_e_that_no_alpha_gives_is_reported():
    job = Job()
    result = run("centred", W, Y, e=1e9, job=job)
    assert not result.converged and "propagate.e" in job.warnings[0]["advice"]


def test_e_with_many_classes_is_estimated():
    graph, y, _ = blobs(classes=70, per_class=2)
    scores = centred(graph, y, e=0.2).scores[y < 0]
    assert np.sqrt((scores**2).sum(axis=1).mean()) == pytest.approx(0.2, rel=0.1)


def test_only_sparse_graphs_are_normalised_by_default_however_they_are_stored():
    dense, y = GRAPHS["complete"]
    assert centred(W, Y).details["normalise"] and centred(W.toarray(), Y).details["normalise"]
    assert not centred(dense, y).details["normalise"]
    assert not centred(sparse.csr_array(dense), y).details["normalise"]


def test_the_papers_resolvent_takes_the_diagonal_as_given():
    dense = GRAPHS["complete"][0] + np.eye(400)
    y = GRAPHS["complete"][1]
    found = centred(dense, y, alpha=12.5, normalise=False).scores[y < 0]
    assert error(found, exact.centred(dense, y, 12.5, False)[y < 0]) < 1e-3


def test_large_dense_and_low_rank_graphs():
    dense, y = mixture(2100)
    factor = np.ascontiguousarray(dense[:, :50], np.float32)
    diagonal = (factor**2).sum(axis=1)
    product = factor.astype(float) @ factor.T - np.diag(diagonal)
    for weights, full in [(dense, dense), (LowRank(factor, diagonal), product)]:
        result = centred(weights, y)
        expected = exact.centred(full, y, result.details["alpha"], False)
        assert result.converged and error(result.scores[y < 0], expected[y < 0]) < 1e-3


@pytest.mark.parametrize("graph", ["blobs", "identical", "complete"])
def test_several_ratios_cost_the_products_of_the_hardest(graph, monkeypatch):
    dense, y = GRAPHS[graph]
    operator, ratios, steps = make_operator(dense), [1.002, 1.01, 1.5], []
    run("centred", operator, y, ratio=1.002)  # leaves the eigenvalue on the operator
    step = Lanczos.step
    monkeypatch.setattr(Lanczos, "step", lambda self: steps.append(step(self)))
    results = solve_ratios(operator, y, y.max() + 1, ratios, PropagateSettings(), Job())
    assert len(steps) == results[0].iterations > results[2].iterations
    for ratio, result in zip(ratios, results, strict=True):
        alpha, normalise = result.details["alpha"], result.details["normalise"]
        assert alpha == pytest.approx(ratio * top_eigenvalue(dense, y, normalise), rel=2e-5)
        assert result.converged
        assert error(result.scores, exact.centred(dense, y, alpha, normalise)) < 1e-3


def test_bad_strengths_are_refused():
    with pytest.raises(InputError, match=f"{top_eigenvalue(W.toarray(), Y, True):.3f}"[:-1]):
        centred(W, Y, alpha=0.5)
    with pytest.raises(InputError, match="only one"):
        centred(W, Y, alpha=2, e=0.1)
    with pytest.raises(InputError, match="above 1"):
        solve_ratios(make_operator(W), Y, 3, [1.0], PropagateSettings(), Job())
