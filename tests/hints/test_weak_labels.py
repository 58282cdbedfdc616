"""Whole jobs that learn from weak labels."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from mdrl_scale import MDRLClassifier
from mdrl_scale.config import Config
from mdrl_scale.errors import InputError
from mdrl_scale.hints.hints import Hints
from mdrl_scale.labels.labels import Source
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.pipeline import label_rows
from mdrl_scale.runtime.job import Job
from tests.support.labelling import clusters
from tests.support.ranks import on_ranks
from tests.support.votes import noisy, votes_of
from tests.support.whole_gpu import gpu_that_trains_on_the_cpu

X, Y, TRUTH = clusters((300, 300, 300), apart=2.0, per_class=10)
CROWD = np.column_stack([noisy(TRUTH, kept, seed, 0.8) for seed, kept in enumerate((0.8, 0.5))])
NONE = np.full(len(Y), -1)
LARGE = clusters((3000, 3000, 3000), apart=2.0, per_class=10)
SETTINGS = {"effort": "fast", "embed": {"name": "identity"}}
QUICK = {"effort": "fast", "embed": "identity"}


def fit(y, weak, rows=X, **settings):
    return MDRLClassifier(**QUICK, **settings).fit(rows, y, weak=weak)


def accuracy(model, truth=TRUTH, y=Y):
    return (model.transduction_ == truth)[y < 0].mean()


def best_possible(rows, crowd, shares, kept):
    """The labels by Bayes's rule, from the true clusters, shares and confusions."""
    logits = 2.0 * rows[:, : len(shares)] + np.log(shares)
    for said, share in zip(crowd.T, kept, strict=True):
        named = said[:, None] == np.arange(len(shares))
        logits += np.log(share * named + (1 - share) / len(shares))
    return logits.argmax(axis=1)


@pytest.mark.parametrize("sizes", [(500, 500, 500), (1300, 140, 60)])
def test_with_no_true_label_it_nears_bayes_rule_and_finds_each_precision(sizes):
    rows, _, truth = clusters(sizes, apart=2.0)
    kept = 0.8, 0.6, 0.5
    crowd = np.column_stack([noisy(truth, one, seed, 0.6) for seed, one in enumerate(kept)])
    model = fit(None, crowd, rows)
    best = best_possible(rows, crowd, np.array(sizes) / sum(sizes), kept)
    assert (model.transduction_ == truth).mean() > (best == truth).mean() - 0.03
    found = [one["estimated_precision"] for one in model.metrics_["weak_sources"]]
    np.testing.assert_allclose(found, [one + (1 - one) / 3 for one in kept], atol=0.07)
    assert model.metrics_["estimated_accuracy"] is None
    assert model.metrics_["accept"]["rows"] == model.metrics_["sources"]["given"] == 0


def test_votes_gain_on_the_true_labels_and_new_rows_are_judged_without_them():
    alone, model = fit(Y, None), fit(Y, CROWD)
    assert accuracy(model) > accuracy(alone) + 0.05
    assert model.metrics_["sources"]["given"] == 30
    low, high = model.metrics_["estimated_accuracy_interval"]
    assert low <= accuracy(model) <= high
    assert model.metrics_["estimated_accuracy_new_rows"] < model.metrics_["estimated_accuracy"]


@pytest.mark.parametrize("bad", [noisy(TRUTH, 0, 7), (TRUTH + 1) % 3], ids=["random", "liar"])
@pytest.mark.parametrize(("y", "good"), [(Y, None), (Y, CROWD), (NONE, CROWD)])
def test_a_useless_or_adversarial_source_changes_nothing(y, good, bad):
    model = fit(y, bad if good is None else np.column_stack([good, bad]))
    assert [one["ignored"] for one in model.metrics_["weak_sources"]][-1]
    expected = fit(y, good).label_distributions_
    np.testing.assert_allclose(model.label_distributions_, expected, atol=1e-4)


def test_a_class_that_only_votes_name_is_predicted():
    y = np.where(Y == 2, -1, Y)
    model = fit(y, CROWD)
    assert (model.transduction_ == 2)[TRUTH == 2].mean() > 0.75
    assert model.metrics_["sources"]["given"] == 20


@pytest.mark.parametrize("y", [Y, TRUTH], ids=["few", "all"])
def test_a_listed_class_that_nothing_teaches_is_never_predicted(y):
    with pytest.warns(UserWarning, match="no row is given that class"):
        model = fit(y, None, classes=[0, 1, 2, 3])
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert 3 not in model.transduction_ and 3 not in model.predict(X)
    assert (model.transduction_ == y)[y >= 0].all()


