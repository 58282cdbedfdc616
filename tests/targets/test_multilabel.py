"""The blend, thresholds and measures of several labels a row."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn import metrics

from mdrl_scale.config import AcceptSettings
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.targets import HeldOut, Scores
from mdrl_scale.targets.multilabel import link
from mdrl_scale.targets.multilabel.thresholds import tuned_thresholds


def drawn(rows=4000, offsets=(0, -1.5, -3), seed=0):
    """Scores, the true probabilities that they stand for, and labels drawn from those."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=(rows, len(offsets)))
    chances = expit(2 * scores + offsets)
    return scores.astype(np.float32), chances, (random.random(chances.shape) < chances).astype("i1")


def tagged(y):
    return Labels.of(np.asarray(y, np.int8), np.arange(len(y[0])), "multilabel")


def fit_blend(y, scores, prior):
    return tagged(y).target.link.fit_blend(scores, y, prior, True)


def measures(y, chances):
    return tagged(y).target.measures.all_of(tagged(y), chances)


def test_the_blend_finds_the_true_probabilities_and_ignores_noise():
    scores, chances, y = drawn()
    y[::3, 1] = -1
    members = np.stack([scores, drawn(seed=1)[0]])
    found = fit_blend(y, members, np.ones(2))
    assert found.weights[1] < 0.05 * found.weights[0]
    assert np.abs(found.predict(members) - chances).mean() < 0.015


def test_the_blend_learns_that_labels_exclude_each_other():
    random = np.random.default_rng(0)
    y = np.eye(4, dtype=np.int8)[random.integers(4, size=2000)]
    scores = (1.5 * y + random.normal(size=y.shape)).astype(np.float32)[None]
    found = fit_blend(y, scores, np.ones(1))
    assert found.rivalry > 0.3
    assert found.predict(scores).sum(axis=1).std() < 0.25


def test_the_blends_gradient(monkeypatch):
    scores, _, y = drawn(60)
    y[::4, 0], minimise, gaps = -1, link.minimize, []

    def checked(loss, start, **options):
        point = start + np.linspace(0.1, 0.9, len(start))
        gaps.append(loss(point)[1] - approx_fprime(point, lambda at: loss(at)[0], 1e-3))
        return minimise(loss, start, **options)

    monkeypatch.setattr(link, "minimize", checked)
    fit_blend(y, np.stack([scores, scores**2]), np.array([1.0, 3.0]))
    assert np.abs(gaps).max() < 0.1


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_the_thresholds_are_as_good_as_any_on_new_rows(average):
    (_, fitted, y), (_, new, truth) = drawn(), drawn(20_000, seed=1)
    thresholds = tuned_thresholds(fitted, y, average == "macro")
    grid = np.linspace(0.1, 0.7, 13)
    tried = [metrics.f1_score(truth, new >= t, average=average) for t in grid]
    assert metrics.f1_score(truth, new >= thresholds, average=average) > max(tried) - 0.003


def test_a_costly_label_is_given_at_lower_odds():
    plain = tagged(drawn(20)[2]).target.decision
    costly = plain.as_set(None, {"1": 4.0})
    odds = [one.thresholds / (1 - one.thresholds) for one in (plain, costly)]
    np.testing.assert_allclose(odds[0] / odds[1], [1, 4, 1])


def test_the_measures_are_scikit_learns():
    _, chances, y = drawn(300)
    chosen = tagged(y).target.decision.decide(Scores(chances, 3))[0]
    expected = {
        "micro_f1": metrics.f1_score(y, chosen, average="micro"),
        "macro_f1": metrics.f1_score(y, chosen, average="macro"),
        "mean_average_precision": metrics.average_precision_score(y, chances),
        "exact_match": metrics.accuracy_score(y, chosen),
    }
    assert measures(y, chances) == pytest.approx(expected)
    y[:100, 0] = -1
    known = y >= 0
    assert tagged(y).score(chances) == pytest.approx(metrics.f1_score(y[known], chosen[known]))


def test_rows_are_apart_by_jaccards_distance_over_the_cells_known_of_both():
    y = [[1, 1, 0], [1, 0, 0], [0, 0, 0], [1, -1, -1], [-1, -1, 1]]
    gaps = tagged(y).gaps(np.arange(5))
    np.testing.assert_allclose(gaps[0], [0, 0.5, 1, 0, 1])
    assert gaps[2, 2] == 0 and gaps[3, 4] == 0.5 and (gaps == gaps.T).all()


def test_columns_with_the_same_known_rows_form_one_part():
    labels = tagged([[1, -1, 0], [0, 1, 1], [-1, 0, -1], [-1, -1, -1]])
    parts = labels.target.encoding.parts(labels)
    found = {tuple(columns): part.labelled.tolist() for columns, part in parts}
    assert found == {(0, 2): [True, True, False, False], (1,): [False, True, True, False]}


def calibrated(chances, y):
    held_out = HeldOut(np.arange(len(y)), chances, np.ones(1))
    decision = tagged(y).target.decision.calibrated(tagged(y), held_out, AcceptSettings())
    return tagged(y).with_decision(decision), held_out


def test_the_confidence_allows_for_labels_that_err_together():
    chances, y = (np.tile(one, 5) for one in drawn(offsets=[0])[1:])
    fitted = calibrated(chances, y)[0]
    chosen, confidence = fitted.target.decision.decide(Scores(chances, 5))
    for rows in np.array_split(np.argsort(confidence), 4):
        assert confidence[rows].mean() == pytest.approx(fitted.right(chosen)[rows].mean(), abs=0.06)
    assert (fitted.target.decision.decide(Scores(y.astype(np.float32), 5))[1] == 1).all()


def estimates(chances, y):
    fitted, held_out = calibrated(chances, y)
    return fitted, fitted.target.measures.of_run(
        fitted, Scores(chances, y.shape[1]), {}, held_out, None, Job()
    )


def test_tuned_thresholds_do_not_flatter_the_estimate():
    gaps, (_, new, truth) = [], drawn(20_000, [-4] * 30, seed=99)
    for seed in range(20):
        fitted, found = estimates(*drawn(100, [-4] * 30, seed)[1:])
        chosen = (new >= fitted.target.decision.thresholds).ravel()
        gaps.append(
            found["estimated_micro_f1"]
            - 2 * chosen @ truth.ravel().astype(int) / (chosen.sum() + truth.sum())
        )
    assert abs(np.mean(gaps)) < 0.015


def test_a_few_rows_with_no_mistake_prove_no_perfection():
    y = drawn(60)[2]
    found = estimates(y.clip(0.01, 0.99), y)[1]
    assert found["estimated_micro_f1_interval"] == pytest.approx([0.95, 1])


def test_a_row_is_wholly_right_only_if_it_is_wholly_known():
    chances = np.full((3, 2), 0.9)
    assert measures([[1, -1], [1, 1], [1, 0]], chances)["exact_match"] == 0.5
    assert measures([[1, -1], [-1, 1], [0, -1]], chances)["exact_match"] is None
