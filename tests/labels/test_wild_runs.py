"""A wild value keeps its row, teaches nothing, and is listed as a suspect."""

import numpy as np
import pytest

from mdrl_scale import MDRLRegressor
from tests.support.labelling import QUICK, predictions, review, saved, task
from tests.support.targets import quality, valued

X, Y, TRUTH = valued(labelled=120)


def run(folder, y, *answers):
    data = saved(folder, path=X, labels=y) | {"target": "regression"}
    return task(folder / "out", data=data | {"labels": [data["labels"], *answers]})


@pytest.mark.parametrize(("rows", "value"), [([7], 10 * Y[7]), (range(20), -999)])
def test_it_is_listed_and_the_result_is_as_without_it(tmp_path, rows, value):
    wild = np.isin(np.arange(len(Y)), rows)
    metrics, found = run(tmp_path, np.where(wild, value, Y)), predictions(tmp_path / "out")
    clean = MDRLRegressor(**QUICK).fit(X, np.where(wild, np.nan, Y))
    np.testing.assert_allclose(found["label"][~wild], clean.transduction_[~wild], atol=1e-3)
    assert metrics["estimated_r2"] == pytest.approx(clean.metrics_["estimated_r2"], abs=1e-3)
    assert (found["label"][wild] == value).all() and (found["source"][wild] == "given").all()
    suspects = {int(one["id"]): one for one in review(tmp_path / "out", "suspect_label")}
    assert all(abs(float(suspects[row]["suggested"]) - TRUTH[row]) < 2 for row in rows)
    assert any(f"in row {rows[0]}" in one["message"] for one in metrics["warnings"])


def test_a_slip_in_a_review_is_caught_too_and_a_confirmed_value_teaches(tmp_path):
    (first := tmp_path / "first.csv").write_text("id,reason,label\n200,label_next,500\n")
    (second := tmp_path / "second.csv").write_text("id,reason,label\n200,suspect_label,500\n")
    assert run(tmp_path, Y, str(first))["chosen"]["labels_left_out"] == 1
    assert run(tmp_path, Y, str(first), str(second))["chosen"]["labels_left_out"] == 0
    assert "200" not in [one["id"] for one in review(tmp_path / "out", "suspect_label")]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_copies_of_a_slip_do_not_vouch_for_it_and_one_in_an_audit_does_not_judge():
    y, rows = Y.copy(), np.append(np.arange(len(Y)), [7] * 5)
    y[300:350], y[[7, 310]] = TRUTH[300:350], 500
    model = MDRLRegressor(**QUICK).fit(X[rows], y[rows], audit=np.arange(300, 350))
    assert quality(TRUTH[350:], model.transduction_[350:400]) > 0.9
    assert model.metrics_["estimated_r2"] > 0.9 and model.metrics_["chosen"]["labels_left_out"] == 2


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_varied_far_values_may_be_real_and_are_once_an_audit_meets_them_again():
    X, _, truth = valued(1000)
    truth[::20] += np.random.default_rng(0).uniform(500, 1500, 50)
    rows = np.arange(1000)
    metrics = MDRLRegressor(**QUICK).fit(X, np.where(rows < 200, truth, np.nan)).metrics_
    assert metrics["chosen"]["labels_left_out"] == 10 and metrics["estimated_r2_interval"][0] < 0.1
    model = MDRLRegressor(**QUICK).fit(X, np.where(rows < 300, truth, np.nan), audit=rows[200:300])
    assert model.metrics_["chosen"]["labels_left_out"] == 0 and model.metrics_["estimated_r2"] < 0.1
