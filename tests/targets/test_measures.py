import numpy as np
import pytest
from sklearn import metrics

from mdrl_scale.errors import InputError
from mdrl_scale.targets import Scores
from mdrl_scale.targets.multiclass import formulas
from tests.support.labelling import multiclass


def problem(classes, seed=0):
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(400) % classes)
    counts = random.integers(1, 4, (400, classes)) + 2 * np.eye(classes)[y]  # with many ties
    return y, counts / counts.sum(axis=1, keepdims=True), random.random(400)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_measures_are_scikit_learns(classes):
    y, p, weights = problem(classes)
    guesses, costs, by = p.argmax(axis=1), np.arange(1, classes + 1), {"sample_weight": weights}
    assert formulas.of_decisions(
        formulas.totals(y, guesses, weights, classes), costs
    ) == pytest.approx(
        {
            "balanced_accuracy": metrics.balanced_accuracy_score(y, guesses, **by),
            "macro_f1": metrics.f1_score(y, guesses, average="macro", **by),
            "weighted_accuracy": metrics.accuracy_score(
                y, guesses, sample_weight=weights * costs[y]
            ),
        }
    )
    expected = metrics.roc_auc_score(np.eye(classes)[y], p, **by)
    assert formulas.macro_auc(y, p, weights) == pytest.approx(expected)


def test_precision_and_recall_by_threshold_are_scikit_learns():
    y, p, weights = problem(2)
    points = formulas.by_threshold(y == 1, p[:, 1], weights)
    assert len(points) > 5
    for point in points:
        taken = p[:, 1] >= point["threshold"]
        expected = metrics.precision_recall_fscore_support(
            y, taken, average="binary", sample_weight=weights
        )
        assert (point["precision"], point["recall"]) == pytest.approx(expected[:2])


@pytest.mark.parametrize("classes", [3, 50])
def test_costs_pick_the_least_expected_loss_and_confidence_is_of_that_class(classes):
    p = np.zeros((3, classes), np.float32)
    p[:, :2] = [0.97, 0.03], [0.9, 0.1], [0, 1]
    decision = multiclass([0, 1], classes).target.decision.as_set(None, {"1": 20})
    codes, confidence = decision.decide(Scores.of(p))
    assert codes.tolist() == [0, 1, 1] and confidence == pytest.approx([0.97, 0.1, 1])


def test_a_balanced_decision_turns_at_the_mean_prediction_and_costs_multiply_it():
    p, mean = Scores.of(np.float32([[0.91, 0.09], [0.89, 0.11]])), np.array([0.9, 0.1])
    decision = multiclass([0, 1]).target.decision.as_set("balanced", None, mean)
    assert decision.decide(p)[0].tolist() == [0, 1]
    assert decision.as_set("balanced", {"0": 2}).decide(p)[0].tolist() == [0, 0]
    assert decision.as_set("accuracy", None).costs is None


def test_a_cost_for_no_class_is_refused():
    with pytest.raises(InputError, match="costs names 'fraud', but the classes are 0, 1"):
        multiclass([0, 1]).target.decision.as_set(None, {"fraud": 20})
