"""The estimate beside its baselines, and what is said when it is weak or partial."""

import numpy as np
import pytest

from mdrl_scale.runtime.job import Job
from mdrl_scale.targets import HeldOut
from mdrl_scale.targets.multiclass.formulas import wilson_interval
from mdrl_scale.targets.multiclass.measures import estimate
from tests.support.labelling import multiclass

NO_GAIN = "no better than always guessing the commonest class"


def judged(labels, wrong, shares=None, predicted=None, baseline=None):
    """Class c has labels[c] labels, of which wrong[c] are taken for another when held out."""
    classes, y = len(labels), np.repeat(np.arange(len(labels)), labels)
    missed = np.concatenate([np.arange(n) < w for n, w in zip(labels, wrong, strict=True)])
    guesses = np.where(missed, y == 0, y)
    rows = np.flatnonzero(np.array(labels)[y] > 1)
    shares = np.array(shares or labels) / sum(shares or labels)
    plain = None if baseline is None else np.full(len(rows), baseline)
    held_out, job = HeldOut(rows, np.eye(classes)[guesses[rows]], shares, plain), Job()
    found = estimate(held_out, multiclass(y), np.array(predicted or shares), job)
    return found, " ".join(warning["message"] for warning in job.warnings)


def test_the_baselines_weigh_the_classes_as_the_estimate_does():
    found, _ = judged([10, 10], [1, 5], shares=[0.2, 0.8], baseline=0)
    assert found["estimated_accuracy"] == pytest.approx(0.2 * 0.9 + 0.8 * 0.5)
    assert found["baselines"] == pytest.approx({"commonest_class": 0.8, "logistic": 0.2})
    assert found["partial_estimate"] is None
    assert judged([10, 10], [1, 5])[0]["baselines"]["logistic"] is None


@pytest.mark.parametrize("common", [100, 140, 160, 180, 198])
def test_a_constant_guess_is_warned_of_at_any_skew(common):
    _, said = judged([common, 200 - common], [0, 200 - common])
    assert f"looks {NO_GAIN}: {common / 200:.1%} against {common / 200:.1%}" in said


@pytest.mark.parametrize(
    ("labels", "wrong"), [([190, 10], [1, 1]), ([95, 5], [0, 1]), ([50, 50], [10, 10])]
)
def test_a_good_result_is_not_warned_of(labels, wrong):
    assert judged(labels, wrong)[1] == ""


def test_a_lead_within_chance_is_put_down_to_few_labels():
    _, said = judged([10, 10], [0, 0], shares=[0.95, 0.05])
    assert f"may be {NO_GAIN}: 100.0% against 95.0%" in said and "too few labels to tell" in said


def test_no_warning_hides_another():
    _, said = judged([6, 4, 1], [0, 4, 0])
    assert "never held out" in said and "too few labels to estimate" in said
    assert f"{NO_GAIN}: 60.0% against 60.0% on the held-out labels of the other classes" in said


@pytest.mark.parametrize(("share", "allowed"), [(0, 0.0317), (0.02, 0.0317), (0.5, 0.5)])
def test_a_class_with_one_label_widens_the_interval_by_its_share(share, allowed):
    """One label in 201 may stand for 3.17% of the rows, whatever the model predicts."""
    found, _ = judged([100, 100, 1], [10, 10, 0], predicted=[0.5, 0.5 - share, share])
    low, high = wilson_interval(0.9, 200)
    assert found["estimated_accuracy"] == pytest.approx(0.9)
    assert found["estimated_accuracy_interval"] == pytest.approx(
        [low * (1 - allowed), high + (1 - high) * allowed], abs=1e-3
    )
    assert found["partial_estimate"] == {
        "classes_left_out": ["2"],
        "share_left_out": pytest.approx(max(share, 1 / 201)),
        "accuracy_of_others": pytest.approx(0.9),
    }


def test_one_held_out_class_gives_no_figure_even_if_the_other_is_never_predicted():
    found, said = judged([500, 1], [0, 0], predicted=[1, 0])
    assert found["estimated_accuracy"] is found["baselines"] is None
    assert found["partial_estimate"]["accuracy_of_others"] is None
    assert "never held out" in said and NO_GAIN not in said


def test_an_interval_with_no_mistake_ends_at_exactly_one():
    assert all(wilson_interval(1 - 1e-14, count)[1] == 1 for count in range(1, 500))
