"""An audit that contradicts cross-validation gives the estimate, and corrects the result."""

from dataclasses import replace

import numpy as np
import pytest

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.backend.arrays import softmax, to_device, to_host
from mdrl_scale.labels.answers import draw_note
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.targets import Audit, HeldOut
from mdrl_scale.trust.correction import Correction, audited_shares, fit_correction
from mdrl_scale.trust.estimate import for_new_rows
from tests.support.labelling import (
    QUICK,
    answered,
    clusters,
    multiclass,
    predictions,
    review,
    saved,
    task,
)
from tests.support.targets import tagged, valued

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS, BY_RULE = 2600, 1200


def labels(rule, truth, audit, hidden=-1):
    y = np.full(truth.shape, hidden)
    y[:BY_RULE], y[audit] = rule[:BY_RULE], truth[audit]
    return y


@pytest.mark.parametrize(("answers", "guarantee"), [(100, True), (25, True), (100, False)])
def test_labels_from_a_rule_are_overruled_by_an_audit_of_any_size(answers, guarantee, tmp_path):
    X, _, truth = clusters((ROWS // 2,) * 2, apart=1.5)
    y = labels((X[:, 1] > 0.75) * 1, truth, audit := np.arange(ROWS - answers, ROWS))
    model = MDRLClassifier(**QUICK, accept={"guarantee": guarantee}).fit(X, y, audit=audit)
    metrics, right = model.metrics_, (model.transduction_ == truth)[y < 0]
    low, high = metrics["estimated_accuracy_interval"]
    assert metrics["held_out_accuracy"] > high > right.mean() > low
    assert metrics["estimate_from"] == "audit" and metrics["audit"]["contradicts"]
    assert not model.accept_[y < 0].any()
    assert model.label_distributions_.max(axis=1)[y < 0].mean() == pytest.approx(
        metrics["estimated_accuracy"], abs=0.05
    )
    model.save(tmp_path / "model")
    again = MDRLClassifier.load(tmp_path / "model").predict_proba(X[y < 0])
    assert np.abs(again - model.label_distributions_[y < 0]).mean() < 0.03


def test_an_audit_still_contradicts_once_rows_are_added_and_among_very_many_labels(
    tmp_path, monkeypatch
):
    monkeypatch.setitem(EFFORTS, "fast", replace(EFFORTS["fast"], sample=600))
    X, _, truth = clusters((ROWS // 2,) * 2, apart=1.5)
    drawn = enumerate(range(ROWS - 100, ROWS), start=1)
    lines = [
        {"id": row, "reason": "audit", "draw": draw_note(n, 100, ROWS - 1, BY_RULE)}
        for n, row in drawn
    ]
    data = saved(tmp_path, path=X, labels=labels((X[:, 1] > 0.75) * 1, truth, []))
    metrics = task(
        tmp_path,
        data=data | {"labels": [data["labels"], answered(tmp_path / "a.csv", lines, truth)]},
    )
    assert metrics["audit"]["outdated"] == 100 and metrics["audit"]["contradicts"]
    assert metrics["estimated_accuracy"] < 0.87 and metrics["accept"]["rows"] == 0


def test_a_small_audit_that_agrees_leaves_the_closer_estimate():
    X, _, truth = clusters((ROWS // 2,) * 2, apart=1.5)
    audit = np.arange(ROWS - 60, ROWS)
    metrics = MDRLClassifier(**QUICK).fit(X, labels(truth, truth, audit), audit=audit).metrics_
    assert metrics["estimate_from"] == "cross-validation" and not metrics["audit"]["contradicts"]


def test_the_intervals_of_values_from_a_rule_are_the_audits():
    X, _, truth = valued(ROWS, noise=1.0)
    y = labels(50 + 2 * X[:, 0], truth, audit := np.arange(ROWS - 100, ROWS), np.nan)
    model, hidden = MDRLRegressor(**QUICK).fit(X, y, audit=audit), np.isnan(y)
    low, high = model.intervals_.T
    assert ((low <= truth) & (truth <= high))[hidden].mean() == pytest.approx(0.9, abs=0.07)
    assert model.metrics_["estimated_r2"] < 0.85 and not model.accept_[hidden].any()


def test_tags_from_a_rule_are_overruled_too():
    X, _, truth = tagged(ROWS)
    y = labels((X[:, :3] > 3.5) * 1, truth, audit := np.arange(ROWS - 100, ROWS))
    model = MDRLClassifier(**QUICK).fit(X, y, audit=audit)
    assert model.metrics_["estimated_micro_f1"] < 0.9 and not model.accept_[y[:, 0] < 0].any()


def shifted_predictions(seed, rows):
    """Probabilities that take three classes for even, and classes that are not."""
    random = np.random.default_rng(seed)
    truth = random.choice(3, rows, p=[0.8, 0.15, 0.05])
    points = np.eye(3)[truth] * 1.5 + random.normal(size=(rows, 3))
    return softmax(1.5 * points).astype(np.float32), truth


def test_the_correction_finds_bayess_rule_and_leaves_right_probabilities_alone():
    found, truth = shifted_predictions(0, 3000)
    correction, _ = fit_correction(found, truth, None, None, True)
    assert correction.power == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(softmax(correction.bias[None])[0], [0.8, 0.15, 0.05], atol=0.03)
    assert fit_correction(correction(found)[:300], truth[:300], None, None, True) is None
    stated = fit_correction(found, truth, None, None, False)
    assert stated is None or not stated[0].moves_shares


@pytest.mark.parametrize("costs", [None, np.array([1.0, 3.0, 1.0])])
def test_the_accepted_rows_and_their_labels_do_not_depend_on_the_correction(costs, gpu):
    before = shifted_predictions(1, 2000)[0]
    correction = Correction(2.0, np.array([2.0, 0, -1]), 0.8, costs)
    after, rows = correction(before), np.arange(2000)
    weights = 1 if costs is None else costs
    accepted, still = (one[rows, (one * weights).argmax(axis=1)] >= 0.8 for one in (before, after))
    np.testing.assert_array_equal(accepted, still)
    np.testing.assert_array_equal(after[accepted], before[accepted])
    assert np.mean(after.argmax(axis=1) != before.argmax(axis=1)) > 0.05
    np.testing.assert_allclose(to_host(correction(to_device(before, "cuda"))), after, atol=1e-5)


def test_shares_move_to_counts_that_chance_does_not_explain():
    even = np.array([0.5, 0.5])
    np.testing.assert_array_equal(audited_shares(even, np.array([52, 48])), even)
    assert audited_shares(even, np.array([90, 10]))[0] == pytest.approx(0.5 + 0.4 * 63 / 64)


def test_an_audits_counts_correct_shares_that_few_labels_could_not_tell():
    X, y, truth = clusters((1800, 200), apart=0.9, per_class=10)
    before = MDRLClassifier(**QUICK).fit(X, y)
    audit = np.flatnonzero(y < 0)[:200]
    y[audit] = truth[audit]
    after = MDRLClassifier(**QUICK).fit(X, y, audit=audit)
    assert after.metrics_["chosen"]["class_shares"][0] == pytest.approx(0.9, abs=0.05)
    right = [np.mean((one.transduction_ == truth)[y < 0]) for one in (before, after)]
    assert after.metrics_["audit"]["corrected_shares"] and right[1] > max(right[0] + 0.05, 0.88)


def test_after_a_review_the_figure_for_new_rows_counts_the_hard_ones(tmp_path):
    X, y, truth = clusters((450, 450), apart=1.8, per_class=20, seed=6)
    data, sizes = saved(tmp_path, path=X, labels=y), {"rows": 300, "audit": 250}
    first = task(tmp_path / "out", data=data, review=sizes)
    assert first["estimated_accuracy_new_rows"] is None
    answers = answered(tmp_path / "a.csv", review(tmp_path / "out", "label_next", "audit"), truth)
    metrics = task(tmp_path / "out", data=data | {"labels": [data["labels"], answers]})
    found, (new, _, labels) = (
        predictions(tmp_path / "out"),
        clusters((2000, 2000), apart=1.8, seed=1),
    )
    left = np.mean((found["label"] == truth)[found["source"] != "given"])
    fresh = MDRLClassifier.load(tmp_path / "out").score(new, labels)
    assert metrics["estimated_accuracy"] == pytest.approx(left, abs=0.03) and left > fresh + 0.02
    assert metrics["estimated_accuracy_new_rows"] == pytest.approx(fresh, abs=0.03)


def test_the_figure_for_new_rows_weighs_the_reviewed_ones_by_their_share():
    target = multiclass([0] * 300 + [-1] * 700, 2)
    right, half = np.tile([1.0, 0], (100, 1)), np.tile(np.eye(2), (25, 1))
    judges = HeldOut(np.arange(0), right[:0], None, audit=Audit(np.arange(100), right, 1, 0, 0))
    metrics = {"estimated_accuracy": 1.0, "estimate_from": "audit"}
    hard = HeldOut(np.arange(100, 150), half, None)
    assert for_new_rows(metrics, target, judges, hard, 200) == pytest.approx(0.8 + 0.2 / 2)
