"""Every task, and the estimator, on raw texts and images."""

import base64
import io
import json
import pickle
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone

from benchmarks.read import read_table
from mdrl_scale import MDRLClassifier
from mdrl_scale.config import Config
from mdrl_scale.errors import InputError
from mdrl_scale.report.outcome import Example, Outcome
from mdrl_scale.report.watch import watching
from tests.support.content import COLOURS, encoded, picture, texts, write_photos, write_table
from tests.support.labelling import predictions, task
from tests.support.wandb_files import offline_runs

BODY, LABEL, TRUTH = texts(120)
BLANK = LABEL.index(None)
BRIEFLY = {"tune": True, "steps": 3}


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    """A tuned run on texts, one of them blank, and its settings."""
    folder = tmp_path_factory.mktemp("texts")
    body = [f"{text} <script>x<script>" for text in BODY]
    body[BLANK] = "  "
    path = write_table(folder / "rows.parquet", body=body, label=LABEL)
    settings = {"data": {"path": path, "label": "label"}, "backbone": tiny | BRIEFLY, "rounds": 2}
    return folder / "run", settings, task(folder / "run", **settings)


def test_label(run):
    output, _, metrics = run
    found = predictions(output)
    assert (found["label"] == TRUTH).mean() > 0.95
    assert np.flatnonzero(found["source"] == "unreached").tolist() == [BLANK]
    assert found["confidence"][BLANK] < 0.45 and metrics["data"]["unreadable"] == 1
    messages = " ".join(warning["message"] for warning in metrics["warnings"])
    assert f"{BLANK} is empty" in messages and "No label reaches" not in messages
    assert BLANK not in read_table(output / "review.csv")["id"].to_pylist()
    assert [curve["name"] for curve in metrics["training"]] == ["body, round 1", "body, round 2"]
    assert {path.suffix for path in (output / "model").iterdir()} == {".json", ".npy"}


def test_the_report_shows_texts_as_text_and_the_metrics_show_none(run):
    page = (run[0] / "report.html").read_text()
    assert "<script" not in page and page.count("&lt;script&gt;x") == 12
    assert "script" not in (run[0] / "metrics.json").read_text()


def test_predict_and_explain(run, tmp_path):
    body, _, truth = texts(30, seed=1)
    path = write_table(tmp_path / "new.parquet", message=[*body, None], other=range(31))
    new = {"model": str(run[0]), "data": {"path": path, "text": "message"}}
    warnings = task(tmp_path / "new", task="predict", **new)["warnings"]
    found = predictions(tmp_path / "new")
    assert (found["label"][:30] == truth).mean() > 0.9
    assert found["source"][30] == "unreached" and found["confidence"][30] < 0.45
    assert "By id: 30" in warnings[0]["message"]
    with pytest.raises(InputError, match=r"lacks the column 'body'.* data\.text"):
        task(tmp_path / "no", task="predict", **new | {"data": {"path": path}})

    for settings, expected in (new, truth[5]), ({"model": str(run[0])}, TRUTH[5]):
        task(tmp_path / "why", task="explain", ids="5", **settings)
        (row,) = json.loads((tmp_path / "why/explanation.json").read_text())
        assert row["label"] == row["nearest_labelled"][0]["label"] == expected


def test_new_rows_get_the_features_that_the_run_had(run):
    model = MDRLClassifier.load(run[0])
    body = read_table(run[1]["data"]["path"])["body"].to_pylist()
    rows = [int(name) for name in model.model_.examples.ids]
    points = model.transform([body[row] for row in rows])
    assert np.allclose(points, model.model_.examples.reference.points, atol=1e-3)
    featuriser = model.model_.featuriser
    frozen, tuned = np.hsplit(featuriser.transform(BODY[:5])[:][:, featuriser.spans["body"]], 2)
    assert np.abs(frozen - tuned).max() > 1e-4
    # Tuning draws the labelled rows together, so novelty must not see it.
    assert model.model_.novelty.columns.tolist() == list(range(frozen.shape[1]))


def test_suggest_and_evaluate(tiny, tmp_path):
    path = write_table(tmp_path / "rows.parquet", body=BODY, truth=TRUTH)
    data = {"path": path, "text": "body", "ignore": "truth"}
    task(tmp_path / "first", task="suggest", data=data, backbone=tiny, review={"rows": 3})
    assert len(set(TRUTH[read_table(tmp_path / "first/review.csv")["id"].to_numpy()])) == 3
    study = {"evaluate": {"labels_per_class": [3], "draws": 1}, "backbone": tiny | BRIEFLY}
    found = task(
        tmp_path / "study", task="evaluate", data={"path": path, "label": "truth"}, **study
    )
    assert found["evaluation"][0]["accuracies"][0] > 0.9


def test_a_folder_of_images_and_new_ones(tiny, tmp_path):
    truth = write_photos(tmp_path / "photos", others=30)
    (tmp_path / "photos/broken.jpg").write_text("not a picture")
    data = {"path": str(tmp_path / "photos"), "label": "folder"}
    task(tmp_path / "run", data=data, backbone=tiny | BRIEFLY, rounds=2)
    found = read_table(tmp_path / "run/predictions.csv").to_pandas().set_index("id")
    assert found["label"].drop("broken.jpg").to_dict() == truth
    assert found["source"]["broken.jpg"] == "unreached"
    page = (tmp_path / "run/report.html").read_text()
    shown = re.findall(r'src="data:image/jpeg;base64,([^"]+)"', page)
    assert len(shown) == page.count("src=") == 12
    assert Image.open(io.BytesIO(base64.b64decode(shown[0]))).size == (48, 40)

    truth = write_photos(tmp_path / "new", labelled=1, others=3, seed=1)
    write_table(tmp_path / "new.parquet", photo=[f"new/{name}" for name in truth], id=list(truth))
    for path in ("new", "new.parquet"):
        new = {"model": str(tmp_path / "run"), "data": {"path": str(tmp_path / path)}}
        task(tmp_path / "out", task="predict", **new)
        found = predictions(tmp_path / "out")
        assert dict(zip(found["id"], found["label"], strict=True)) == truth


