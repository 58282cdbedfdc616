"""Copies among the labelled rows count once, and rows of one group are held out together."""

import numpy as np
import pandas as pd
import pytest

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.errors import InputError
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.screening.copies import copy_sets
from mdrl_scale.runtime.job import Job
from mdrl_scale.targets import HeldOut
from tests.support.content import texts
from tests.support.labelling import QUICK, clusters, predictions, saved, task
from tests.support.ranks import on_ranks
from tests.support.targets import tagged, valued

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TASKS = {
    "accuracy": lambda seed: clusters((200, 200), apart=1.5, per_class=40, seed=seed),
    "micro_f1": lambda seed: tagged(seed=seed),
    "r2": lambda seed: valued(seed=seed, noise=1.0),
}


def sets_of(labelled, unlabelled, labels=None):
    labels = np.zeros(len(labelled)) if labels is None else labels
    return copy_sets(labelled.astype(np.float32), labels, unlabelled.astype(np.float32), Job())


@pytest.mark.parametrize("width", [3, 10, 100])
@pytest.mark.parametrize("jitter", [0, 0.005])
@pytest.mark.parametrize("others", [0, 2000])
def test_each_copy_is_traced_to_its_row(width, jitter, others):
    random = np.random.default_rng(width)
    points, source = random.normal(size=(100, width)), random.integers(60, size=150)
    copies = points[source] + jitter * random.normal(size=(150, width))
    found = sets_of(np.vstack([points, copies]), random.normal(size=(others, width)))
    assert np.mean(found == np.append(np.arange(100), source)) > 0.98


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("width", [1, 2, 5, 50])
@pytest.mark.parametrize("others", [0, 2000])
def test_distinct_rows_are_no_copies_even_where_a_region_is_wholly_labelled(seed, width, others):
    points = np.random.default_rng(seed).normal(size=(150 + others, width))
    points = points[np.argsort(points[:, 0])] if seed % 2 else points
    # Rounding may merge a pair on a line.
    assert len(set(sets_of(points[:150], points[150:]))) >= 150 - 4 * (width == 1)


@pytest.mark.parametrize("others", [0, 30, 2000])
def test_equal_rows_are_natural_among_few_values_unless_the_export_is_repeated(others):
    points = np.random.default_rng(0).integers(3, size=(200 + others, 3))
    assert len(set(sets_of(points[:200], points[200:]))) == 200
    assert len(set(sets_of(np.tile(points[:200], (2, 1)), points[200:]))) == 200


def test_twins_that_are_as_common_among_unlabelled_rows_all_count():
    random = np.random.default_rng(0)
    points = random.permutation(
        random.normal(size=(1000, 5)).repeat(random.integers(1, 3, 1000), axis=0)
    )
    assert len(set(sets_of(points[:1000], points[1000:]))) == 1000


def test_a_table_of_few_values_keeps_its_frequencies():
    random = np.random.default_rng(0)
    X = random.integers(2, size=(1500, 3))
    rule = X[:, 0] ^ X[:, 1]
    truth = np.where(random.random(1500) < 0.15, 1 - rule, rule)
    model = MDRLClassifier(**QUICK).fit(X, np.where(np.arange(1500) < 300, truth, -1))
    assert model.metrics_["copies"] == 0 and (model.transduction_ == rule)[300:].all()
    assert model.metrics_["estimated_accuracy"] == pytest.approx(0.85, abs=0.05)


@pytest.mark.parametrize(("seed", "jitter"), [(0, 0), (1, 0.01)])
@pytest.mark.parametrize("measure", TASKS)
def test_repeating_and_reordering_rows_changes_neither_labels_nor_estimate(measure, seed, jitter):
    X, y, _ = TASKS[measure](seed)
    random, estimator = (
        np.random.default_rng(seed),
        MDRLRegressor if measure == "r2" else MDRLClassifier,
    )
    labelled = np.flatnonzero(y.reshape(len(y), -1)[:, 0] >= 0)
    source = np.append(np.arange(len(y)), labelled.repeat(random.integers(4, size=len(labelled))))
    noise = (
        jitter * random.normal(size=X[source].shape) * (np.arange(len(source)) >= len(y))[:, None]
    )
    order = random.permutation(len(source))
    once = estimator(**QUICK).fit(X, y)
    again = estimator(**QUICK).fit((X[source] + noise)[order], y[source][order])

    assert again.metrics_["copies"] == len(source) - len(y)
    found, expected = again.transduction_[np.argsort(order)], once.transduction_[source]
    np.testing.assert_array_equal(found[len(y) :], y[source[len(y) :]])
    assert np.mean(np.abs(found - expected) < (0.5 if measure == "r2" else 1)) > 0.93
    (low, high), ends = (one.metrics_[f"estimated_{measure}_interval"] for one in (once, again))
    assert ends == pytest.approx([low, high], abs=(high - low) / 2)


