"""Rows outside the graphs: the student labels them, or the members where it is unsure."""

import pickle
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.model import extend
from mdrl_scale.model.student import least_confidence, saves_time
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.effort import EFFORTS
from tests.support.labelling import clusters, predictions, saved, task
from tests.support.ranks import on_ranks
from tests.support.targets import tagged, valued

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y, TRUTH = clusters((1000, 1000, 1000), apart=3, per_class=10)


def fit(X, y, edges=None, **settings):
    return MDRLClassifier("identity", effort="fast", **settings).fit(X, y, edges)


@pytest.fixture(scope="module")
def sampled():
    return fit(X, Y, graph_rows=1000)


def test_a_third_of_the_rows_in_the_graphs_labels_as_well_as_all(sampled):
    whole = fit(X, Y)
    assert [one.metrics_["chosen"]["rows_in_graphs"] for one in (sampled, whole)] == [1030, 3000]
    assert whole.model_.student is None
    found, expected = ((one.transduction_ == TRUTH).mean() for one in (sampled, whole))
    assert found > max(expected - 0.01, 0.93)
    assert (sampled.transduction_ == Y)[Y >= 0].all()
    assert sampled.metrics_["sources"]["given"] == 30
    np.testing.assert_allclose(sampled.label_distributions_.sum(axis=1), 1, atol=1e-5)


def test_the_members_label_the_rows_on_which_the_student_is_unsure(sampled):
    model, job = sampled.model_, Job()
    own, members = (
        model.student.predict(X, model.target.link, job)[0],
        replace(model, student=None).scores(X, job),
    )
    second, best = np.sort(own)[:, -2:].T
    # A student that was stored with no gauge goes by its likeliest class alone.
    for gauge, sureness in (model.student.gauge, best - second), ({}, best):
        bar = float(np.median(sureness))
        wary = replace(model, student=replace(model.student, least_confidence=bar, gauge=gauge))
        sure = sureness[:, None] >= bar
        assert 0.1 < sure.mean() < 0.95 and not np.allclose(own, members, atol=1e-3)
        np.testing.assert_allclose(wary.scores(X, job), np.where(sure, own, members), atol=1e-5)


def test_a_draw_gets_no_student_that_costs_more_than_it_saves(monkeypatch):
    monkeypatch.setitem(EFFORTS, "fast", replace(EFFORTS["fast"], graph_rows=1000))
    model = fit(X, Y)
    assert model.metrics_["chosen"]["rows_in_graphs"] == 1030 and model.model_.student is None
    assert (model.transduction_ == model.predict(X)).mean() > 0.98
    assert (model.transduction_ == TRUTH).mean() > 0.93
    assert saves_time(1_000_000, 50_000, 64, 10) and saves_time(1_000_000, 100_000, 64, 1000)


@given(st.lists(st.tuples(st.integers(1, 20), st.sampled_from([0, 0, 0.02, 0.5])), min_size=1))
def test_the_bar_is_the_lowest_that_keeps_the_regret_small(rows):
    steps, regrets = np.array(rows).T
    confidence = (steps / 20).astype(np.float32)
    bar, allowed = (
        least_confidence(confidence, regrets, np.ones(len(rows)), 0.005),
        0.005 * len(rows),
    )
    passing = confidence >= bar
    assert regrets[passing].sum() <= allowed + 1e-9
    if not passing.all():
        assert regrets[confidence >= confidence[~passing].max()].sum() > allowed - 1e-9


def test_a_model_with_a_student_is_saved_whole(sampled, tmp_path):
    sampled.save(tmp_path)
    loaded = MDRLClassifier.load(tmp_path)
    np.testing.assert_array_equal(loaded.predict_proba(X), sampled.predict_proba(X))
    assert loaded.graph_rows == 1000 and not hasattr(loaded, "graph_")


def test_the_graph_that_is_asked_for_holds_all_rows(sampled, tmp_path):
    expected = fit(X, Y, propagate="harmonic", graph={"k": 10}).graph_
    model = pickle.loads(
        pickle.dumps(fit(X, Y, propagate="harmonic", graph={"k": 10}, graph_rows=1000))
    )
    assert abs(model.graph_ - expected).max() < 1e-5
    assert model.fit(X[:900], Y[:900]).graph_.shape == (900, 900)
    task(tmp_path, data=saved(tmp_path, path=X, labels=Y), graph_rows=1000, export=True)
    assert sp.load_npz(tmp_path / "graph.npz").shape == (3000, 3000)
    assert len(np.load(tmp_path / "embedding.npy")) == 3000


def test_rows_that_no_label_reaches_are_marked_outside_the_graphs_too(tmp_path):
    island = X[:300] * 0.2 + np.float32([0, 0, 0, 9, 0])
    features, y = np.vstack([X, island]), np.r_[Y, np.full(300, -1)]
    task(tmp_path, data=saved(tmp_path, path=features, labels=y), graph_rows=1000)
    found = predictions(tmp_path)
    lost = found["source"] == "unreached"
    assert lost[3000:].all() and lost[:3000].mean() < 0.005
    assert found["confidence"][lost].max() < 0.45


