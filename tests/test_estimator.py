import logging
import os
import random

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mdrl_scale import MDRLClassifier
from mdrl_scale.errors import InputError
from mdrl_scale.labels.splits import hide_labels
from tests.support.labelling import BRIEF_TRAINING, clusters

QUICK = MDRLClassifier(embed="identity", effort="fast")


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [QUICK],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "-1 means unlabelled"},
)
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_minus_one_is_a_class_when_it_is_not_the_marker():
    X, _, truth = clusters((40, 40))
    model = clone(QUICK).set_params(unlabelled=None).fit(X, 2 * truth - 1)
    assert model.classes_.tolist() == [-1, 1]


@pytest.mark.slow
def test_the_default_labels_digits_from_ten_a_class():
    X, truth = load_digits(return_X_y=True)
    y = hide_labels(truth, per_class=10, seed=11)
    model = MDRLClassifier().fit(X, y)
    right = (model.transduction_ == truth)[y < 0]
    assert right.mean() > 0.94
    assert abs(model.label_distributions_.max(axis=1)[y < 0].mean() - right.mean()) < 0.06


def test_it_works_in_a_pipeline_with_text_classes():
    X, y, truth = clusters()
    names = np.array(["cat", "dog", "fox", -1], object)
    pipeline = make_pipeline(StandardScaler(), clone(QUICK)).fit(X, names[y])
    assert (pipeline.predict(X) == names[truth]).mean() > 0.95


def test_columns_of_a_frame_are_matched_by_name():
    X, y, _ = clusters()
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = clone(QUICK).fit(frame, y)
    assert (model.predict(frame[list("edcba")]) == model.predict(frame)).all()


def test_it_leaves_global_state_alone_and_repeats_itself(tmp_path, monkeypatch):
    def state():
        _, keys, place, *_ = np.random.get_state()
        generators = random.getstate(), (keys.tobytes(), place), torch.get_rng_state()
        root = logging.getLogger()
        return *generators[:2], generators[2].tolist(), root.level, root.handlers[:], os.listdir()

    monkeypatch.chdir(tmp_path)
    X, y, _ = clusters(apart=2)
    before = state()
    first, second = (clone(QUICK).set_params(embed=BRIEF_TRAINING).fit(X, y) for _ in range(2))
    assert state() == before
    np.testing.assert_array_equal(first.label_distributions_, second.label_distributions_)


def test_saving_never_replaces_other_files(tmp_path):
    model = clone(QUICK).fit(*clusters()[:2])
    model.save(tmp_path)
    model.save(tmp_path)
    (tmp_path / "mine.npy").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        model.save(tmp_path)
    assert (tmp_path / "mine.npy").read_text() == "mine"


@pytest.mark.parametrize("width", [5, 200])
def test_rows_unlike_any_seen_are_far(width):
    X, y, _ = clusters(width=width)
    model, new = clone(QUICK).fit(X, y), clusters(width=width, seed=1)[0]
    assert model.is_far(new).mean() < 0.02
    assert model.is_far(new + 40 * np.eye(width, dtype=np.float32)[-1]).all()
