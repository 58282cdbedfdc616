import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import skew
from sklearn.datasets import load_digits

from mdrl_scale import MDRLClassifier
from mdrl_scale.data.table import extremes
from mdrl_scale.data.table.extremes import find_extremes
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.embed.scaling import likely_scaling
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from tests.support.labelling import clusters
from tests.support.ranks import on_ranks
from tests.support.tables import csv_of, load, write

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=(2000, 3))
UNITS = np.array([1, 30, 5000])


def with_cells(X, *cells):
    X = X.copy()
    for row, column, value in cells:
        X[row, column] = value
    return X


@pytest.mark.parametrize(
    "X",
    [
        NORMAL * UNITS,
        load_digits().data,  # pixels at the edge are nearly always dark
        np.c_[NORMAL * UNITS, np.arange(2000) == 7],  # a rare flag
        np.c_[NORMAL * UNITS, (np.arange(2000) % 50 == 0) * RANDOM.uniform(1e3, 9e3, 2000)],
        NORMAL + 50 * RANDOM.choice(3, (2000, 1), p=[0.96, 0.02, 0.02]),  # rare classes, far away
        sp.csr_matrix(RANDOM.geometric(0.2, (200, 300)) * (RANDOM.random((200, 300)) < 0.05)),
        np.ones((1, 2)),
    ],
)
def test_ordinary_columns_are_left_as_they_are(X):
    dataset = dataset_from_arrays(X)
    assert (dataset.tails, dataset.notes, dataset.stage_key) == (None, [], dataset.key)


def test_extreme_cells_are_named_as_they_were_written(tmp_path):
    income = with_cells(50_000 + 100 * NORMAL[:200], (9, 0, 9999999), (150, 0, -1))[:, 0]
    days = [f"2024-03-{row % 28 + 1:02}" for row in range(199)] + ["1900-01-01"]
    write(tmp_path / "rows.csv", csv_of(kind=["p", "q"] * 100, income=income, day=days))
    note = load(tmp_path / "rows.csv").notes[-1]
    for value, name, line in (9999999, "income", 11), (-1, "income", 152), (days[-1], "day", 201):
        assert f"{value} in {name!r} ({tmp_path / 'rows.csv'}, line {line})" in note


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("value", [9999999, -3e38])
def test_only_the_extreme_cell_changes(value, sparse):
    X = with_cells(NORMAL * UNITS, (5, 1, value)).astype(np.float32)
    given = sp.csr_matrix(X) if sparse else X
    dataset = dataset_from_arrays(given)
    found = sp.csr_matrix(dataset.tails.compress(given)).toarray()
    assert np.argwhere(found != X).tolist() == [[5, 1]]
    assert 3 * UNITS[1] < found[5, 1] * np.sign(value) < 7 * UNITS[1]
    assert FeatureSet.of(dataset, Job()).key != dataset.key  # no stage of an older scaling is used


def test_a_cell_outside_the_sample_is_found(monkeypatch):
    monkeypatch.setattr(extremes, "_SAMPLE_VALUES", 0)
    X = with_cells(np.c_[NORMAL, np.zeros(2000)], (1, 0, 1e7), (2, 3, 1e7))
    assert extremes._sample(X).max() < 10
    assert dataset_from_arrays(X).tails.compress(X).max() < 100


@pytest.mark.parametrize("cell", [(5, 0), (5, slice(None))], ids=["cell", "row"])
def test_an_extreme_cell_in_a_constant_column_is_named_and_keeps_the_shared_unit(cell):
    X = with_cells(load_digits().data, (*cell, 1e7))
    dataset = dataset_from_arrays(X)
    assert "1e+07 in 'column " in dataset.notes[0]
    assert likely_scaling(dataset.tails.compress(X)) == "common"


def test_one_count_among_many_columns_is_clipped():
    X = with_cells(RANDOM.poisson(0.1, (200, 300)), (3, 250, 9999999))
    dataset = dataset_from_arrays(sp.csr_matrix(X))
    found = dataset.tails.compress(dataset.sparse).toarray()
    np.testing.assert_array_equal(found, np.minimum(X, np.unique(X)[-2]))
    assert "9999999 in 'column 250' (X, row 3 " in dataset.notes[0]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_log_normal_column_becomes_nearly_normal(sign):
    X = sign * np.exp(2 * NORMAL) * UNITS
    dataset = dataset_from_arrays(X)
    found = dataset.tails.compress(X)
    for column in range(3):
        assert sign * np.corrcoef(found[:, column], NORMAL[:, column])[0, 1] > 0.95
    assert np.abs(skew(found)).max() < 1.2
    assert "logarithmic" in dataset.notes[0]


def test_an_extreme_cell_does_not_decide_what_fills_the_gaps(tmp_path):
    X = with_cells(NORMAL, (0, 0, 9999999), (1, 0, np.nan), (1, 1, np.nan))
    write(tmp_path / "rows.csv", csv_of(a=X[:, 0], b=X[:, 1]))
    for dataset in dataset_from_arrays(X), load(tmp_path / "rows.csv"):
        expected = np.nanmedian(X[:, 0]), np.nanmean(X[:, 1])
        np.testing.assert_allclose(dataset.features[1:2][0, :2], expected, atol=2e-3)


def find(ranks, folder):
    dataset = load(folder / "rows.npy", Job(ranks=ranks))
    return dataset.stage_key, dataset.notes


def test_ranks_find_the_same_as_one_process(tmp_path):
    write(tmp_path / "rows.npy", with_cells(NORMAL, (3, 0, 1e6), (1999, 2, -1e9)))
    alone = find(Job().ranks, tmp_path)
    assert "row 1999" in alone[1][0]
    assert on_ranks(2, find, tmp_path) == [alone, alone]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["harmonic", "logistic"])
@pytest.mark.parametrize("fault", ["labelled cell", "code in many rows", "heavy tails"])
def test_accuracy_is_that_of_clean_rows(method, fault, tmp_path):
    X, y, truth = clusters(apart=5, width=3)
    faulty = {
        "labelled cell": with_cells(X, (np.argmax(y >= 0), 0, 9999999)),
        "code in many rows": with_cells(X, (slice(0, 9, 3), 0, 9999), (slice(1, 9, 3), 1, -9999)),
        "heavy tails": np.exp(X),
    }[fault]
    settings = {"embed": "identity", "propagate": method, "effort": "fast"}
    clean, model = (MDRLClassifier(**settings).fit(rows * UNITS, y) for rows in (X, faulty))
    model.save(tmp_path)
    for found in model.transduction_, MDRLClassifier.load(tmp_path).predict(faulty * UNITS):
        assert np.mean(found == truth) > np.mean(clean.transduction_ == truth) - 0.03


def test_the_farthest_cells_do_not_depend_on_the_blocks(monkeypatch):
    rows = np.random.default_rng(0).standard_cauchy((5000, 3)).astype(np.float32).round()
    whole = find_extremes(rows, None, Job()).cells
    monkeypatch.setattr("mdrl_scale.data.rows.BLOCK_BYTES", 1200)
    assert len(whole) == 3 * 2 * 6
    np.testing.assert_array_equal(find_extremes(rows, None, Job()).cells, whole)
