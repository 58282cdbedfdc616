"""Every way of predicting gives a row the same answer, be it near, far or unreadable."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mdrl_scale import MDRLClassifier, MDRLRegressor, fit
from mdrl_scale.backbone.base import Backbone
from mdrl_scale.errors import InputError
from mdrl_scale.model import Model
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import DamagedError
from mdrl_scale.trust.correction import Correction
from tests.support.content import texts
from tests.support.labelling import clusters, saved, task
from tests.support.targets import tagged, valued

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

KINDS = {
    "classes": (MDRLClassifier, "logistic", lambda rows: clusters([rows // 3] * 3, per_class=10)),
    "tags": (MDRLClassifier, "logistic", tagged),
    "numbers": (MDRLRegressor, "ridge", valued),
}
TARGETS = {"classes": "multiclass", "tags": "multilabel", "numbers": "regression"}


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


def same(one, other):
    pd.testing.assert_frame_equal(one.reset_index(drop=True), other, rtol=1e-4, atol=1e-5)


def check_agreement(model, rows, folder):
    table, scores, explained = by_the_command(model, rows, folder)
    same(model.label(rows).to_pandas(), table)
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
    written = np.sort(scores.filter(like="probability"), axis=1)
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


def test_novelty_and_coverage_need_no_scores_and_label_checks_accept(monkeypatch):
    X, y, _ = KINDS["classes"][2](300)
    model = fitted("classes", X, y)
    for accept in {"precision": 2}, {"precison": 0.9}, 0.9:
        with pytest.raises(InputError, match="accept"):
            model.set_params(accept=accept).label(X)
    monkeypatch.setattr(Model, "_scores", None)
    for method in model.is_far, model.is_covered, model.novelty, model.is_unknown:
        assert method(X).shape == (300,)


def test_explain_keeps_a_given_label_when_the_predictions_have_been_moved(tmp_path):
    X, y, _ = KINDS["classes"][2](300)
    row = np.flatnonzero(y == 0)[0]
    y[row] = 1  # which the model will not predict
    task(tmp_path, data=saved(tmp_path, path=X, labels=y), propagate={"name": "logistic"})
    settings = {"task": "explain", "model": str(tmp_path), "ids": [str(row)]}
    (tmp_path / "predictions.parquet").write_text("damaged")
    with pytest.raises(DamagedError, match=r"predictions\.parquet"):
        task(tmp_path / "why", **settings)
    (tmp_path / "predictions.parquet").unlink()
    task(tmp_path / "why", **settings)
    assert json.loads((tmp_path / "why/explanation.json").read_text())[0]["label"] == "1"


def mixed_table(kind, rows=1300):
    """Numbers and a text. Of the last 30 rows, three are far and two have no text."""
    X, y, _ = KINDS[kind][2](rows)
    order = np.argsort(np.isnan(y) | (y < 0) if y.ndim == 1 else y[:, 0] < 0, kind="stable")
    X, y = X[order], y[order]
    X[-3:] = 8 * np.array([[1, 1, -1, 1, 1], [-1, 1, 1, -1, 1], [1, -1, -1, -1, -1]])
    table = pd.DataFrame(X, columns=list("abcde")).assign(body=texts(len(X))[0])
    table.loc[table.index[-5:-3], "body"] = ""
    if y.ndim == 1:
        return table, table.assign(y=np.where(y == -1, np.nan, y))
    tags = [None if line[0] < 0 else [f"t{n}" for n in np.flatnonzero(line)] for line in y]
    return table, table.assign(y=tags)


@pytest.mark.parametrize("kind", KINDS)
def test_the_job_labels_rows_outside_its_graphs_as_new_ones(kind, tiny, tmp_path, monkeypatch):
    estimator, method, _ = KINDS[kind]
    table, with_labels = mixed_table(kind)
    with_labels.to_parquet(tmp_path / "rows.parquet")
    outside, draw = table.index[-30:], fit.draw_graph_rows
    # As in a large table, no graph holds these rows.
    monkeypatch.setattr(fit, "draw_graph_rows", lambda *given: np.setdiff1d(draw(*given), outside))
    data = {"path": str(tmp_path / "rows.parquet"), "label": "y", "text": "body"}
    settings = {"propagate": {"name": method}, "backbone": tiny, "graph_rows": 1000}
    metrics = task(tmp_path / "run", data=data | {"target": TARGETS[kind]}, **settings)
    assert metrics["chosen"]["student"] is not None

    rows = table.loc[outside].reset_index(drop=True)
    new = check_agreement(estimator.load(tmp_path / "run"), rows, tmp_path)
    assert new["far"][-3:].all() and (new["source"][-5:] == "unreached").all()
    assert (new["source"] == "predicted").sum() > 20 and not new["accept"][-5:].any()
    own = pd.read_parquet(tmp_path / "run/predictions.parquet").loc[outside]
    same(own.assign(id=new["id"].to_numpy()), new.drop(columns="far"))


def test_label_embeds_each_row_once(tiny, monkeypatch):
    words, y, _ = texts(90, per_class=10)
    model, embed, seen = fitted("classes", words, y, backbone=tiny), Backbone.embed, []
    model.label(words[:1])  # which loads the backbone, and checks it on a text of its own

    def counted(backbone, cells):
        seen.extend(cells)
        return embed(backbone, cells)

    monkeypatch.setattr(Backbone, "embed", counted)
    assert len(model.label(words[:7])) == 7
    assert seen == list(words[:7])
    with pytest.warns(UserWarning, match="1 rows have a text or image that cannot be read: 1"):
        model.transform([words[0], ""])


def test_a_loaded_model_accepts_at_its_own_precision_or_at_another(tmp_path):
    X, y, _ = clusters(apart=2, per_class=40)
    model = fitted("classes", X, y, accept={"precision": 0.85})
    model.save(tmp_path)
    loaded = MDRLClassifier.load(tmp_path)
    accepted = loaded.label(X)["accept"].to_numpy()
    assert 0.2 < accepted.mean() < 1 and (accepted == model.accept_)[y < 0].all()
    stricter = loaded.set_params(accept={"precision": 0.97}).label(X)["accept"].to_numpy()
    assert stricter.sum() < accepted.sum() and (stricter <= accepted).all()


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
    assert model.scores(X[:5] * 30, Job()).max(axis=1).min() > 0.9