def test_tags_with_no_true_label_beat_the_best_source():
    random = np.random.default_rng(0)
    truth = random.random((900, 3)) < [0.4, 0.2, 0.1]
    rows = random.normal(size=truth.shape) + 2 * truth
    said = [truth ^ (random.random(truth.shape) < wrong) for wrong in (0.1, 0.15)]
    names = np.array(["a", "b", "c"])
    weak = {str(n): [names[row].tolist() for row in one] for n, one in enumerate(said)}
    found = fit(np.full(truth.shape, -1), weak, rows, classes=list(names)).transduction_
    assert (found != truth).mean() < 0.7 * (said[0] != truth).mean()


def test_no_objective_favours_a_class_that_nothing_teaches():
    assert 3 not in fit(Y, CROWD, classes=[0, 1, 2, 3], objective="balanced").transduction_


def test_a_useless_source_does_not_cost_an_audit_its_teaching():
    audit = np.arange(len(Y)) < 100
    y, models = np.where(audit, TRUTH, -1), [MDRLClassifier(**QUICK) for _ in range(2)]
    for model, weak in zip(models, (None, noisy(TRUTH, 0, 7)), strict=True):
        model.fit(X, y, audit=np.flatnonzero(audit), weak=weak)
    np.testing.assert_array_equal(*(model.transduction_ for model in models))


def test_answers_about_disagreements_do_not_lower_a_precision():
    said = noisy(TRUTH, 0.8, 0)
    data, wrong = dataset_from_arrays(X, Y, weak=said), np.flatnonzero((said != TRUTH) & (Y < 0))
    answered = replace(data, labels=data.labels.add(wrong[:40], TRUTH[wrong[:40]], Source.ANSWER))
    before, after = (label_rows(one, Config.from_dict(SETTINGS), Job()) for one in (data, answered))
    assert after.weak.precision == pytest.approx(before.weak.precision, abs=0.03)


def test_true_labels_vouch_for_a_source_that_the_features_cannot_check():
    noise = np.random.default_rng(0).normal(size=X.shape)
    assert accuracy(fit(Y, noisy(TRUTH, 0.9, 0), noise)) > 0.85


def test_rows_that_are_added_for_a_rare_rule_do_not_swell_its_class():
    rows, _, truth = clusters((24_000, 24_000, 2000), apart=3.0)
    fires = np.random.default_rng(0).random((3, len(truth))) < [[0.5], [0.5], [0.03]]
    guess = noisy(truth, 0.99, 0)
    fires[2] |= (truth == 2) & (np.arange(len(truth)) % 2 == 0)
    rules = np.column_stack([np.where(fires[c] & (guess == c), c, -1) for c in range(3)])
    assert (fit(None, rules, rows).transduction_ == 2).mean() == pytest.approx(0.04, abs=0.015)


def test_a_rule_that_names_another_class_on_the_same_rows_has_another_key():
    def key(code):
        votes = votes_of([np.where(TRUTH == 0, code, -1)], 3)
        return Hints(np.arange(len(X)), None, None, votes, votes.coverage, "", "").key

    assert key(0) == key(0) != key(2)


def test_too_many_classes_are_refused_at_once():
    with pytest.raises(InputError, match="up to 2,000 classes"):
        fit(Y, CROWD, classes=list(range(2001)))


def large(ranks=None, device="cpu"):
    """Most rows are in neither the graphs nor the label model's sample."""
    data = dataset_from_arrays(*LARGE[:2], weak=noisy(LARGE[2], 0.85, 0))
    config = Config.from_dict(SETTINGS | {"graph_rows": 1000})
    job = Job(device) if ranks is None else replace(Job(device), ranks=ranks)
    result = label_rows(data, config, job)
    return job.ranks.concatenate(result.predictions.values), result


def labels_of_large(ranks):
    return large(ranks)[0]


@pytest.fixture(scope="module")
def on_the_cpu():
    return large()


def test_votes_reach_the_rows_outside_the_samples(on_the_cpu):
    (values, result), (rows, _, truth) = on_the_cpu, LARGE
    sampled = np.union1d(result.fit.rows, result.fit.all_rows.features.hints.rows)
    others = np.delete(np.arange(len(rows)), sampled)
    by_features = result.model.predict(rows[others], Job()).values
    assert len(others) > 3000
    assert (values == truth)[others].mean() > (by_features == truth[others]).mean() + 0.04


@pytest.mark.slow
def test_two_ranks_label_as_one_does(on_the_cpu):
    assert (on_ranks(2, labels_of_large)[0] == on_the_cpu[0]).mean() > 0.99


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="the emulation needs g++")
def test_the_stand_in_for_a_gpu_labels_as_the_cpu_does(on_the_cpu):
    with gpu_that_trains_on_the_cpu():
        assert (large(device="cuda")[0] == on_the_cpu[0]).mean() > 0.99
