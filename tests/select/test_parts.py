import numpy as np
import pytest
import scipy.sparse as sp

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.methods import get_method
from mdrl_scale.select.effort import effort_for
from mdrl_scale.select.epsilon import bisect
from mdrl_scale.select.sample import sample_rows
from mdrl_scale.targets.scalers import ClassScaler
from mdrl_scale.targets.scores import Scores
from tests.support.labelling import multiclass


def test_a_sample_is_bounded_and_keeps_a_rare_class():
    y = np.r_[np.full(50_000, -1), np.zeros(20_000, int), 1, 1]
    rows, fair = sample_rows(multiclass(y), 1000, None, seed=0)
    assert (fair == (y[rows] < 0)).all()
    assert 1300 < len(rows) < 1700
    assert (y[rows] == 1).sum() == 2


def test_a_sample_of_a_given_graph_surrounds_the_labels_and_fairly_drawn_rows():
    chain = sp.diags([1.0, 1.0], [-1, 1], shape=(1000, 1000)).tocsr()
    y = np.full(1000, -1)
    y[[100, 800]] = 0, 1
    rows, fair = sample_rows(multiclass(y), 50, chain, 0)
    seeds = np.r_[100, 800, rows[fair]]
    assert fair.sum() == 5
    assert (rows == np.flatnonzero(abs(np.arange(1000)[:, None] - seeds).min(axis=1) <= 10)).all()


def test_the_samples_column_means_undo_an_offset_that_would_decide_every_row():
    signal = np.random.default_rng(0).normal(size=(500, 2)).astype(np.float32)
    flattened, y = 1e-3 * signal + np.float32([0.6, 0.4]), multiclass(np.full(500, -1), 2)
    means = ClassScaler.fit(get_method("harmonic"), Scores.of(signal), y, Ranks()).column_mean
    scaler = ClassScaler.fit(get_method("harmonic"), Scores.of(flattened), y, Ranks(), means)
    assert (scaler(flattened).argmax(1) == signal.argmax(1)).mean() > 0.99


def test_a_model_that_tells_no_rows_apart_keeps_its_offsets_small():
    signal = np.random.default_rng(0).normal(size=(500, 2)).astype(np.float32)
    blind, y = 1e-3 * signal + np.float32([0.1, -0.1]), multiclass(np.full(500, -1), 2)
    scaled = ClassScaler.fit(get_method("density"), Scores.of(blind), y, Ranks())(blind)
    np.testing.assert_allclose(abs(scaled), 3 * np.arcsinh(2 / 3), atol=0.06)


@pytest.mark.parametrize(
    ("name", "rows", "classes", "rounds", "all_folds"),
    [
        ("standard", 499_999, 10, 3, False),
        ("standard", 500_000, 10, 4, True),
        ("standard", 500_000, 33, 3, False),
        ("standard", 500_000, 201, 2, False),
        ("fast", 500_000, 10, 2, False),
        ("thorough", 100, 33, 6, True),
    ],
)
def test_only_the_standard_effort_adapts_to_the_data(name, rows, classes, rounds, all_folds):
    effort = effort_for(name, multiclass(np.arange(rows) % classes))
    assert (effort.rounds, effort.all_folds) == (rounds, all_folds)


def test_bisection_finds_a_minimum():
    assert bisect(lambda x: np.log(x / 37) ** 2, 1, 1000, steps=8) == pytest.approx(37, rel=0.02)
