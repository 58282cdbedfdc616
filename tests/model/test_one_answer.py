"""Every way of predicting gives a row the same answer, be it near, far or unreadable."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mdrl_scale import MDRLClassifier, MDRLRegressor, pipeline
from mdrl_scale.runtime.job import Job
from mdrl_scale.trust.correction import Correction
from tests.support.content import texts
from tests.support.labelling import clusters, task
from tests.support.targets import tagged, valued

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

KINDS = {
    "classes": (MDRLClassifier, "logistic", lambda rows: clusters([rows // 3] * 3, per_class=10)),
    "tags": (MDRLClassifier, "logistic", tagged),
    "numbers": (MDRLRegressor, "ridge", valued),
}


def fitted(kind, X, y, **settings):
    estimator, method, _ = KINDS[kind]
    return estimator("identity", propagate=method, effort="fast", **settings).fit(X, y)


def by_the_command(model, rows, folder, **settings):
    """The predictions and the scores of `task=predict`."""
    model.save(folder / "model")
    pd.DataFrame(rows).rename(columns=str).to_parquet(folder / "new.parquet")
    settings |= {"model": str(folder / "model"), "data": {"path": str(folder / "new.parquet")}}
    task(folder / "new", task="predict", **settings)
    task(folder / "why", task="explain", ids=list(map(str, range(len(rows)))), **settings)
    tables = (pd.read_parquet(folder / f"new/{name}.parquet") for name in ("predictions", "scores"))
    return *tables, json.loads((folder / "why/explanation.json").read_text())


def check_agreement(model, rows, folder):
    table, scores, explained = by_the_command(model, rows, folder)
    assert model.is_far(rows).tolist() == table["far"].tolist() == [one["far"] for one in explained]
    assert model.is_unknown(rows).tolist() == table["unknown"].tolist()
    assert model.is_covered(rows).tolist() == table["covered"].tolist()
    np.testing.assert_allclose(model.novelty(rows), table["novelty"], 1e-4)
    shown = [sorted(one["scores"].values()) for one in explained]
    if isinstance(model, MDRLRegressor):
        np.testing.assert_allclose(model.predict(rows), table["label"], 1e-5)
        np.testing.assert_allclose(model.predict_interval(rows), table[["low", "high"]], 1e-5)
        np.testing.assert_allclose([one["scores"]["low"] for one in explained], table["low"], 1e-5)
        return table
    probabilities, labels = model.predict_proba(rows), model.predict(rows)
    written = np.sort(scores.select_dtypes("floating"), axis=1)
    np.testing.assert_allclose(np.sort(probabilities, axis=1), written, atol=1e-5)
    np.testing.assert_allclose(shown, written, atol=1e-5)
    if labels.ndim == 2:
        labels = [model.classes_[line == 1].tolist() for line in labels]
        assert labels == list(map(list, table["label"]))
    else:
        assert labels.tolist() == table["label"].tolist()
    return table


@pytest.mark.parametrize("kind", KINDS)
def test_near_and_far_rows(kind, tmp_path):
    X, y, _ = KINDS[kind][2](300)
    X = pd.DataFrame(X, columns=list("abcde"))
    model, rows = fitted(kind, X, y), pd.concat([X[:5] + 0.01, X[:5] * 30], ignore_index=True)
    table = check_agreement(model, rows, tmp_path)
    assert table["far"].tolist() == [False] * 5 + [True] * 5
    if kind == "classes":
        confidence = model.predict_proba(rows).max(axis=1)
        assert confidence[:5].min() > 0.6 and confidence[5:].max() <= 0.4 + 1e-6


def test_costs_and_an_audits_correction_leave_a_far_row_unsure(tmp_path):
    X, y, _ = KINDS["classes"][2](300)
    X = pd.DataFrame(X, columns=list("abcde"))
    model = fitted("classes", X, y, costs={2: 5})
    model.model_ = replace(model.model_, correction=Correction(3.0, np.zeros(3), None, None))
    table = check_agreement(model, X[:8] * 30, tmp_path)
    assert table["far"].all() and table["confidence"].max() <= 0.4 + 1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_the_jobs_own_far_rows_outside_the_graphs(kind, monkeypatch):
    X, y, _ = KINDS[kind][2](1500)
    labelled = np.isfinite(y) & (y >= 0) if y.ndim == 1 else y[:, 0] >= 0
    outside = np.flatnonzero(~labelled)[-100:]
    far = outside[:3]
    X[far] = 8 * np.array([[1, 1, -1, 1, 1], [-1, 1, 1, -1, 1], [1, -1, -1, -1, -1]])
    for name in "draw_graph_rows", "draw_among":  # as in a large table, no sample holds these rows
        draw = getattr(pipeline, name)
        monkeypatch.setattr(pipeline, name, lambda *a, draw=draw: np.setdiff1d(draw(*a), outside))
    model = fitted(kind, X, y, graph_rows=1000)
    assert model.is_far(X[far]).all() and not model.is_covered(X[far]).any()
    own = model.intervals_ if kind == "numbers" else model.label_distributions_
    new = model.predict_interval(X) if kind == "numbers" else model.predict_proba(X)
    np.testing.assert_allclose(own[outside], new[outside], 1e-4, 1e-5)
    np.testing.assert_allclose(model.transduction_[outside], model.predict(X)[outside], 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_unreadable_rows(kind, tiny, tmp_path):
    words, y, truth = texts(90, per_class=10)
    codes, shown = np.unique(truth, return_inverse=True)[1], np.not_equal(y, None)
    if kind == "tags":
        y = np.where(shown[:, None], np.eye(3, dtype=int)[codes], -1)
    if kind == "numbers":
        y = np.where(shown, codes + np.arange(90) / 900, np.nan)
    empty = int(np.flatnonzero(~shown)[-1])
    words[empty] = ""
    X = pd.DataFrame({"body": words})
    model, rows = fitted(kind, X, y, text="body", backbone=tiny), X.iloc[[0, 1, empty]]
    table = check_agreement(model, rows, tmp_path)
    assert table["source"].tolist() == ["predicted", "predicted", "unreached"]
    assert not table["far"].any() and not table["unknown"].iloc[-1]
    own = model.intervals_ if kind == "numbers" else model.label_distributions_
    new = model.predict_interval(rows) if kind == "numbers" else model.predict_proba(rows)
    np.testing.assert_allclose(own[empty], new[-1], 1e-4, 1e-5)


def test_a_columns_importance_ignores_how_far_a_shuffled_row_lies():
    X, y, _ = KINDS["classes"][2](300)
    model = fitted("classes", X, y).model_
    assert model.unadjusted().probabilities(X[:5] * 30, Job()).max(axis=1).min() > 0.9
