"""Totals, against closed forms and over simulated audits."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import binomtest

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.labels.answers import Answers
from mdrl_scale.labels.labels import Labels
from mdrl_scale.report.summary import summary_lines
from mdrl_scale.targets import HeldOut, Scores
from mdrl_scale.trust.mean_interval import Z_95, upper_end
from mdrl_scale.trust.totals import audited_totals
from tests.support.labelling import QUICK, clusters

ROWS, GIVEN = 5000, 50


def world(shares=(0.6, 0.3, 0.1), sharpness=3.0):
    """True classes, and probabilities that tell of them."""
    random = np.random.default_rng(0)
    truth = random.choice(len(shares), ROWS, p=shares)
    noise = random.normal(size=(ROWS, len(shares)))
    scores = sharpness * (sharpness * np.eye(len(shares))[truth] + noise) + np.log(shares)
    return truth, softmax(scores, axis=1).astype(np.float32)


def totals(truth, chances, audit, hidden=None, **answers):
    """Each class's count, low and high. The first rows have labels too."""
    values = np.where((np.arange(ROWS) < GIVEN) | np.isin(np.arange(ROWS), audit), truth, -1)
    labels, hidden = (
        Labels.of(values, np.arange(chances.shape[1])),
        audit if hidden is None else hidden,
    )
    found = audited_totals(labels, Answers(audit, **answers), hidden, Scores.of(chances), Ranks())
    count, low, high = np.transpose(
        [[v["count"], *v["interval"]] for v in found["totals"].values()]
    )
    assert count.sum() == ROWS and (labels.counts <= low).all()
    assert (low <= count).all() and (count <= high).all()
    assert (high <= labels.counts + np.count_nonzero(values < 0)).all()
    return count, low, high


def audits(count=150, among=range(GIVEN, ROWS)):
    random, among = np.random.default_rng(1), np.array(among)
    return (np.sort(random.choice(among, 200, replace=False)) for _ in range(count))


def held(truth, found):
    """How often each class's interval holds, and its mean width."""
    _, low, high = np.swapaxes(list(found), 0, 1)
    counts = np.bincount(truth)
    return ((low <= counts) & (counts <= high)).mean(axis=0), (high - low).mean(axis=0)


@pytest.mark.parametrize("hits", [0, 1, 17, 40])
def test_a_power_of_one_gives_wilsons_interval(hits):
    values, one = (np.arange(40) < hits)[:, None] * 1.0, np.ones(1)
    ends = -upper_end(-values, 0 * one, 40 * one, one), upper_end(values, one, 40 * one, one)
    wilson = binomtest(hits, 40).proportion_ci(method="wilson")
    np.testing.assert_allclose(np.ravel(ends), wilson, atol=1e-5)


def test_the_end_is_the_highest_mean_that_the_sample_does_not_refute():
    values, power = np.random.default_rng(0).uniform(-1, 0.2, 12), 0.25

    def slack(masses):  # the last mass lies on the highest value, which was never drawn
        divergence = 2 * np.sum((12 * masses[:-1]) ** -power - 1) / (power * (1 + power))
        return Z_95**2 - divergence

    best = minimize(
        lambda masses: -masses @ np.append(values, 1),
        np.full(13, 1 / 13),
        bounds=[(1e-6, 1)] * 13,
        constraints=[{"type": "ineq", "fun": slack}, {"type": "eq", "fun": lambda m: m.sum() - 1}],
    )
    found = upper_end(values[:, None], np.ones(1), np.array([12]), np.array([power]))
    assert found[0] == pytest.approx(-best.fun, abs=1e-3)


def test_a_good_model_narrows_the_interval_and_a_wrong_one_does_no_harm():
    truth, chances = world()
    (good, narrow), (wrong, wide), (alone, plain) = (
        held(truth, (totals(truth, model, audit) for audit in audits()))
        for model in (chances, np.roll(chances, 1, axis=1), 0 * chances + 1 / 3)
    )
    assert min(good.mean(), wrong.mean(), alone.mean()) >= 0.93
    assert (narrow < 0.6 * plain).all() and (wide <= 1.01 * plain).all()


@pytest.mark.parametrize("share", [0.004, 0.012])
def test_it_holds_for_a_rare_class_that_the_model_never_finds(share):
    truth, chances = world((0.7, 0.3 - share, share))
    chances[:, 0] += chances[:, 2]
    chances[:, 2] = 0
    assert held(truth, (totals(truth, chances, audit) for audit in audits()))[0][2] >= 0.93


