"""Every task with several labels a row, and with numbers."""

import csv
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.config import Config
from mdrl_scale.config.methods import METHODS
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.methods import get_method
from mdrl_scale.runtime.job import Job
from mdrl_scale.tasks import run_task
from tests.support import command
from tests.support.content import COLOURS, WORDS, encoded, picture, texts, write_table
from tests.support.labelling import BRIEF_TRAINING, predictions, review, task
from tests.support.ranks import on_ranks
from tests.support.targets import TAGS, cells, decided, quality, table_of, tagged
from tests.support.wandb_files import offline_runs

MEASURES = {"multilabel": "micro_f1", "regression": "r2"}
GIVEN = 80
each_target = pytest.mark.parametrize("target", MEASURES)


@pytest.fixture(scope="module", params=MEASURES)
def run(request, tmp_path_factory):
    folder, target = tmp_path_factory.mktemp(request.param), request.param
    data, truth = table_of(folder / "rows.parquet", target)
    metrics = task(folder / "run", data=data)
    facts = {"target": target, "measure": MEASURES[target], "data": data, "truth": truth}
    return SimpleNamespace(output=folder / "run", metrics=metrics, **facts)


def test_label(run):
    found, columns = decided(run.output), predictions(run.output)
    assert (found[:GIVEN] == run.truth[:GIVEN]).all()
    assert (columns["source"][:GIVEN] == "given").all() and (
        columns["confidence"][:GIVEN] == 1
    ).all()
    expected = quality(run.truth[GIVEN:], found[GIVEN:])
    assert expected > 0.9 and run.metrics[run.measure] == pytest.approx(expected, abs=1e-5)
    low, high = run.metrics[f"estimated_{run.measure}_interval"]
    assert low - 0.03 < expected < high + 0.03
    assert not run.metrics["warnings"]
    assert json.loads((run.output / "metrics.json").read_text())["data"]["target"] == run.target


def test_the_confidence_is_the_chance_of_being_right(run):
    found, confidence = decided(run.output)[GIVEN:], predictions(run.output)["confidence"][GIVEN:]
    if run.target == "regression":
        right = np.abs(found - run.truth[GIVEN:]) <= run.metrics["tolerance"]
    else:
        right = (found == run.truth[GIVEN:]).all(axis=1)
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.08)


def test_the_scores(run):
    scores, columns = pd.read_parquet(run.output / "scores.parquet"), predictions(run.output)
    if run.target == "multilabel":
        thresholds = [one["threshold"] for one in run.metrics["per_class"]]
        chosen = scores[[f"probability_{tag}" for tag in TAGS]].to_numpy() >= thresholds
        assert (chosen == decided(run.output)).all()
    else:
        low, high = columns["low"], columns["high"]
        assert (low[:GIVEN] == run.truth[:GIVEN]).all() and (high[:GIVEN] == low[:GIVEN]).all()
        assert 0.82 < ((low <= run.truth) & (run.truth <= high))[GIVEN:].mean() < 0.99
        np.testing.assert_allclose(scores["low"], low, 1e-6)


def test_the_truth_changes_no_prediction(run, tmp_path):
    task(tmp_path, data=run.data | {"truth": None, "ignore": ["truth"]})
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(folder / "predictions.parquet") for folder in (tmp_path, run.output))
    )


def test_the_report_speaks_of_the_target(run):
    page = (run.output / "report.html").read_text()
    assert f"Estimated {'R²' if run.target == 'regression' else 'micro-F1'}" in page
    words = " ".join(part.partition(">")[2] for part in page.partition("</style>")[2].split("<"))
    assert not {"accuracy", "classes", "nan", "none"} & set(words.lower().split())


def test_predict_and_the_estimator_agree_on_new_rows(run, tmp_path):
    data, truth = table_of(tmp_path / "new.parquet", run.target, seed=1)
    task(tmp_path / "out", task="predict", model=run.output, data={"path": data["path"]})
    found = decided(tmp_path / "out")
    assert quality(truth, found) > 0.88
    assert set(predictions(tmp_path / "out")) == {*predictions(run.output), "far"}
    kinds = [MDRLClassifier, MDRLRegressor][:: 1 if run.target == "multilabel" else -1]
    frame = pd.read_parquet(data["path"], columns=list("abcde"))
    np.testing.assert_allclose(kinds[0].load(run.output).predict(frame), found, 1e-5)
    with pytest.raises(InputError, match=kinds[0].__name__):
        kinds[1].load(run.output)


def as_text(values):
    return [";".join(one) or "[]" if values.ndim == 2 else str(one) for one in cells(values)]


def test_explain(run, tmp_path):
    new = {"data": {"path": run.data["path"]}}
    for settings in {}, new:
        text = task(tmp_path, task="explain", model=run.output, ids=[3, 200], **settings)["text"]
        row = json.loads((tmp_path / "explanation.json").read_text())[1]
        expected, nearest = as_text(decided(run.output))[200], row["nearest_labelled"][0]
        assert row["label"] == expected or float(row["label"]) == pytest.approx(
            float(expected), 0.01
        )
        assert nearest["label"] == as_text(run.truth)[int(nearest["id"])]
        assert "class" not in " ".join(text)


