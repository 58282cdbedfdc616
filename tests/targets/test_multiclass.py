import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.labels.labels import Source
from mdrl_scale.targets.multiclass.link import SoftmaxLink
from mdrl_scale.targets.scores import KEPT_CLASSES, Scores
from tests.support.labelling import multiclass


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
    folds = multiclass(y).folds(count, seed=0)
    assert (folds[y < 0] == -1).all()
    for fold in range(folds.max() + 1):
        assert (folds == fold).any()
        assert set(y[folds != fold]) == set(y)


def test_each_class_gives_its_surest_rows_to_the_next_round():
    sure, unsure = np.linspace(0.9, 0.99, 100), np.linspace(0.51, 0.6, 100)
    first = np.r_[sure, 1 - unsure, 0.99].astype(np.float32)
    y = np.r_[np.full(200, -1), 1]
    found = multiclass(y).with_confident(Scores.of(np.c_[first, 1 - first]), Ranks(), 0.7)
    assert (found.sources[:-1] == Source.PSEUDO * (found.values[:-1] >= 0)).all()
    assert found.rows_from(Source.GIVEN).tolist() == [200]
    labels = found.values
    assert (labels[:28] == -1).all() and (labels[32:100] == 0).all()
    assert (labels[100:128] == -1).all() and (labels[132:] == 1).all()


def test_a_suspect_is_firmly_contradicted_and_no_near_miss():
    held_out = np.array([[0.9, 0.1], [0.4, 0.6], [0.01, 0.99]])
    scores, listed = SoftmaxLink(2).suspicion(np.zeros(3, int), held_out)
    assert scores == pytest.approx([0.5, 0.6, 0.99]) and listed.tolist() == [False, False, True]
    of_many = np.pad([[0.05, 0.95], [0.005, 0.995]], ((0, 0), (0, 48)))
    assert SoftmaxLink(50).suspicion(np.zeros(2, int), of_many)[1].tolist() == [False, True]


@pytest.mark.parametrize("classes", [3, 50])
def test_weighted_sums_are_those_of_the_full_rows(classes):
    random = np.random.default_rng(0)
    scores = Scores.of(random.normal(size=(30, classes)).astype(np.float32))
    rows, weights = random.integers(30, size=(8, 5)), random.random((8, 5), np.float32)
    expected = np.einsum("ij,ijk->ik", weights, scores[:][rows])
    np.testing.assert_allclose(scores.weighted_sums(rows, weights), expected, atol=1e-5)
