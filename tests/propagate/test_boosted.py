import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks.datasets import load_cora
from mdrl_scale.backend import LowRank, make_operator
from mdrl_scale.config import PropagateSettings
from mdrl_scale.data import rows
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.propagate.boosted import BoostedModel, boosted, boosted_regression, fit_boosted
from mdrl_scale.runtime.job import Job, Watcher
from mdrl_scale.store import load_bundle, save_bundle
from tests.support.damage import zero

CORA = Path(__file__).parents[3] / "shared" / "data" / "cora"
QUICK = {"trees": 30, "learning_rate": 0.5}


def task(classes=3, size=240, homophily=True):
    """Overlapping classes, a third labelled, and edges within classes or else across them."""
    rng = np.random.default_rng(0)
    truth = np.arange(size) % classes
    X = (rng.normal(size=(size, 4)) + 1.5 * np.eye(4)[truth]).astype(np.float32)
    allowed = (truth[:, None] == truth) == homophily
    upper = np.triu(allowed & (rng.random((size, size)) < 0.08), 1)
    y = np.where(np.arange(size) < size // 3, truth, -1)
    return sp.csr_matrix(upper + upper.T, dtype=np.float32), y, X, truth


def minimiser(W, targets, alpha):
    mask = np.diag(~np.isnan(targets[:, 0]))
    laplacian = np.diag(W.sum(axis=1)) - W
    return np.linalg.solve(mask + alpha * laplacian, np.nan_to_num(targets))


@pytest.mark.parametrize(("alpha", "outputs"), [(0.3, 1), (5.0, 2)])
def test_trees_that_can_tell_all_rows_apart_reach_the_closed_form(alpha, outputs):
    # A ring of twelve is bipartite, where the plain diagonal Hessian would oscillate.
    rng = np.random.default_rng(1)
    W = np.roll(np.diag(rng.uniform(2, 4, 12)), 1, axis=1)
    W += W.T
    y = np.where(np.arange(12)[:, None] % 2, np.nan, rng.normal(size=(12, outputs)))
    result = boosted_regression(W, y, np.arange(12.0)[:, None], alpha, trees=600, learning_rate=1)
    np.testing.assert_allclose(result.scores, minimiser(W, y, alpha), atol=5e-3)


def test_alpha_zero_is_plain_xgboost_on_the_labelled_rows():
    import xgboost

    W, y, X, _ = task(2)
    X = X.round()  # so that both see the same thresholds
    plain = xgboost.XGBRegressor(
        n_estimators=30, learning_rate=0.5, base_score=y[y >= 0].mean()
    ).fit(X[y >= 0], y[y >= 0])
    scores = boosted(W, y, X, 0, **QUICK).scores
    np.testing.assert_allclose(scores[y >= 0, 1], plain.predict(X[y >= 0]), atol=1e-3)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_helpful_graph_is_used(classes):
    W, y, X, truth = task(classes)
    plain, chosen = (boosted(W, y, X, alpha, **QUICK) for alpha in (0, None))
    assert chosen.model.alpha > 0
    assert np.mean(chosen.labels == truth) > np.mean(plain.labels == truth) + 0.05


def test_a_misleading_or_empty_graph_is_ignored():
    W, y, X, _ = task(2, homophily=False)
    assert boosted(W, y, X, **QUICK).model.alpha == 0
    assert boosted(0 * W, y, X, **QUICK).model.alpha == 0


def test_the_penalty_does_not_silence_a_rare_class():
    W, y, X, truth = task(4)
    W = W + 0.2 * task(4, homophily=False)[0]
    labels = boosted(W, np.where(y < 0, -1, y == 0), X, 0.3, **QUICK).labels
    assert np.mean(labels[(truth == 0) & (y < 0)]) > 0.5
    assert np.mean(labels[(truth != 0) & (y < 0)]) < 0.1


def test_scores_stay_in_scale_on_a_graph_that_says_little():
    W, y, X, _ = task(4)
    scores = boosted(1 - np.eye(240) + W, y, X, 0.001, **QUICK).scores
    assert scores[y < 0].std(axis=0).mean() < 0.45  # the labels' own is 0.433


@pytest.mark.skipif(not CORA.is_dir(), reason="../shared/data/cora is absent")
def test_few_labels_and_trees_do_not_hand_the_rows_to_one_class():
    X, W, truth, split = load_cora(CORA)
    y = np.where(split == "train", truth, -1)
    plain, penalised = (boosted(W, y, X, a, trees=20, learning_rate=0.5).labels for a in (0, 0.06))
    assert np.mean(penalised == truth) > np.mean(plain == truth) + 0.03


def test_labels_keep_their_spelling_with_one_a_class():
    X = np.repeat([[0.0], [1.0]], 10, axis=0)
    W = sp.block_diag([1 - np.eye(10)] * 2)
    result = boosted(W, ["low", *[None] * 18, "high"], X, **QUICK)
    assert result.predict([[-3], [7]]).tolist() == ["low", "high"]


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1.0), (0.0, 1e-8)])
def test_regression_ignores_the_units_of_targets_and_weights(offset, unit):
    W, y, X, _ = task()
    values = np.where(y < 0, np.nan, y - 1.0)  # −1 is a value like any other
    usual = boosted_regression(W, values, X, **QUICK)
    moved = boosted_regression(1024 * W, offset + unit * values, X, **QUICK)
    assert moved.model.alpha == pytest.approx(usual.model.alpha / 1024)
    np.testing.assert_allclose((moved.labels - offset) / unit, usual.labels, atol=1e-3)
    assert usual.labels[y == 0].mean() < -0.3


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_saved_model_scores_dense_and_sparse_rows_alike(form, tmp_path):
    W, y, X, _ = task()
    X = np.where(np.abs(X) < 0.7, 0, X)
    result = boosted(W, y, form(X), 0.02, **QUICK)
    assert np.mean(result.labels[y >= 0] == y[y >= 0]) > 0.9
    save_bundle(tmp_path / "model", result.model.state())
    model = BoostedModel.from_state(load_bundle(tmp_path / "model"))
    stored_zeros = sp.csr_matrix(np.ones_like(X))
    stored_zeros.data[:] = X.ravel()
    for block in (X, sp.coo_matrix(X), stored_zeros):
        np.testing.assert_array_equal(model.scores(block), result.scores)
    assert stored_zeros.nnz == X.size


