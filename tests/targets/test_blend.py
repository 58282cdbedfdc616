import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom

from mdrl_scale.targets.multiclass.blend import fit_blend
from mdrl_scale.targets.multiclass.metrics import wilson_interval
from mdrl_scale.targets.multiclass.shares import estimate_shares, reweigh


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


def posteriors(counts, random):
    """Of two Gaussian classes, as a model fitted to even labels would give them."""
    truth = np.repeat([0, 1], counts)
    x = random.normal(size=len(truth)) + np.where(truth, 1.5, -1.5)
    return softmax(np.stack([-1.5 * x, 1.5 * x], axis=1), axis=1), truth


@pytest.mark.parametrize(("labels", "rows"), [((100, 100), (9500, 500)), ((380, 20), (5000, 5000))])
def test_shares_are_found_when_the_labels_misstate_them(labels, rows):
    random = np.random.default_rng(1)
    held_out, answers = posteriors(labels, random)
    found = estimate_shares(
        held_out, answers, posteriors(rows, random)[0], np.divide(labels, sum(labels))
    )
    np.testing.assert_allclose(found, np.divide(rows, 10_000), atol=0.06)


def test_chance_seldom_moves_the_shares():
    random, even = np.random.default_rng(2), np.array([0.5, 0.5])
    found = [
        estimate_shares(*posteriors((10, 10), random), posteriors((500, 500), random)[0], even)[0]
        for _ in range(100)
    ]
    assert np.mean(np.isclose(found, 0.5)) >= 0.95


def test_reweighing_is_bayes_rule():
    np.testing.assert_allclose(reweigh(np.array([[0.2, 0.8]]), np.array([4.0, 1.0])), [[0.5, 0.5]])


@pytest.mark.parametrize(("accuracy", "count"), [(0.6, 20), (0.9, 100), (0.99, 300)])
def test_the_interval_covers_at_least_95_percent(accuracy, count):
    ends = np.array([wilson_interval(right / count, count) for right in range(count + 1)])
    inside = (ends[:, 0] <= accuracy) & (accuracy <= ends[:, 1])
    assert 0.95 <= binom.pmf(np.arange(count + 1), count, accuracy)[inside].sum() < 0.995
