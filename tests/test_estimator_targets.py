"""MDRLRegressor, and MDRLClassifier with several labels a row."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.errors import InputError
from tests.support.targets import TAGS, cells, quality, tagged, valued

TAGGER = MDRLClassifier(embed="identity", effort="fast")
REGRESSOR = MDRLRegressor(embed="identity", effort="fast")


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([REGRESSOR])
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("model", "rows"), [(TAGGER, tagged), (REGRESSOR, valued)])
def test_fit_score_save_and_pickle(model, rows, tmp_path):
    (X, y, truth), (new, partly, true) = rows(), rows(seed=1)
    place = np.random.get_state()[2]
    model = clone(model).fit(X, y)
    assert np.random.get_state()[2] == place
    assert (model.transduction_[:80] == truth[:80]).all()
    assert quality(truth, model.transduction_) > 0.9
    found = model.predict(new)
    assert model.score(new, partly) == pytest.approx(quality(true[:80], found[:80]))
    model.save(tmp_path)
    for again in type(model).load(tmp_path), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(again.predict(new), found)


@pytest.mark.parametrize(("model", "rows"), [(TAGGER, tagged), (REGRESSOR, valued)])
def test_the_columns_that_decide_are_the_important_ones(model, rows):
    X, y, _ = rows()
    found = clone(model).fit(pd.DataFrame(X, columns=list("abcde")), y).feature_importances_
    assert found[:2].min() > 2 * found[3:].max()


def test_tags_as_lists_a_frame_or_a_table_give_the_same():
    X, y, truth = tagged()
    table = clone(TAGGER).fit(X, y)
    assert ((table.predict_proba(X) >= table.thresholds_) == table.predict(X)).all()
    frame = pd.DataFrame(y, columns=TAGS).replace(-1, np.nan)
    for form in cells(y), pd.Series(cells(y)).fillna(pd.NA), frame:
        model = clone(TAGGER).fit(X, form)
        assert model.classes_.tolist() == TAGS.tolist() and model.score(X, model.predict(X)) == 1
        np.testing.assert_allclose(model.label_distributions_, table.label_distributions_, 1e-5)
    assert clone(TAGGER).fit(X, sp.csr_array(truth)).score(X, truth) > 0.93


def test_many_labels_keep_every_probability():
    random = np.random.default_rng(0)
    truth = (random.random((700, 40)) < 0.15).astype(int)
    X = 4 * truth + random.normal(size=truth.shape)
    model = clone(TAGGER).fit(X, np.where(np.arange(700)[:, None] < 350, truth, -1))
    assert (model.label_distributions_[350:] > 0).all()
    assert quality(truth[350:], model.transduction_[350:]) > 0.8


def test_a_label_that_no_row_has_is_given_to_none():
    X, y, _ = tagged()
    y[:80, 2] = 0
    with pytest.warns(UserWarning, match="agree on"):
        assert not clone(TAGGER).fit(X, y).transduction_[:, 2].any()


def test_skewed_values_get_intervals_that_grow_with_them():
    X, y, truth = valued(2000, 300)
    y, truth = np.exp((y - 50) / 2), np.exp((truth[300:] - 50) / 2)
    model = clone(REGRESSOR).fit(X, y)
    low, high = model.intervals_[300:].T
    inside, large = (low <= truth) & (truth <= high), X[300:, 0] > 0
    assert low.min() >= 0 and np.median((high - low)[large]) > 3 * np.median((high - low)[~large])
    assert all(0.83 < inside[half].mean() < 0.96 for half in (large, ~large))
    np.testing.assert_allclose(model.predict_interval(X[300:]), model.intervals_[300:], 0.1, 0.05)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1, 1e9), (1e12, -1e14)])
def test_the_units_hardly_matter(unit, origin):
    X, y, _ = valued()
    plain, moved = (clone(REGRESSOR).fit(X, one) for one in (y, origin + unit * y))
    gaps = np.abs((moved.transduction_ - origin) / unit - plain.transduction_)
    assert gaps.mean() < 0.02 * np.nanstd(y)  # trees may break a tie the other way


def test_values_that_are_mostly_zero():
    X, y, truth = valued(1000, 200)
    y, truth = (100 * np.maximum(one - 51.5, 0) for one in (y, truth))
    model = clone(REGRESSOR).fit(X, y)
    assert quality(truth[200:], model.transduction_[200:]) > 0.8
    assert model.intervals_.min() == 0 and model.intervals_.max() < 2 * truth.max()


@pytest.mark.parametrize("labels", [2, 5])
def test_very_few_values_claim_nothing(labels):
    with pytest.warns(UserWarning) as said:
        low, high = clone(REGRESSOR).fit(*valued(100, labels)[:2]).metrics_["estimated_r2_interval"]
    assert low <= 0 and high == 1 and any("rough guide" in str(one.message) for one in said)


def test_a_row_far_from_all_gets_a_wide_interval():
    X, y, _ = valued()
    widths = np.diff(clone(REGRESSOR).fit(X, y).predict_interval(X[:2] * [[1], [200]])).ravel()
    assert widths[1] > 2 * np.nanstd(y) > widths[0]


def test_settings_of_classes_are_refused():
    X, y, _ = tagged()
    with pytest.raises(InputError, match="class_shares is for one class a row"):
        clone(TAGGER).set_params(class_shares={0: 0.5, 1: 0.5}).fit(X, y)
    with pytest.raises(InputError, match="MDRLRegressor"):
        clone(TAGGER).fit(*valued()[:2])
    with pytest.raises(InputError, match="one number a row"):
        clone(REGRESSOR).fit(X, X[:, :2])