@pytest.mark.parametrize("how", ["skipped", "deleted", "taught"])
def test_it_holds_if_the_rows_that_the_model_gets_wrong_are_left_out_or_learnt(how):
    truth, chances = world()
    wrong = (np.arange(ROWS) % 5 == 0) & (truth == 0)
    chances[wrong] = 0, 1, 0

    def found(audit):
        kept, lost = audit[~wrong[audit]], audit[wrong[audit]]
        if how == "taught":
            learnt = chances.copy()
            learnt[lost] = 1, 0, 0
            return totals(truth, learnt, audit, hidden=kept)
        return totals(truth, chances, kept, **{how: lost if how == "skipped" else len(lost)})

    assert held(truth, map(found, audits()))[0].min() >= 0.93


def test_rows_that_the_audit_could_not_have_drawn_may_be_of_any_class():
    truth, chances = world()
    truth[-500:], apart = 2, np.arange(ROWS - 500, ROWS)
    drawn = audits(40, range(GIVEN, ROWS - 500))
    assert (
        held(truth, (totals(truth, chances, one, unaudited=apart) for one in drawn))[0].min() > 0.9
    )


def test_it_holds_once_a_later_pass_has_labelled_the_rows_that_the_model_got_wrong():
    truth, chances = world()
    hard = GIVEN + np.flatnonzero(truth[GIVEN:] == 0)[:500]
    chances[hard] = 0, 1, 0
    held_out, found = HeldOut(hard, chances[hard], np.empty(0)), []
    for audit in audits(60):
        later = dict.fromkeys(np.setdiff1d(hard, audit).tolist(), 1.0)
        values = np.where(np.isin(np.arange(ROWS), [*audit, *later]), truth, -1)
        labels, answers = Labels.of(values, np.arange(3)), Answers(audit, later=later)
        facts = audited_totals(labels, answers, audit, Scores.of(chances), Ranks(), held_out)
        found.append(np.transpose([[0, *one["interval"]] for one in facts["totals"].values()]))
    assert held(truth, found)[0].min() >= 0.9


def test_an_audit_of_every_row_counts_exactly():
    truth, chances = world()
    assert (np.array(totals(truth, chances, np.arange(GIVEN, ROWS))) == np.bincount(truth)).all()


def test_scores_that_keep_only_the_best_classes_sum_as_the_full_table_does():
    truth, chances = world(np.full(40, 1 / 40), sharpness=1.5)
    scores, cells = Scores.of(chances), (truth > 5)[:, None]
    dense = scores[:].astype(float)[cells[:, 0]]
    assert scores.codes is not None and (scores.highest() == scores[:].max(axis=0)).all()
    expected = [(dense**power).sum(axis=0) for power in range(3)]
    np.testing.assert_allclose(scores.moments(cells), expected)
    assert held(truth, (totals(truth, chances, audit) for audit in audits(10)))[0].mean() > 0.93


def test_tags_are_counted_one_by_one_and_a_tag_that_is_given_for_all_rows_exactly():
    X, _, _ = clusters((400,) * 3)
    tags, audit = (X[:, :3] > 1.5) * 1, np.arange(1000, 1200)
    y = np.where(np.isin(np.arange(1200), [*range(100), *audit])[:, None], tags, -1)
    y[:, 2] = tags[:, 2]
    metrics = MDRLClassifier(**QUICK).fit(X, y, audit=audit).metrics_
    assert metrics["totals_basis"]["from"] == "audit"
    *open_tags, given = zip(metrics["totals"].values(), tags.sum(axis=0), strict=True)
    assert given[0] == {"count": given[1], "interval": [given[1]] * 2}
    for found, true in open_tags:
        assert true - 80 < found["interval"][0] <= true <= found["interval"][1] < true + 80


def test_with_no_audit_it_is_an_estimate_and_says_so_briefly():
    X, y, truth = clusters((60,) * 9, width=9)
    metrics = MDRLClassifier(**QUICK).fit(X, y).metrics_
    assert sum(one["count"] for one in metrics["totals"].values()) == len(truth)
    assert all(
        5 <= one["interval"][0] <= 60 <= one["interval"][1] for one in metrics["totals"].values()
    )
    text = "\n".join(line for _, line in summary_lines(metrics, "out"))
    assert "3 more are in metrics.json\nan estimate from the model's probabilities" in text


def test_numbers_have_no_totals():
    X, y, _ = clusters()
    assert "totals" not in MDRLRegressor(**QUICK).fit(X, np.where(y < 0, np.nan, X[:, 0])).metrics_
