import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import EmbedSettings
from mdrl_scale.select.evidence import Reading
from mdrl_scale.select.folds import assign_folds, sample_rows
from mdrl_scale.select.preflight import cgroup_limits
from mdrl_scale.select.review import first_rows_to_label, rows_to_label, suspect_labels
from mdrl_scale.select.rounds import confident_labels
from mdrl_scale.select.scores import KEPT_CLASSES, Scores
from mdrl_scale.select.tune import bisect
from mdrl_scale.select.workbench import embed_key
from tests.support.labelling import clusters


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(33, 90), st.integers(1, 40), st.integers(0, 99))
def test_many_classes_keep_each_rows_best_scores_and_its_sum(classes, step, seed):
    dense = np.random.default_rng(seed).normal(size=(20, classes)).astype(np.float32)
    scores = Scores.from_columns((dense[:, i : i + step] for i in range(0, classes, step)), classes)
    best = np.argsort(-dense, axis=1)[:, :KEPT_CLASSES]
    assert (np.take_along_axis(scores[:], best, 1) == np.take_along_axis(dense, best, 1)).all()
    np.testing.assert_allclose(scores[:].sum(axis=1), dense.sum(axis=1), atol=1e-4)
    assert (scores.best()[0] == best[:, 0]).all()
    assert scores.values.shape == (20, KEPT_CLASSES)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(-1, 4), min_size=1, max_size=60), st.integers(2, 10))
def test_no_fold_takes_a_class_away(codes, count):
    y = np.array(codes)
    folds = assign_folds(y, count, seed=0)
    assert (folds[y < 0] == -1).all()
    for fold in range(folds.max() + 1):
        assert (folds == fold).any()
        assert set(y[folds != fold]) == set(y)


def test_a_sample_is_bounded_and_keeps_a_rare_class():
    y = np.r_[np.full(50_000, -1), np.zeros(20_000, int), 1, 1]
    rows, fair = sample_rows(y, 1000, None, seed=0)
    assert (fair == (y[rows] < 0)).all()
    assert 1300 < len(rows) < 1700
    assert (y[rows] == 1).sum() == 2


def test_a_sample_of_a_given_graph_surrounds_the_labels_and_fairly_drawn_rows():
    chain = sp.diags([1.0, 1.0], [-1, 1], shape=(1000, 1000)).tocsr()
    y = np.full(1000, -1)
    y[[100, 800]] = 0, 1
    rows, fair = sample_rows(y, 50, chain, 0)
    seeds = np.r_[100, 800, rows[fair]]
    assert fair.sum() == 5
    assert (rows == np.flatnonzero(abs(np.arange(1000)[:, None] - seeds).min(axis=1) <= 10)).all()


def test_each_class_gives_its_surest_rows_to_the_next_round():
    sure, unsure = np.linspace(0.9, 0.99, 100), np.linspace(0.51, 0.6, 100)
    first = np.r_[sure, 1 - unsure, 0.99].astype(np.float32)
    y = np.r_[np.full(200, -1), 1]
    taught = confident_labels(Scores.of(np.stack([first, 1 - first], axis=1)), y, Ranks())
    assert (taught[:28] == -1).all() and (taught[32:100] == 0).all()
    assert (taught[100:128] == -1).all() and (taught[132:] == 1).all()


def test_a_lean_undoes_an_offset_that_would_decide_every_row():
    signal = np.random.default_rng(0).normal(size=(500, 2)).astype(np.float32)
    flattened, y = 1e-3 * signal + np.float32([0.6, 0.4]), np.full(500, -1)
    lean = Reading.measure("harmonic", Scores.of(signal), y, Ranks()).lean
    read = Reading.measure("harmonic", Scores.of(flattened), y, Ranks(), lean)
    assert (read(flattened).argmax(1) == signal.argmax(1)).mean() > 0.99


def test_bisection_finds_a_minimum():
    assert bisect(lambda x: np.log(x / 37) ** 2, 1, 1000, steps=8) == pytest.approx(37, rel=0.02)


def test_suggestions_cover_every_cluster_before_repeating_one():
    X, _, truth = clusters((60,) * 5, apart=15)
    assert set(truth[first_rows_to_label(X, np.zeros(300, bool), 5)]) == set(range(5))


def test_suggestions_go_where_the_doubt_is_and_skip_labelled_rows():
    X, y, truth = clusters(apart=15)
    rows = rows_to_label(X, np.where(truth == 1, 0.5, 1e-4), y >= 0, 4)
    assert (truth[rows] == 1).all() and (y[rows] == -1).all() and len(set(rows)) == 4


def test_suspects_are_the_contradicted_labels_firmest_first():
    held_out = np.array([[0.9, 0.1], [0.4, 0.6], [0.01, 0.99]])
    assert suspect_labels(held_out, np.zeros(3, int), 5).tolist() == [2, 1]


def test_limits_of_a_control_group_and_its_parents_are_read(tmp_path):
    for name, limit in {
        "job/memory.max": "8000",
        "job/step/memory.max": "max",
        "memory/job/memory.limit_in_bytes": "500",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(limit + "\n")
    assert cgroup_limits("0::/job/step", tmp_path) == [8000]
    assert cgroup_limits("4:memory:/job", tmp_path) == [500]
    assert cgroup_limits("3:cpu:/job", tmp_path) == []


def test_editing_an_encoders_source_changes_its_key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    settings, keys = EmbedSettings(encoder={"_target_": "edited_encoder.Net"}), set()
    for width in (1, 2):
        (tmp_path / "edited_encoder.py").write_text(f"WIDTH = {width}")
        keys.add(embed_key(settings))
    assert len(keys) == 2