def test_many_classes_and_sparse_rows_have_a_student_too():
    features, y, truth = clusters((50,) * 40, apart=8, per_class=3, width=40)
    for rows in features, sp.csr_matrix(np.where(features > 1, features, 0)):
        assert (fit(rows, y, graph_rows=1000).transduction_ == truth).mean() > 0.97


def test_the_student_of_numbers_takes_nearly_all_rows_at_no_loss():
    features, y, truth = valued(3000)
    whole, drawn = (
        MDRLRegressor("identity", effort="fast", graph_rows=rows).fit(features, y)
        for rows in (None, 1000)
    )
    model = drawn.model_
    assert model.student.predict(features, model.target.link, Job())[1].mean() > 0.8
    errors = [np.std(one.transduction_ - truth) for one in (drawn, whole)]
    assert errors[0] < 1.03 * errors[1]
    widths = [np.diff(one.intervals_).mean() for one in (drawn, whole)]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)


def test_the_student_of_numbers_leaves_nearly_exact_predictions_to_the_blend():
    features = np.random.default_rng(0).uniform(size=(4000, 3)).astype(np.float32)
    truth = features @ [3, 2, 1]
    y = np.where(np.arange(4000) < 200, truth, np.nan)
    model = MDRLRegressor("identity", effort="fast", graph_rows=1000).fit(features, y)
    assert np.abs(model.transduction_ - truth).max() < 1e-3


def test_given_numbers_do_not_hide_the_students_regret(monkeypatch):
    features, y, _ = valued(3000, labelled=1500)
    spy = mock.Mock(wraps=least_confidence)
    monkeypatch.setattr("mdrl_scale.model.student.least_confidence", spy)
    MDRLRegressor("identity", propagate="ridge", effort="fast", graph_rows=1000).fit(features, y)
    regrets = spy.call_args.args[1]
    assert 50 < len(regrets) < 150 and (regrets > 0).all()


def test_the_student_of_tags_takes_the_clear_rows_at_no_loss():
    features, y, truth = tagged(3000)
    whole, drawn = fit(features, y), fit(features, y, graph_rows=1000)
    model = drawn.model_
    assert model.student.predict(features, model.target.link, Job())[1].mean() > 0.3
    scores = [f1_score(truth, one.transduction_, average="micro") for one in (drawn, whole)]
    assert scores[0] > scores[1] - 0.01


def test_given_tags_are_not_counted_against_the_student():
    features, y, _ = tagged(3000, labelled=600)
    noisy = np.where(np.random.default_rng(0).random(y.shape) < 0.1, 1 - y, y)
    model = fit(features, np.where(y < 0, -1, noisy), graph_rows=1000).model_
    assert model.student.predict(features, model.target.link, Job())[1].mean() > 0.8


def test_a_given_graph_is_not_sampled():
    with pytest.raises(InputError, match="Leave graph_rows out"):
        fit(X, Y, sp.eye(len(X), k=1).tocsr(), graph_rows=1000)


def test_a_stopped_job_labels_no_piece_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(extend, "_PIECE_ROWS", 1000)
    data, label, starts = saved(tmp_path, path=X, labels=Y), extend._assess_span, []
    task(tmp_path / "whole", data=data, graph_rows=1000)

    def stops_once(model, cut_off, features, span, job):
        starts.append(span.start)
        if len(starts) == 2:
            job.stop.set()
        return label(model, cut_off, features, span, job)

    monkeypatch.setattr(extend, "_assess_span", stops_once)
    with pytest.raises(Preempted):
        task(tmp_path / "stopped", data=data, graph_rows=1000)
    task(tmp_path / "stopped", data=data, graph_rows=1000)
    assert starts == [0, 1000, 1000, 2000]
    np.testing.assert_equal(predictions(tmp_path / "stopped"), predictions(tmp_path / "whole"))


def default_on(ranks, output, data):
    return task(output, ranks, data=data, graph_rows=1000, embed={"name": "auto"})["chosen"]


@pytest.mark.slow
def test_three_ranks_label_as_one_does(tmp_path):
    data = saved(tmp_path, path=X, labels=Y)
    alone = default_on(None, tmp_path / "one", data)
    for chosen in on_ranks(3, default_on, tmp_path / "three", data):
        assert [one["name"] for one in chosen["members"]] == [m["name"] for m in alone["members"]]
    one, three = predictions(tmp_path / "one"), predictions(tmp_path / "three")
    assert (one["label"] == three["label"]).mean() > 0.99
    assert (one["source"] == three["source"]).all()
    assert abs(one["confidence"] - three["confidence"]).mean() < 0.01
