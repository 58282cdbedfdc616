"""The scale, blend and intervals of a number a row."""

import numpy as np
import pytest
from scipy import stats

from mdrl_scale.config import AcceptSettings
from mdrl_scale.labels.labels import Labels
from mdrl_scale.targets import Audit, HeldOut, Scores
from mdrl_scale.targets.regression.decision import ExpectedValue
from mdrl_scale.targets.regression.encoding import Numbers
from mdrl_scale.targets.regression.power import PowerScale
from mdrl_scale.targets.scalers import NumberScaler

SHAPES = {
    "normal": lambda z: 1e9 + z,
    "tiny": lambda z: 1e-12 * z,
    "lognormal": lambda z: np.exp(1.5 * z),
    "skewed to the left": lambda z: 100 - np.exp(z),
    "counts": lambda z: np.floor(np.exp(1.5 + z)),
}


def valued(values):
    return Labels.of(values, np.empty(0), "regression")


@pytest.mark.parametrize("shape", SHAPES)
def test_the_scale_is_symmetric_standard_and_undone(shape):
    values = SHAPES[shape](np.random.default_rng(0).normal(size=2000))
    scale = PowerScale.fit(values)
    scaled = scale.forward(values)
    assert abs(stats.skew(scaled)) < 0.5
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=1e-5)
    np.testing.assert_allclose(scale.inverse(scaled), values, 1e-9, 1e-9 * values.std())


def test_the_scale_is_yeo_and_johnsons():
    values = np.linspace(-3, 5, 17)
    for power in 0, 0.4, 2:
        np.testing.assert_allclose(
            PowerScale(power=power).forward(values), stats.yeojohnson(values, power)
        )


def test_the_value_is_the_mean_and_not_the_median():
    decision = ExpectedValue(Numbers(PowerScale(power=0), np.empty(0), np.zeros(1, bool)), 1.0)
    value = decision.decide(Scores(np.array([[4, 0.6]], np.float32), 2))[0]
    assert value == pytest.approx(np.exp(4 + 0.6**2 / 2) - 1, rel=1e-3)


def members_of(*scores):
    unscaled = NumberScaler(None, np.zeros(1), np.ones(1), softens=False)
    return np.stack([unscaled(one[:, None].astype(np.float32)) for one in scores])


def test_the_blend_is_least_squares_and_knows_where_it_errs():
    a, b, noise, errors = np.random.default_rng(0).normal(size=(4, 5000))
    signal = 0.8 * a + 0.4 * b
    labels = valued(signal + 0.3 * np.exp(0.1 * signal) * errors)
    members = members_of(a, b, noise)
    blend = labels.target.link.fit_blend(members, labels.values, np.ones(3), True)
    np.testing.assert_allclose(blend.weights * labels.values.std(), [0.8, 0.4, 0], atol=0.02)
    deviations = blend.predict(members)[:, 1] * labels.values.std()
    assert np.median(np.abs(deviations / (0.3 * np.exp(0.1 * signal)) - 1)) < 0.05


def calibrated(values, predictions, count, audit=None):
    held_out = HeldOut(np.arange(count), predictions[:count], np.ones(1), audit=audit)
    labels = valued(values)
    return labels.with_decision(
        labels.target.decision.calibrated(labels, held_out, AcceptSettings())
    )


@pytest.mark.parametrize("count", [9, 29, 199])
def test_the_interval_holds_nine_in_ten_whatever_the_errors_are(count):
    random, shares = np.random.default_rng(0), []
    predictions = np.tile(np.float32([0.3, 0.01]), (count + 100, 1))  # biased, and far too sure
    for _ in range(300):
        labels = calibrated(random.standard_t(2, count + 100), predictions, count)
        new = labels.take(slice(count, None))
        shares.append(new.target.measures.all_of(new, predictions[count:]))
    assert np.mean([one["interval_coverage"] for one in shares]) == pytest.approx(0.9, abs=0.015)


def test_an_audit_sets_the_interval_in_place_of_cross_validation():
    values = np.random.default_rng(0).normal(size=400)
    scaled = valued(values).target.encoding.scale.forward(values)
    gaps = np.repeat([0.5, 2.0], 200)
    predictions = np.column_stack([scaled + gaps, np.ones(400)])
    audit = Audit(np.arange(200, 400), predictions[200:], 0.5, 0, 0)
    plain, audited = (
        calibrated(values, predictions, 200, one).target.decision for one in (None, audit)
    )
    assert (plain.reach, audited.reach) == pytest.approx((0.5, 2))
    # It must still be able to judge the confidences.
    assert (
        plain.chance(valued(values), predictions) == audited.chance(valued(values), predictions)
    ).all()


@pytest.mark.parametrize("values", [[1, 2], [0] * 50 + [7], [0] + [7] * 50, [0, 1, 2] * 30])
def test_there_are_always_two_ranges_with_labels(values):
    counts = valued(np.array(values, float)).counts
    assert len(counts) >= 2 and counts.all() and counts.sum() == len(values)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_wild_label_leaves_the_tolerance(shape):
    values = SHAPES[shape](np.random.default_rng(0).normal(size=300))
    clean, values[7] = valued(values.copy()), values.min() - 1000 * np.ptp(values)
    if shape == "skewed to the left":  # its own tail lies on that side
        values[7] = 99_999
    assert valued(values).target.decision.tolerance == pytest.approx(
        clean.target.decision.tolerance, rel=0.2
    )