@pytest.mark.parametrize("items", [2, 30])
def test_rows_that_a_join_repeated_count_once_whatever_it_added(items):
    X, y, _ = clusters((300, 300), apart=1.0, per_class=50, width=3)
    random = np.random.default_rng(0)
    rows = np.arange(600).repeat(random.integers(1, 6, 600))
    added = {
        "item": random.integers(items, size=len(rows)).astype(str),
        "amount": random.normal(size=len(rows)),
    }
    frame = pd.DataFrame(X[rows], columns=list("abc")).assign(**added)
    metrics = MDRLClassifier(**QUICK).fit(frame, y[rows]).metrics_
    assert metrics["copies"] == (y[rows] >= 0).sum() - 100
    assert metrics["estimated_accuracy"] < 0.85  # the best possible is 76%


def test_copies_of_texts_count_once(tiny):
    body, label, _ = texts(150, per_class=10)
    rows = [row for row, one in enumerate(label) if one]
    once = MDRLClassifier(**QUICK, backbone=tiny).fit(body, label)
    twice = MDRLClassifier(**QUICK, backbone=tiny)
    twice.fit([*body, *(body[row] for row in rows)], [*label, *(label[row] for row in rows)])
    assert twice.metrics_["copies"] == len(rows)
    np.testing.assert_array_equal(twice.transduction_[:150], once.transduction_)


def test_copies_that_disagree_keep_their_labels_and_a_partly_known_one_is_predicted():
    X, y, _ = tagged()
    X, y = np.vstack([X, X[:2]]), np.vstack([y, 1 - y[0], [y[1, 0], -1, -1]])
    model = MDRLClassifier(**QUICK).fit(X, y)
    assert model.metrics_["copies"] == 1
    np.testing.assert_array_equal(model.transduction_[-2:], [y[-2], y[1]])


def test_a_copy_of_a_classs_only_label_does_not_judge_it():
    X, y, _ = clusters(per_class=1)
    model = MDRLClassifier(**QUICK).fit(np.vstack([X, X[y >= 0]]), np.append(y, y[y >= 0]))
    assert model.metrics_["estimated_accuracy"] is None and not model.accept_[:300][y < 0].any()


def customers(seed=0):
    """Each customer's rows lie together, and share a class that the features only hint at."""
    random, customer = np.random.default_rng(seed), np.arange(200).repeat(6)
    centres = random.normal(size=(200, 6))
    truth = (centres[:, 0] + 1.5 * random.normal(size=200) > 0).astype(int)[customer]
    X = centres[customer] + 0.45 * random.normal(size=(1200, 6))
    return X, np.where(customer < 50, truth, -1), truth, customer


def test_groups_make_the_estimate_that_of_new_customers():
    X, y, truth, customer = customers()
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(customer=customer)
    model = MDRLClassifier(**QUICK).fit(frame, y, groups="customer")
    low, high = model.metrics_["estimated_accuracy_interval"]
    assert low < np.mean((model.transduction_ == truth)[y < 0]) < high and high - low > 0.14
    assert model.metrics_["unknown"]["share"] == 0 and model.covered_.all()
    assert "customer" not in model.feature_names_in_ and len(model.predict(frame)) == len(frame)


@pytest.mark.parametrize("seed", range(20))
def test_a_group_lies_in_one_fold_and_every_fold_can_learn_each_class(seed):
    random = np.random.default_rng(seed)
    y, groups = random.integers(-1, 8, 60), random.integers(random.integers(2, 30), size=60)
    folds = Labels.of(y, np.arange(8), groups=groups).folds(5, seed)
    held = folds >= 0
    assert held.any() and not held[y < 0].any()
    assert all(len(set(folds[held & (groups == one)])) <= 1 for one in groups)
    assert all(set(y[folds == one]) <= set(y[folds != one]) for one in set(folds[held]))


def test_groups_that_err_as_one_count_once_and_independent_rows_each():
    random, groups, weights = (
        np.random.default_rng(0),
        np.arange(400).repeat(5),
        np.full(2000, 1 / 2000),
    )
    held_out = HeldOut(groups, groups, weights, groups=groups)
    assert held_out.design_effect(random.random(400)[groups], weights) == pytest.approx(5)
    assert held_out.design_effect(random.random(2000), weights) == pytest.approx(1, abs=0.15)


def test_labels_of_a_single_group_are_refused():
    X, y, _ = clusters()
    with pytest.raises(InputError, match="of one group"):
        MDRLClassifier(**QUICK).fit(X, y, groups=(y >= 0) * 1)


def on_rank(ranks, output, data):
    return task(output, ranks, data=data)["copies"]


@pytest.mark.slow
def test_two_ranks_count_copies_and_groups_as_one_does(tmp_path):
    X, y, _, customer = customers()
    rows = np.append(np.arange(1200), np.arange(300))
    np.savez(tmp_path / "rows.npz", X=X[rows], customer=customer[rows])
    data = saved(tmp_path, labels=y[rows]) | {
        "path": str(tmp_path / "rows.npz"),
        "group": "customer",
    }
    copies = task(tmp_path / "one", data=data)["copies"]
    assert on_ranks(2, on_rank, tmp_path / "two", data) == [copies] * 2 and copies >= 300
    one, two = (predictions(tmp_path / name) for name in ("one", "two"))
    assert np.mean(one["label"] == two["label"]) > 0.99 and (two["source"][1200:] == "given").all()