def test_streamed_rows_and_every_form_of_graph_agree(monkeypatch):
    class Streamed:
        shape = (240, 4)

        def __getitem__(self, index):
            assert len(X[index]) <= 100
            return X[index]

    _, y, X, truth = task()
    factor = 0.25 * np.eye(3, dtype=np.float32)[truth]
    W = factor @ factor.T - np.eye(240) / 16
    expected = boosted(W, y, X, 0.05, trees=3).scores
    monkeypatch.setattr(rows, "BLOCK_BYTES", 1600)
    for graph in (make_operator(sp.csr_matrix(W)), LowRank(factor, np.full(240, 1 / 16))):
        scores = boosted(graph, y, Streamed(), 0.05, trees=3).scores
        np.testing.assert_allclose(scores, expected, atol=1e-4)


class Interrupter(Watcher):
    def __init__(self, after):
        self.after, self.grown, self.stop = after, 0, threading.Event()

    @contextmanager
    def progress(self, title, total):
        def advance(units):
            self.grown += units == 1
            if self.grown == self.after:
                self.stop.set()

        yield advance


@pytest.mark.parametrize("after", [47, 4 * 4 * 10 + 5])  # in the search, and in the last fit
def test_an_interrupted_fit_resumes_exactly_and_repeats_nothing(after, tmp_path):
    W, y, X, _ = task()
    settings = PropagateSettings(trees=10)
    whole, first, second = Interrupter(None), Interrupter(after), Interrupter(None)
    expected = fit_boosted(X, y, W, 3, settings, Job(watcher=whole))
    with pytest.raises(Preempted):
        fit_boosted(X, y, W, 3, settings, Job(scratch=tmp_path, watcher=first, stop=first.stop))
    resumed = fit_boosted(X, y, W, 3, settings, Job(scratch=tmp_path, watcher=second))
    np.testing.assert_array_equal(resumed.scores(X), expected.scores(X))
    assert first.grown + second.grown == whole.grown
    other = fit_boosted(-X, y, W, 3, settings, Job(scratch=tmp_path))
    assert not np.array_equal(other.trees, resumed.trees)


@pytest.mark.parametrize("stored", ["damaged", "by the first release"])
def test_saved_trees_are_used_only_if_whole(stored, tmp_path):
    W, y, X, _ = task()
    settings, again = PropagateSettings(alpha=0.1, trees=4), Interrupter(None)
    expected = fit_boosted(X, y, W, 3, settings, Job(scratch=tmp_path))
    (folder,) = tmp_path.iterdir()
    if stored == "damaged":
        zero(folder / "trees.npy")
    else:
        folder.with_suffix(".ubj").write_bytes(np.load(folder / "trees.npy").tobytes())
        shutil.rmtree(folder)
    found = fit_boosted(X, y, W, 3, settings, Job(scratch=tmp_path, watcher=again))
    np.testing.assert_array_equal(found.scores(X), expected.scores(X))
    assert again.grown == (4 if stored == "damaged" else 0)


def test_a_constant_model_is_reported():
    W, y, X, _ = task()
    job = Job()
    fit_boosted(0 * X, y, W, 3, PropagateSettings(alpha=0.1, trees=3), job)
    assert "no split" in job.warnings[0]["message"]


def test_a_build_without_cuda_falls_back_and_says_so(monkeypatch):
    monkeypatch.setattr("xgboost.build_info", lambda: {"USE_CUDA": False})
    W, y, X, _ = task()
    job = Job(device="cuda")
    fit_boosted(X, y, W, 3, PropagateSettings(alpha=0.1, trees=3), job)
    assert "without CUDA" in job.warnings[0]["message"]


@pytest.mark.gpu
def test_gpu_agrees_with_cpu():
    import torch
    import xgboost

    if not (torch.cuda.is_available() and xgboost.build_info()["USE_CUDA"]):
        pytest.skip("needs a GPU and a CUDA build of XGBoost")
    W, y, X, _ = task()
    cpu, gpu = (boosted(W, y, X, 0.1, device=device).labels for device in ("cpu", "cuda"))
    assert np.mean(cpu == gpu) > 0.95


def test_bad_input_is_refused():
    W, y, X, _ = task()
    infinite = np.where(y == 2, np.inf, 1.0)
    for message, call in {
        "features have 239 rows": lambda: boosted(W, y, X[1:]),
        "rows × columns": lambda: boosted(W, y, X[:, 0]),
        "infinite value": lambda: boosted(W, y, X * infinite[:, None]),
        "not symmetric": lambda: boosted(sp.triu(W), y, X),
        "alpha must be at least 0": lambda: boosted(W, y, X, -1),
        "Row 2 of y": lambda: boosted_regression(W, infinite, X),
        "no row has one": lambda: boosted_regression(W, y * np.nan, X),
        "takes 4 features, not 3": lambda: boosted(W, y, X, 0, trees=1).predict(X[:, 1:]),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