def test_evaluate(run, tmp_path):
    data = run.data | {"label": "truth", "truth": None, "ignore": ["label"]}
    sizes = {"labels_per_class": [4, 20], "draws": 1}
    task(tmp_path, task="evaluate", data=data, evaluate=sizes)
    few, many = pd.read_csv(tmp_path / "evaluation.csv")[run.measure]
    assert few < many and many > 0.9 and (tmp_path / "evaluation.png").exists()


def answers(path, lines, truth):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, lines[0])
        writer.writeheader()
        for line in lines:
            writer.writerow(line | {"label": as_text(truth)[int(line["id"])]})
    return str(path)


def test_a_filled_in_review_is_learnt_and_its_audit_judges(run, tmp_path):
    task(tmp_path / "out", data=run.data, review={"audit": 60})
    lines = review(tmp_path / "out", "label_next", "audit")
    path = answers(tmp_path / "answers.csv", lines, run.truth)
    metrics = task(tmp_path / "out", data=run.data | {"labels": path})
    rows = [int(line["id"]) for line in lines]
    assert len(rows) > 60 and (decided(tmp_path / "out")[rows] == run.truth[rows]).all()
    assert metrics["estimate_from"] == "audit"
    assert metrics[f"estimated_{run.measure}"] == pytest.approx(metrics[run.measure], abs=0.08)


def test_a_wrong_label_is_a_suspect(run, tmp_path):
    wrong = run.truth.copy()
    wrong[7] = 1 - wrong[7] if run.target == "multilabel" else wrong[7] + 6
    path = answers(tmp_path / "slip.csv", [{"id": row, "label": ""} for row in range(80)], wrong)
    task(tmp_path / "out", data=run.data | {"labels": path, "label": None, "ignore": ["label"]})
    assert review(tmp_path / "out", "suspect_label")[0]["id"] == "7"


def test_suggest_with_labels_and_with_none(run, tmp_path):
    none = {"path": run.data["path"], "target": run.target, "ignore": ["label", "truth"]}
    for data, least in (run.data, GIVEN), (none, 0):
        task(tmp_path, task="suggest", data=data, review={"rows": 12})
        rows = [int(line["id"]) for line in review(tmp_path, "label_next")]
        assert len(set(rows)) == 12 and min(rows) >= least


def test_accepted_rows_are_as_right_as_was_asked(run, tmp_path):
    data, truth = table_of(tmp_path / "more.parquet", run.target, rows=1500, labelled=300)
    tolerance = {"tolerance": 0.6} if run.target == "regression" else {}
    task(tmp_path, data=data, accept={"precision": 0.85, **tolerance})
    taken = np.flatnonzero(predictions(tmp_path)["accept"][300:]) + 300
    gaps = np.abs(decided(tmp_path) - truth)[taken].reshape(len(taken), -1).max(axis=1)
    assert len(taken) > 300 and (gaps <= 0.6).mean() >= 0.85


def test_rows_outside_the_graph(run, tmp_path):
    data = table_of(tmp_path / "more.parquet", run.target, rows=2500)[0]
    metrics = task(tmp_path, data=data, graph_rows=1000)
    assert metrics["chosen"]["rows_in_graphs"] < 1200
    assert metrics[run.measure] > run.metrics[run.measure] - 0.03


def test_a_stopped_run_resumes_to_the_same_result(run, tmp_path):
    config = Config.from_dict(
        {"data": run.data, "output": tmp_path, "embed": {"name": "identity"}, "effort": "fast"}
    )
    job, calls = Job(cache=tmp_path / "stages"), iter(range(1000))
    job.stop.is_set = lambda: next(calls) > 12
    with pytest.raises(Preempted):
        run_task(config, job)
    assert any((tmp_path / "stages").iterdir())
    task(tmp_path, data=run.data)
    np.testing.assert_array_equal(decided(tmp_path), decided(run.output))


def label_on(ranks, output, data, settings):
    return task(output, ranks, data=data, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"graph_rows": 1000}, {"embed": BRIEF_TRAINING}])
def test_two_ranks_do_as_one(run, tmp_path, settings):
    data = table_of(tmp_path / "more.parquet", run.target, rows=1500)[0]
    one = task(tmp_path / "one", data=data, **settings)
    first, second = on_ranks(2, label_on, tmp_path / "two", data, settings)
    assert first[run.measure] == second[run.measure] == pytest.approx(one[run.measure], abs=0.02)
    if "embed" not in settings:
        assert quality(decided(tmp_path / "one"), decided(tmp_path / "two")) > 0.995


@each_target
@pytest.mark.parametrize("name", METHODS)
def test_a_method_serves_the_target_or_is_refused_by_name(tmp_path, target, name):
    data = table_of(tmp_path / "rows.parquet", target)[0]
    settings = {"data": data, "propagate": {"name": name}, "rounds": 1}
    if target in get_method(name).targets:
        assert task(tmp_path, **settings)[MEASURES[target]] > 0.55
        task(tmp_path / "new", task="predict", model=tmp_path, data={"path": data["path"]})
        assert quality(decided(tmp_path), decided(tmp_path / "new")) > 0.7
    else:
        with pytest.raises(InputError, match=rf"propagate={name}\b.*{target}"):
            task(tmp_path, **settings)
        assert not (tmp_path / "predictions.parquet").exists()


