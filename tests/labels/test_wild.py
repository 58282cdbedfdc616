"""Slips and codes are found among a regression's labels, and real values are left alone."""

import numpy as np
import pytest

from mdrl_scale.labels.screening.wild import wild_values

SEEDS = range(10)

# Each makes values from a generator, what the features say, and noise.
ORDINARY = {
    "narrow": lambda rng, signal, noise: 450 + 16 * signal + 4 * noise,
    "prices": lambda rng, signal, noise: 2e5 * np.exp(0.5 * signal + 0.2 * noise),
    "counts": lambda rng, signal, noise: np.ceil(rng.gamma(2, 60 * np.exp(0.4 * signal))),
    "centred": lambda rng, signal, noise: 10 * signal + 3 * noise,
    "ratings": lambda rng, signal, noise: np.round(3.8 + signal + noise / 2).clip(1, 5),
    "rare_events": lambda rng, signal, noise: rng.poisson(np.exp(0.8 * signal - 0.5)),
    "capped": lambda rng, signal, noise: (50 + 20 * signal + 20 * noise).clip(-5, 70),
    "often_zero": lambda rng, signal, noise: (noise > -0.5) * 100 * np.exp(signal / 2),
    "two_modes": lambda rng, signal, noise: 50 + signal + 15 * (noise > 0.5),
    "overdrafts": lambda rng, signal, noise: (
        np.select([noise < -1.4, noise < -1.1], [-300, 0], 1500) * rng.exponential(size=len(noise))
    ),
}
HEAVY = {
    "lognormal": lambda rng, signal, noise: np.exp(1.6 * signal + 1.2 * noise),
    "lognormal_noise": lambda rng, signal, noise: np.exp(1.5 * noise),
    "pareto": lambda rng, signal, noise: 1 + rng.pareto(1.2, len(noise)),
    "student": lambda rng, signal, noise: signal + rng.standard_t(3, len(noise)),
    "mostly_zero": lambda rng, signal, noise: (noise > 1.2) * np.exp(1.4 * signal),
}


def table(kind, rows, seed, columns=6):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rows, columns)).astype(np.float32)
    signal = points[:, :3].sum(axis=1) / np.sqrt(3)
    values = (ORDINARY | HEAVY)[kind](rng, signal, rng.normal(size=rows))
    return points, values.astype(np.float64)


def found(points, values):
    return np.flatnonzero(wild_values(points, values, 0)).tolist()


@pytest.mark.parametrize("rows", [25, 200])
@pytest.mark.parametrize(
    ("kind", "factor", "slips"),
    [
        ("narrow", 10, 1),
        ("narrow", 0.1, 1),
        ("narrow", -1, 1),
        ("narrow", 2.2, 3),
        ("narrow", [10, 1000, 0.1], 3),
        ("prices", 100, 1),
        ("prices", 1000, 3),
        ("counts", 1000, 2),
        ("ratings", 10, 1),
    ],
)
def test_slips_are_found(kind, factor, slips, rows):
    right = 0
    for seed in SEEDS:
        points, values = table(kind, rows, seed)
        values[:slips] *= factor
        right += found(points, values) == list(range(slips))
    assert right >= 9


@pytest.mark.parametrize(("rows", "coded"), [(30, 9), (200, 6), (200, 60)])
@pytest.mark.parametrize(
    ("kind", "codes"),
    [
        ("narrow", [-999]),
        ("narrow", [0]),
        ("narrow", [-999, 9999]),
        ("centred", [-999, -9999]),
        ("prices", [-1]),
        ("counts", [-1]),
        ("counts", [9999]),
        ("ratings", [99]),
        ("often_zero", [-999]),
    ],
)
def test_codes_are_found(kind, codes, rows, coded):
    right = 0
    for seed in range(5):
        points, values = table(kind, rows, seed)
        values[:coded] = np.resize(codes, coded)
        right += found(points, values) == list(range(coded))
    assert right >= 4


def test_a_negative_code_is_found_though_one_branch_wrote_it():
    points, values = table("narrow", 200, 0)
    points[:, 5] = np.arange(200) < 30
    values[:30] = -999
    assert found(points, values) == list(range(30))


def test_a_code_does_not_hide_a_slip():
    points, values = table("narrow", 200, 0)
    values[:40], values[40] = 99999, 0
    assert found(points, values) == list(range(41))


def test_many_slips_are_found_though_they_leave_no_gap():
    points, values = table("centred", 3000, 0)
    values[:90] *= 100
    wild = wild_values(points, values, 0)
    assert wild[np.abs(values) > 200].all()
    assert not wild[90:].any()


@pytest.mark.parametrize("rows", [30, 200, 3000])
@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_values_are_left_alone(kind, rows):
    assert sum(bool(found(*table(kind, rows, seed))) for seed in SEEDS) <= (rows < 100)


@pytest.mark.parametrize("kind", HEAVY)
def test_a_heavy_tail_seldom_loses_a_row(kind):
    lost = [len(found(*table(kind, rows, seed))) for rows in (50, 200, 3000) for seed in SEEDS]
    assert np.count_nonzero(lost) <= 3
    assert max(lost) <= 3


@pytest.mark.parametrize("segment", ["column", "middle", "embedding", "flat_price"])
def test_far_values_stay_only_if_the_features_explain_them(segment):
    points, values = table("narrow", 300, 0, columns=128 if segment == "embedding" else 6)
    if segment == "embedding":
        points[:12] += 0.7 * np.random.default_rng(1).standard_normal(128, np.float32)
    elif segment == "middle":
        points[:, 5] += np.sign(points[:, 5])
        points[:12, 5] = 0
    else:
        points[:, 5] = np.arange(300) < 12
    values[:12] = 5000 if segment == "flat_price" else 10 * values[:12]
    assert found(points, values) == []
    assert found(points[::-1], values) == list(range(12))


def test_one_far_value_stays_if_its_features_are_as_far_out():
    points, values = table("centred", 200, 0)
    values[0] = 600
    assert found(points, values) == [0]
    points[0, :3] = 35
    assert found(points, values) == []


@pytest.mark.parametrize("values", [[1, 1e9], [1, 2, 3, 1e9], [7] * 50, [0] * 45 + [1] * 5])
def test_nothing_is_wild_without_a_spread_to_judge_by(values):
    assert found(np.zeros((len(values), 2), np.float32), np.array(values, float)) == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [0, 3])
@pytest.mark.parametrize("code", [9999, 3.4e38, -1.7e308, np.inf])
def test_blank_features_and_huge_codes_are_handled(code, columns):
    values = table("narrow", 100, 0)[1]
    values[:2] = code
    assert found(np.zeros((100, columns), np.float32), values) == [0, 1]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_neither_the_unit_nor_the_order_matters(unit):
    points, values = table("prices", 200, 0)
    values[:2] *= 100
    assert found(points[::-1], unit * values[::-1]) == [198, 199]