def test_labels_that_lie_among_the_images(tiny, tmp_path):
    truth = write_photos(tmp_path / "photos", labelled=0, others=21)
    labels = tmp_path / "photos/labels.csv"
    pd.Series(truth)[:9].rename_axis("file").rename("label").to_csv(labels)
    data, model = {"path": str(tmp_path / "photos")}, str(tmp_path / "run")
    task(tmp_path / "run", data=data | {"labels": str(labels)}, backbone=tiny)
    task(tmp_path / "new", task="predict", model=model, data=data)
    assert predictions(tmp_path / "new")["label"].tolist() == list(truth.values())
    assert (
        "20.png: red"
        in task(tmp_path / "why", task="explain", model=model, ids="20.png")["text"][0]
    )


def test_many_empty_texts_leave_the_others_alone(tiny):
    model = MDRLClassifier(effort="fast", backbone=tiny)
    with pytest.warns(UserWarning, match="80 of the texts"):
        found = model.fit(BODY + [""] * 80, LABEL + [None] * 80).label_distributions_
    assert np.ptp(found[120:], axis=0).max() == 0 and found[120:].max() < 0.45
    assert model.graph_.shape == (200, 200)
    assert np.allclose(found[:120], model.fit(BODY, LABEL).label_distributions_, atol=1e-3)


@pytest.mark.parametrize("telling", ["body", "photo", "size"])
def test_held_out_labels_find_the_column_that_tells(tiny, tmp_path, telling):
    random, (body, label, truth) = np.random.default_rng(0), texts(150, per_class=12)
    codes = np.arange(150) % 3
    columns = {
        "body": body,
        "photo": [encoded(picture(list(COLOURS)[code], row)) for row, code in enumerate(codes)],
        "size": (codes + random.normal(size=150) / 8).tolist(),
    }
    for name in set(columns) - {telling}:
        order = np.random.default_rng(len(name) + ord(name[0])).permutation(150)
        columns[name] = [columns[name][row] for row in order]
    path = write_table(tmp_path / "rows.parquet", **columns, label=label)
    data = {"path": path, "label": "label", "text": "body", "image": "photo"}
    metrics = task(tmp_path / "run", data=data, backbone=tiny)
    assert (predictions(tmp_path / "run")["label"] == truth).mean() > 0.95
    assert metrics["column_importance"][0]["column"] == telling
    task(tmp_path / "new", task="predict", model=str(tmp_path / "run"), data={"path": path})
    assert (predictions(tmp_path / "new")["label"] == truth).mean() > 0.95


@pytest.mark.parametrize(
    "options",
    [
        {"propagate": "harmonic"},
        {"propagate": "boosted"},
        {"embed": {"name": "mdrl", "steps": 60}},
        {"graph_rows": 1000},
    ],
)
def test_a_tuned_backbone_serves_other_settings(tiny, options):
    body, label, truth = texts(1100 if "graph_rows" in options else 90, per_class=8)
    frame = pd.DataFrame({"body": body, "shop": np.arange(len(body)) // 3 % 2})
    model = MDRLClassifier(text="body", backbone=tiny | BRIEFLY, effort="fast", **options)
    assert (model.fit(frame, label).transduction_ == truth).mean() > 0.85
    assert model.score(frame[::-1], truth[::-1]) > 0.85


def test_the_estimator(tiny, tmp_path):
    own = shutil.copytree(tiny["text"], tmp_path / "own")
    model = MDRLClassifier(effort="fast", backbone={"text": own, **BRIEFLY}).fit(BODY, LABEL)
    new, _, truth = texts(30, seed=1)
    expected = model.predict_proba(new)
    assert (model.transduction_ == TRUTH).mean() > 0.95 and model.score(new, truth) > 0.9
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(new), expected)
    assert np.array_equal(clone(model).fit(BODY, LABEL).predict_proba(new), expected)
    with pytest.warns(UserWarning, match="cannot be read"):
        assert model.predict_proba([np.nan]).max() < 0.45
    with pytest.raises(InputError, match="only numbers"):
        model.predict(np.zeros((2, 64)))

    model.save(tmp_path / "model")
    shutil.rmtree(own)
    with pytest.raises(InputError, match="there is no folder"):
        MDRLClassifier.load(tmp_path / "model").predict(new)
    moved = MDRLClassifier.load(tmp_path / "model", backbone={"text": tiny["text"]})
    assert np.allclose(moved.predict_proba(new), expected)


@pytest.mark.parametrize("log_rows", [False, True])
def test_examples_reach_wandb_only_if_asked(tmp_path, log_rows):
    examples = [
        Example("cat", "7", 0.9, ["a secret"], [encoded(picture("red", 0), "JPEG")]),
        Example("cat", "8", 0.8, ["another"], []),
    ]
    config = Config.from_dict({"output": str(tmp_path), "wandb": {"log_rows": log_rows}})
    with watching(config) as watcher:
        watcher.finish(Outcome({}, examples=examples))
    (run,) = offline_runs(tmp_path)
    files = [path for path in run.folder.rglob("*") if path.is_file()]
    assert any(b"a secret" in path.read_bytes() for path in files) == log_rows
    assert ("examples" in " ".join(run.latest)) == log_rows