@each_target
def test_the_learned_space_beats_the_raw_one_among_noise(tmp_path, target):
    data, _ = table_of(tmp_path / "rows.parquet", target, labelled=200, rows=500)
    frame = pd.read_parquet(data["path"])
    noise = 3 * np.random.default_rng(1).normal(size=(500, 25))
    frame.join(pd.DataFrame(noise).add_prefix("noise")).to_parquet(data["path"])
    named = {"data": data, "propagate": {"name": "harmonic"}, "rounds": 1}
    raw = task(tmp_path, **named)[MEASURES[target]]
    assert task(tmp_path, **named, embed={"name": "mdrl"})[MEASURES[target]] > raw + 0.05


def test_unknown_cells_are_predicted_and_known_ones_kept(tmp_path):
    X, y, truth = tagged(labelled=200)
    y[np.random.default_rng(1).random(y.shape) < 0.5] = -1
    words = np.array(["no", "yes", ""])[y]
    frame = pd.DataFrame(X, columns=list("abcde")).join(pd.DataFrame(words, columns=TAGS))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    data = {"path": tmp_path / "rows.csv", "label": TAGS.tolist(), "target": "multilabel"}
    task(tmp_path, data=data)
    found, given = decided(tmp_path), predictions(tmp_path)["source"] == "given"
    assert (found == y)[y >= 0].all() and (given == (y >= 0).all(axis=1)).all()
    text = pd.read_csv(tmp_path / "predictions.csv", keep_default_na=False)["label"]
    assert text.tolist() == as_text(found)
    partly = (y < 0) & (y >= 0).any(axis=1)[:, None]
    assert (found == truth)[partly].mean() > 0.93


def labels_of(target, classes, names, shown):
    """For each class, two tags or a number."""
    codes = np.searchsorted(names, classes)
    truth = 10.0 * codes if target == "regression" else 1 - np.eye(3, dtype=int)[codes]
    return [cell if show else None for cell, show in zip(cells(truth), shown, strict=True)], truth


@each_target
@pytest.mark.parametrize("tune", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_texts(tiny, tmp_path, target, tune):
    body, _, classes = texts(120)
    body[-1] = ""
    labels, truth = labels_of(target, classes, list(WORDS), np.arange(120) < 36)
    path = write_table(tmp_path / "rows.parquet", body=body, label=labels)
    backbone = tiny | ({"tune": True, "steps": 3} if tune else {})
    data = {"path": path, "label": "label", "target": target}
    metrics = task(tmp_path / "run", data=data, backbone=backbone)
    assert quality(truth[:-1], decided(tmp_path / "run")[:-1]) > 0.85
    assert predictions(tmp_path / "run")["source"][-1] == "unreached"
    assert bool(metrics.get("training")) == tune
    task(tmp_path / "new", task="predict", model=tmp_path / "run", data={"path": path})
    assert quality(truth[:-1], decided(tmp_path / "new")[:-1]) > 0.85


@each_target
def test_images(tiny, tmp_path, target):
    colours = list(COLOURS) * 20
    labels, truth = labels_of(target, colours, list(COLOURS), np.arange(60) < 24)
    images = [encoded(picture(colour, seed)) for seed, colour in enumerate(colours)]
    path = write_table(tmp_path / "rows.parquet", image=images, label=labels)
    task(tmp_path, data={"path": path, "label": "label", "target": target}, backbone=tiny)
    assert quality(truth, decided(tmp_path)) > 0.9


@pytest.mark.slow
def test_the_command_with_its_defaults_and_wandb(run, tmp_path):
    shutil.copy(run.data["path"], tmp_path)
    line = ["data.path=rows.parquet", "data.label=label", "data.truth=truth", "output=out"]
    text = command.run(tmp_path, *line, f"data.target={run.target}", "wandb.mode=offline")
    metrics = command.metrics(tmp_path / "out")
    assert f"{metrics[run.measure]:.1%}" in text and "accuracy" not in text.lower()
    (logged,) = offline_runs(tmp_path / "out")
    for name in run.measure, f"estimated_{run.measure}":
        assert logged.latest[name] == pytest.approx(metrics[name])
    assert run.measure in logged.table("candidates")[0]


@pytest.mark.slow
def test_a_sweep_is_ranked_by_the_targets_measure(run, tmp_path):
    line = [f"data.{name}={value}" for name, value in run.data.items()]
    line += ["embed=identity", "propagate=ridge,gaussian_process,harmonic", "output=out"]
    command.run(tmp_path, "-m", *command.QUIET, *line)
    table = pd.read_csv(tmp_path / "out/sweep.csv")
    assert table[f"estimated_{run.measure}"].is_monotonic_decreasing and len(table) == 3
