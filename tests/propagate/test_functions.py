"""The public functions, as a user with their own graph calls them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mdrl_scale.backend import ordering
from mdrl_scale.errors import InputError
from mdrl_scale.propagate import centred, harmonic, poisson, spreading
from mdrl_scale.propagate.selfcheck import compare_devices
from tests.support.graphs import blobs, error, path

W, Y, _ = blobs(200)
SOLVERS = [centred, harmonic, poisson, spreading]


def changed(row, column, value):
    dense = W.toarray()
    dense[row, column] = value
    return dense


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_matrix])
@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (changed(7, 9, np.nan), "NaN or infinite weight in row 7"),
        (changed(7, 9, np.inf), "NaN or infinite weight in row 7"),
        (changed(8, 9, -1), "negative weight in row 8"),
        (changed(5, 150, 0.01), "not symmetric: row 5"),
        (W.toarray()[:, :50], "square"),
        (W.toarray() * 1e-40, "out of range"),
        (W.toarray() * 1j, "real numbers"),
    ],
)
def test_bad_weights_are_refused(form, weights, words):
    with pytest.raises(InputError, match=words):
        harmonic(form(weights), Y)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: harmonic(W, Y[:-1]), "one label for each"),
        (lambda: harmonic(W, np.full(200, -1)), "No row"),
        (lambda: harmonic(W, ["a", 1] * 100), "mixes text and numbers"),
        (lambda: harmonic(W, Y, clamp=0), "clamp"),
        (lambda: harmonic(W, Y, device="gpu"), "auto, cpu or cuda"),
        (lambda: spreading(W, Y, alpha=1), "below 1"),
        (lambda: poisson(W, Y, tolerance=0), "tolerance"),
    ],
)
def test_bad_labels_and_settings_are_refused(call, words):
    with pytest.raises(InputError, match=words):
        call()


@pytest.mark.parametrize("solver", SOLVERS)
def test_self_loops_are_ignored_aloud_and_inputs_are_not_changed(solver):
    for looped in (sparse.csr_array(W + sparse.eye_array(200)), W.toarray() + np.eye(200)):
        before, y = looped.copy(), Y.copy()
        with pytest.warns(UserWarning, match="200 self-loops"):
            assert error(solver(looped, y).scores, solver(W, Y).scores) < 1e-3
        assert (looped != before).sum() == 0 and np.array_equal(y, Y)


@pytest.mark.parametrize(
    ("names", "blank", "kind"),
    [
        ([-5, 7, 1000], -1, np.array),
        ([3, 7, 9], -1, list),
        ([0.5, 1.5, 2.5], np.nan, np.array),
        (["cat", "dog", "eel"], -1, lambda values: np.array(values, object)),
        (["cat", "dog", "eel"], None, list),
        (["cat", "dog", "eel"], None, lambda values: pd.Series(values, dtype="string")),
    ],
)
def test_labels_come_back_in_the_users_values(names, blank, kind):
    result = harmonic(W, kind([blank if code < 0 else names[code] for code in Y]))
    assert result.labels.tolist() == [names[code] for code in harmonic(W, Y).labels]
    assert result.details["classes"] == names


def test_a_stored_zero_joins_nothing():
    weights = path(4)
    weights.data[2:4] = 0
    assert harmonic(weights, [0, 1, -1, -1]).reached.tolist() == [True, True, False, False]


def test_boolean_weights_and_repeated_entries():
    twice = sparse.csr_array(
        (np.repeat(W.data / 2, 2), np.repeat(W.indices, 2), 2 * W.indptr), W.shape
    )
    assert error(centred(twice, Y).scores, centred(W, Y).scores) < 1e-3
    assert error(poisson(W > 0, Y).scores, poisson((W > 0) * 1.0, Y).scores) < 1e-6


def test_reordering_leaves_the_result_in_the_users_order(monkeypatch):
    weights, y, _ = blobs(3000)
    weights = sparse.block_diag([sparse.csr_array((1, 1)), weights > 2e-3], "csr")
    y = np.r_[-1, y]
    plain = harmonic(weights, y)
    monkeypatch.setattr(ordering, "_FITS_IN_CACHE", 100)
    monkeypatch.setattr(ordering, "_BALL", 100)
    moved, order = ordering.with_neighbours_together(weights)
    assert (moved != weights[order][:, order]).nnz == 0
    assert ordering.with_neighbours_together(moved)[1] is None
    result = harmonic(weights, y)
    assert error(result.scores, plain.scores) < 1e-3
    assert np.array_equal(result.reached, plain.reached)
    assert np.mean(result.labels == plain.labels) > 0.999


def test_reordering_restores_a_shuffled_band_and_keeps_its_weights(monkeypatch):
    monkeypatch.setattr(ordering, "_FITS_IN_CACHE", 100)
    monkeypatch.setattr(ordering, "_BALL", 20)
    random, rows = np.random.default_rng(0), 60_000  # enough edges for several threads
    offsets = range(1, 9)
    band = sparse.diags_array([random.random(rows - i) for i in offsets], offsets=offsets)
    shuffle = random.permutation(rows)
    weights = (band + band.T).tocsr()[shuffle][:, shuffle]
    moved, order = ordering.with_neighbours_together(weights)
    assert (moved != weights[order][:, order].astype(np.float32)).nnz == 0
    assert np.mean(np.abs(np.subtract(*moved.nonzero())) < 20) > 0.99


def test_the_self_check_passes_and_notices_a_wrong_kernel(monkeypatch):
    assert [check for check in compare_devices("cpu") if not check["passed"]] == []
    monkeypatch.setattr("mdrl_scale.backend.cpu.CpuKernels.multiply", lambda *a: a[-1].fill(1))
    assert "W @ X, sparse" in [c["name"] for c in compare_devices("cpu") if not c["passed"]]
