"""The estimator among scikit-learn's other tools, with most rows unlabelled."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mdrl_scale import MDRLClassifier
from mdrl_scale.errors import InputError
from tests.support.labelling import clusters

QUICK = MDRLClassifier("identity", "knn", "harmonic", effort="fast")
X, Y, TRUTH = clusters(apart=8, per_class=12)
NAMES = np.array(["ash", "elm", "oak", None])


@pytest.mark.parametrize(
    "spell",
    [
        lambda y: y,
        lambda y: np.where(y < 0, np.nan, y),
        lambda y: NAMES[y],
        lambda y: pd.Series(NAMES[y], dtype="category"),
        lambda y: pd.Series(NAMES[y], dtype="string"),
    ],
)
def test_the_score_counts_only_labelled_rows(spell):
    model, wrong = clone(QUICK).fit(X, spell(Y)), Y.copy()
    assert model.score(X, spell(Y)) == 1
    wrong[np.flatnonzero(Y == 0)[:9]] = 1
    assert model.score(X, spell(wrong)) == pytest.approx(27 / 36)
    assert model.score(X, spell(wrong), np.where(wrong == Y, 1, 3)) == pytest.approx(27 / 54)
    with pytest.raises(InputError, match="no label to score"):
        model.score(X, spell(np.full_like(Y, -1)))


def test_a_class_that_fit_never_saw_is_an_error_and_minus_one_may_be_a_class(tmp_path):
    clone(QUICK).set_params(unlabelled=None).fit(X, TRUTH - 1).save(tmp_path)
    assert MDRLClassifier.load(tmp_path).score(X, np.where(TRUTH == 2, 7, TRUTH - 1)) == 2 / 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("y", "folds"), [(Y, 3), (NAMES[Y], KFold(3)), (np.where(Y < 0, np.nan, Y), KFold(3))]
)
def test_cross_validation_and_grid_search(y, folds):
    assert cross_val_score(QUICK, X, y, cv=folds).min() > 0.95
    search = GridSearchCV(QUICK, {"propagate": ["harmonic", "spreading"]}, cv=folds)
    assert search.fit(X, y).best_score_ > 0.95


@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_a_pipeline_can_set_its_output(container):
    pipeline = make_pipeline(StandardScaler(), clone(QUICK)).set_output(transform=container)
    found = pipeline.fit(X, Y).transform(X[:4])
    assert type(found).__module__.startswith(container)
    assert list(found.columns) == [f"mdrlclassifier{number}" for number in range(5)]
    assert list(pipeline.get_feature_names_out()) == list(found.columns)
    assert pipeline.score(X, TRUTH) > 0.95


def test_categorical_is_as_a_pandas_category():
    shop = 10 * TRUTH + np.arange(len(Y)) % 2
    frame = pd.DataFrame({"shop": shop, "noise": X[:, 4]})
    declared = clone(QUICK).fit(frame.astype({"shop": "category"}), Y)
    assert declared.model_.featuriser.width == 7
    for rows, columns in (frame, ["shop"]), (frame.to_numpy(), [0]):
        model = clone(QUICK).set_params(categorical=columns).fit(rows, Y)
        np.testing.assert_allclose(model.predict_proba(rows), declared.predict_proba(frame), 1e-5)


def test_warnings_about_the_input_come_before_the_work(monkeypatch):
    monkeypatch.setattr("mdrl_scale.estimator.base.label_rows", lambda *_: 1 / 0)
    y = np.array([np.nan if name is None else name for name in NAMES[Y]])
    with pytest.warns(UserWarning, match="'nan' in y is read"), pytest.raises(ZeroDivisionError):
        clone(QUICK).fit(X, y)


def test_an_idle_gpu_is_warned_of(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr("mdrl_scale.backend.device.why_no_cuda", lambda: "the driver is old")
    with pytest.warns(UserWarning, match="runs on the CPU, as the driver is old"):
        clone(QUICK).fit(X, Y)
