"""One row in ten is fraud, and the features only hint at it."""

import csv

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, roc_auc_score

from mdrl_scale import MDRLClassifier
from mdrl_scale.errors import InputError
from mdrl_scale.sweep.trial import objective
from tests.support import command
from tests.support.labelling import QUICK, clusters, predictions, saved, task

X, _, CODES = clusters((1800, 200), apart=0.9)
TRUTH = np.array(["fine", "fraud"])[CODES]
Y, OPEN = np.where(np.arange(2000) < 300, TRUTH, ""), slice(300, None)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objective")
    data = saved(folder, path=X, labels=Y, truth=TRUTH)
    ways = {"plain": {}, "balanced": {"objective": "balanced"}, "costs": {"costs": {"Fraud": 20}}}
    shared = {"data": data, "cache": str(folder / "stages")}
    return folder, {name: task(folder / name, **shared, **way) for name, way in ways.items()}


def test_the_decision_moves_and_the_probabilities_do_not(runs):
    folder, metrics = runs
    plain, *others = (pq.read_table(folder / name / "scores.parquet") for name in metrics)
    assert all(plain.equals(one) for one in others)
    scores = plain.to_pandas()
    fraud = np.where(scores["label_1"] == "fraud", scores["probability_1"], scores["probability_2"])
    found = predictions(folder / "costs")
    assert ((found["label"] == "fraud") == (fraud > 1 / 21)).all()
    np.testing.assert_allclose(
        found["confidence"], np.where(fraud > 1 / 21, fraud, 1 - fraud), atol=1e-5
    )
    assert metrics["balanced"]["balanced_accuracy"] > metrics["plain"]["balanced_accuracy"] + 0.08
    assert metrics["costs"]["auc"] == pytest.approx(
        roc_auc_score(CODES[OPEN], fraud[OPEN]), abs=1e-4
    )


def test_the_measures_are_of_the_labels_that_were_written(runs):
    metrics, labels = (
        runs[1]["balanced"],
        predictions(runs[0] / "balanced")["label"][OPEN].astype(str),
    )
    assert metrics["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(TRUTH[OPEN], labels)
    )
    assert metrics["macro_f1"] == pytest.approx(f1_score(TRUTH[OPEN], labels, average="macro"))
    for name in ("accuracy", "balanced_accuracy", "macro_f1", "auc"):
        assert metrics[f"estimated_{name}"] == pytest.approx(metrics[name], abs=0.09)
    assert metrics["by_threshold"]["class"] == "fraud" and "no better" not in str(
        metrics["warnings"]
    )
    assert "Finding <bdi>fraud" in (runs[0] / "balanced/report.html").read_text()


def test_a_sweep_maximises_what_the_decision_aims_at(runs):
    names = "accuracy", "balanced_accuracy", "weighted_accuracy"
    for metrics, name in zip(runs[1].values(), names, strict=True):
        assert objective(metrics) == metrics[f"estimated_{name}"]
    audited = runs[1]["plain"] | {"estimate_from": "audit", "estimated_accuracy": 0}
    assert objective(audited) == audited["held_out_accuracy"] > 0.8


def test_a_model_keeps_its_decision_unless_predict_is_given_another(runs, tmp_path):
    def labels(model, **settings):
        task(
            tmp_path / "out",
            task="predict",
            model=runs[0] / model,
            data=saved(tmp_path, path=X[OPEN]),
            **settings,
        )
        return predictions(tmp_path / "out")["label"].tolist()

    assert labels("balanced") == labels("plain", objective="balanced") != labels("plain")
    assert labels("balanced", objective="accuracy") == labels("plain")
    assert labels("costs", costs={"fraud": 1}) == labels("plain")
    assert labels("balanced", costs={"fraud": 1}) == labels("balanced")
    loaded = MDRLClassifier.load(runs[0] / "balanced")
    assert loaded.objective == "balanced" and loaded.predict(X[OPEN]).tolist() == labels("balanced")


def test_an_explanation_names_the_label_that_was_decided(runs, tmp_path):
    found = predictions(runs[0] / "costs")
    row = int(np.argmax((found["label"] == "fraud") & (abs(found["confidence"] - 0.2) < 0.05)))
    for rows in {}, {"data": saved(tmp_path, path=X)}:
        text = task(tmp_path / "why", task="explain", model=runs[0] / "costs", ids=[row], **rows)[
            "text"
        ]
        assert text[0].startswith(f"Row {row}: fine") and "labelled fraud, by" in text[0]


def test_the_estimator_decides_as_the_command_does(runs):
    model = MDRLClassifier(**QUICK, costs={"fraud": 20}).fit(X, Y)
    assert (model.transduction_ == predictions(runs[0] / "costs")["label"]).all()
    assert ((model.predict(X) == "fraud") == (model.predict_proba(X)[:, 1] > 1 / 21)).all()


def test_a_misspelt_class_is_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match="costs names 'frod', but the classes are fine, fraud"):
        task(tmp_path / "out", data=saved(tmp_path, path=X, labels=Y), costs={"frod": 20})
    assert not list(tmp_path.glob("out/stages/choose*"))


@pytest.mark.slow
def test_a_sweep_from_the_command_line_is_ranked_by_the_named_measure(tmp_path):
    saved(tmp_path, path=X, labels=Y)
    data = "data.path=path.npy", "data.labels=labels.npy", "embed=identity", "effort=fast"
    swept = "costs={fraud:1,fine:1},{fraud:9,fine:1}", "maximise=balanced_accuracy"
    text = command.run(tmp_path, "-m", *command.QUIET, *data, *swept, "output=sweep")
    best, other = csv.DictReader((tmp_path / "sweep/sweep.csv").read_text().splitlines())
    assert (best["trial"], other["trial"]) == ("1", "0") and "estimated_balanced_accuracy" in text
    assert float(best["estimated_accuracy"]) < float(other["estimated_accuracy"])
