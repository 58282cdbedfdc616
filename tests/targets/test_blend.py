import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax
from scipy.stats import binom

from mdrl_scale.targets.multiclass.formulas import wilson_interval
from mdrl_scale.targets.multiclass.link import fit_blend
from mdrl_scale.targets.multiclass.shares import _Likelihood, estimate_shift, reweigh


def drawn_from(probabilities, random):
    return (probabilities.cumsum(axis=1) < random.random((len(probabilities), 1))).sum(axis=1)


@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_the_weights_and_noise_that_made_the_labels_are_found(noise):
    random = np.random.default_rng(0)
    scores = random.normal(size=(3, 6000, 4))
    clean = softmax(3 * scores[0] + scores[1], axis=1)
    blend = fit_blend(scores, drawn_from((1 - noise) * clean + noise / 4, random), np.ones(3))
    np.testing.assert_allclose(blend.weights, [3, 1, 0], atol=0.3)
    assert blend.noise == pytest.approx(noise, abs=0.03)


def test_with_no_held_out_labels_the_weights_are_the_prior():
    blend = fit_blend(np.empty((2, 0, 3)), np.empty(0, int), np.array([3.0, 1.0]))
    assert blend.weights[0] == pytest.approx(3 * blend.weights[1])


def test_an_unbiased_blend_of_one_keeps_its_labels():
    scores = np.random.default_rng(0).normal(size=(1, 200, 3))
    blend = fit_blend(scores, np.zeros(200, int), np.ones(1), biased=False)
    assert (blend.predict(scores).argmax(1) == scores[0].argmax(1)).all()


def posteriors(counts, random, labels=(1, 1)):
    """Of two Gaussian classes, as a model fitted to `labels` of each would give them."""
    truth = np.repeat([0, 1], counts)
    x = random.normal(size=len(truth)) + np.where(truth, 1.5, -1.5)
    return softmax(np.stack([-1.5 * x, 1.5 * x], axis=1) + np.log(labels), axis=1), truth


@pytest.mark.parametrize(("labels", "rows"), [((100, 100), (9500, 500)), ((380, 20), (5000, 5000))])
def test_shares_are_found_when_the_labels_misstate_them(labels, rows):
    random = np.random.default_rng(1)
    held_out, answers = posteriors(labels, random, labels)
    found = estimate_shift(held_out, answers, posteriors(rows, random, labels)[0], np.array(labels))
    np.testing.assert_allclose(found.shares, np.divide(rows, 10_000), atol=0.06)


def shares_found(labels, rows, draws=100):
    random = np.random.default_rng(2)
    shifts = [
        estimate_shift(*posteriors(labels, random), posteriors(rows, random)[0], np.array(labels))
        for _ in range(draws)
    ]
    return np.array([shift.shares[0] for shift in shifts])


def test_chance_seldom_moves_the_shares_far():
    assert np.mean(np.abs(shares_found((10, 10), (500, 500)) - 0.5) < 0.1) >= 0.9


def test_a_model_that_knows_nothing_moves_no_shares_though_unlabelled_rows_score_differently():
    random, y = np.random.default_rng(0), np.arange(60) % 3
    for _ in range(30):
        held_out = softmax(0.6 * random.normal(size=(60, 3)), axis=1)
        unlabelled = softmax(0.6 * random.normal(size=(200, 3)) + [0, 0, 0.5], axis=1)
        shift = estimate_shift(held_out, y, unlabelled, np.full(3, 20))
        assert shift.shares[2] < unlabelled[:, 2].mean() + 0.15


def test_twenty_even_labels_reveal_a_rare_class():
    assert np.mean(shares_found((10, 10), (900, 100)) > 0.75) >= 0.9


@pytest.mark.parametrize(("spread", "left"), [(0.1, 0.0), (0.4, 0.75)])
def test_many_classes_totals_lose_the_spread_that_chance_explains(spread, left):
    """With five labels each, that is a variance of 0.04 in their logarithms."""
    logs = np.tile([-spread, spread], 10)
    sure = 0.8 * np.eye(20) + 0.01
    rows = np.repeat(sure, np.rint(500 * (softmax(logs) - 0.01) / 0.8 * 20).astype(int), axis=0)
    shift = estimate_shift(sure, np.arange(20), rows, np.full(20, 5))
    np.testing.assert_allclose(shift.shares, softmax(left * logs), rtol=0.02)
    np.testing.assert_allclose(reweigh(rows, shift.ratio).mean(axis=0), shift.shares, rtol=0.02)


def test_the_slope_of_the_posterior_is_its_derivative():
    random = np.random.default_rng(0)
    held_out, unlabelled = (np.log(random.dirichlet(np.ones(4), rows)) for rows in (30, 200))
    likelihood = _Likelihood(held_out, np.arange(30) % 4, unlabelled, np.log([0.1, 0.2, 0.3, 0.4]))
    prior, bias = (random.normal(size=4), np.eye(4) - 0.25), random.normal(size=4)
    expected = approx_fprime(bias, lambda at: likelihood._posterior(at, *prior)[0], 1e-7)
    np.testing.assert_allclose(likelihood._posterior(bias, *prior)[1], expected, atol=1e-3)


def test_held_out_rows_of_one_class_move_neither_weights_nor_probabilities():
    scores = np.stack([np.tile([1.0, -1.0], (50, 1)), np.zeros((50, 2))])
    blend = fit_blend(scores, np.zeros(50, int), np.ones(2))
    assert blend.weights[0] == blend.weights[1]
    others = np.repeat([[0.9, 0.1], [0.1, 0.9]], [25, 75], axis=0)
    shift = estimate_shift(blend.predict(scores), np.zeros(50, int), others, np.array([50, 1]))
    np.testing.assert_allclose([shift.ratio, shift.shares], [[1, 1], [0.3, 0.7]])


def test_reweighing_is_bayes_rule():
    np.testing.assert_allclose(reweigh(np.array([[0.2, 0.8]]), np.array([4.0, 1.0])), [[0.5, 0.5]])


def test_a_power_softens_the_odds():
    np.testing.assert_allclose(reweigh(np.array([[0.1, 0.9]]), np.ones(2), 0.5), [[0.25, 0.75]])


@pytest.mark.parametrize(("accuracy", "count"), [(0.6, 20), (0.9, 100), (0.99, 300)])
def test_the_interval_covers_at_least_95_percent(accuracy, count):
    ends = np.array([wilson_interval(right / count, count) for right in range(count + 1)])
    inside = (ends[:, 0] <= accuracy) & (accuracy <= ends[:, 1])
    assert 0.95 <= binom.pmf(np.arange(count + 1), count, accuracy)[inside].sum() < 0.995
