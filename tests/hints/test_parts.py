"""The parts of the label model, against closed forms and scikit-learn."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import Ridge

from mdrl_scale.hints.kernel import Kernel
from mdrl_scale.hints.neighbourhoods import _PENALTY, LeaveOneOut
from mdrl_scale.hints.odds import Odds
from mdrl_scale.hints.screening import names_agree
from mdrl_scale.hints.sources import Confusions, Tally
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods.kernel_ridge import KernelRidge
from tests.support.labelling import multiclass
from tests.support.votes import noisy, votes_of


def confusions(votes, labels, shares):
    odds = Odds(labels.target.encoding.one_hot)
    unseen = Confusions.unseen(votes, votes.named.mean(axis=0), np.array(shares), odds)
    return Tally(unseen, votes, labels)


def test_each_row_is_predicted_as_by_a_regression_that_never_saw_it():
    random = np.random.default_rng(0)
    basis, targets = random.normal(size=(2, 30, 4)).astype(np.float32)
    weights = random.uniform(1, 5, 30).astype(np.float32)
    found = LeaveOneOut(basis, weights)(targets)
    for row in range(30):
        others, ridge = np.arange(30) != row, Ridge(_PENALTY * 30, fit_intercept=False)
        ridge.fit(basis[others], targets[others], weights[others])
        np.testing.assert_allclose(found[row], ridge.predict(basis[[row]])[0], atol=1e-4)


def test_the_stored_regression_repeats_smooth_scores_on_other_rows():
    points = np.random.default_rng(0).normal(size=(1700, 2)).astype(np.float32)
    scores = np.sin(points)
    found = KernelRidge().scores(points[1500:], Kernel(points[:1500]).imitate(scores[:1500]))
    assert np.abs(found - scores[1500:]).mean() < 0.02


@pytest.mark.parametrize("compete", [True, False])
def test_shifted_logits_have_the_shares(compete):
    logits, shares = np.random.default_rng(0).normal(size=(500, 3)), np.array([0.7, 0.25, 0.05])
    found = Odds(compete).probabilities(Odds(compete).with_shares(logits, shares))
    np.testing.assert_allclose(found.mean(axis=0), shares, atol=1e-3)


def test_with_many_true_labels_a_vote_moves_a_row_by_bayes_rule():
    random, shares = np.random.default_rng(0), np.array([0.6, 0.3, 0.1])
    confusion = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.4, 0.1, 0.5]])
    truth = random.choice(3, 60_000, p=shares)
    said = (random.random((len(truth), 1)) > confusion[truth].cumsum(axis=1)).sum(axis=1)
    tally = confusions(votes_of([said], 3), multiclass(truth), shares)
    prior = np.array([0.2, 0.2, 0.6])
    expected = prior * confusion.T
    found = Odds(True).moved(prior, tally.confusions.evidence())
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=0.015)


def test_a_tag_is_moved_by_being_named_and_by_being_left_out():
    random, shares = np.random.default_rng(0), np.array([0.3, 0.1])
    truth = random.random((60_000, 2)) < shares
    said = random.random(truth.shape) < np.where(truth, 0.7, 0.05)
    labels = Labels.of(truth.astype(np.int8), np.array(["a", "b"]), "multilabel")
    found = expit(logit(shares) + confusions(votes_of([said], 2), labels, shares).evidence)
    expected = expit(logit(shares) + np.log(np.where(said, 0.7 / 0.05, 0.3 / 0.95)))
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_copies_of_a_rule_say_no_more_than_the_rule():
    truth = np.arange(300) % 3
    rule = np.where(noisy(truth, 0.8, 0) == 1, 1, -1)
    once, thrice = (
        confusions(votes_of([rule] * count, 3), multiclass(truth), [1 / 3] * 3).evidence
        for count in (1, 3)
    )
    assert once[rule == 1, 1].min() > 0.5
    np.testing.assert_allclose(thrice, once, atol=1e-5)


def test_a_held_out_label_does_not_vouch_for_its_own_vote():
    truth, rule = np.arange(30) % 3, np.where(np.arange(30) < 2, 0, -1)
    votes, shares, line = votes_of([rule], 3), [1 / 3] * 3, np.array([0])
    with_it = confusions(votes, multiclass(truth), shares).confusions
    # One label of another class is left, beside a prior of three rows at a precision of 7/9.
    expected = (np.array([0, 1, 0]) + 3 * np.array([7, 1, 1]) / 9) / 4
    np.testing.assert_allclose(with_it.truth_given(line, np.eye(3)[:1])[0], expected)


def test_names_that_mean_nothing_do_not_agree_with_the_labels():
    random, y = np.random.default_rng(0), np.tile([0, 1], 10)
    assert sum(names_agree(random.normal(size=(20, 2)), y) for _ in range(500)) <= 2
    assert names_agree(random.normal(size=(20, 2)) + 4 * np.eye(2)[y], y)
