"""Output folders of the release that stored format 2: texts, images, edges, passes and stops."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdrl_scale import MDRLClassifier
from mdrl_scale.cli import main
from mdrl_scale.store import content_key
from tests.support.command import metrics

MARK = 123.0  # a loss that no training gives


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Gives a function that unpacks a folder of the archive, as if made here, and enters it."""

    def enter(name):
        with tarfile.open(Path(__file__).parent / "format_2/runs.tar.xz") as archive:
            own = [entry for entry in archive if Path(entry.name).parts[0] == name]
            archive.extractall(tmp_path, own, filter="data")
        monkeypatch.chdir(tmp_path / name)
        for path in Path().rglob("index.json"):
            text = path.read_text().replace("/data/example", str(Path.cwd()))
            write_index(path, json.loads(text))

    return enter


def write_index(path, index):
    del index["checksum"]
    path.write_text(json.dumps(index | {"checksum": content_key(json.dumps(index))}))


def command(line):
    assert main(f"{line} device=cpu wandb.mode=disabled".split()) == 0


def assert_same_table(found, expected):
    found, expected = pd.read_parquet(found), pd.read_parquet(expected)
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore:1 rows have a text or image that cannot be read")
@pytest.mark.parametrize(
    ("name", "new", "read"),
    [
        ("frozen_text", "new.parquet", pd.read_parquet),
        ("tuned_text", "new.parquet", pd.read_parquet),
        ("images", "new", lambda folder: sorted(map(str, Path(folder).iterdir()))),
        ("passes", "new.csv", pd.read_csv),
    ],
)
def test_a_model_predicts_as_it_did_and_after_it_is_saved_again(enter, name, new, read):
    enter(name)
    command(f"task=predict model=run data.path={new} output=found")
    assert_same_table("found/predictions.parquet", "expected.parquet")

    MDRLClassifier.load("run").save("again")
    model, rows, expected = MDRLClassifier.load("again"), read(new), np.load("expected.npz")
    near = ~pd.read_parquet("expected.parquet")["far"]  # its `predict_proba` doubted no far row
    np.testing.assert_allclose(model.predict_proba(rows)[near], expected["proba"][near], atol=1e-3)
    np.testing.assert_allclose(model.transform(rows), expected["transform"], atol=1e-3)


def test_nodes_are_explained_as_they_were(enter):
    enter("edges_only")
    command("task=explain model=run ids=[n20,n31] output=found")
    found = json.loads(Path("found/explanation.json").read_text())
    for row, old in zip(found, json.loads(Path("expected.json").read_text()), strict=True):
        neighbours = row["nearest_labelled"], old.pop("nearest_labelled")
        assert {key: row[key] for key in old} == old
        for near, old_near in zip(*neighbours, strict=True):
            assert {key: near[key] for key in old_near} == pytest.approx(old_near, abs=1e-3)


def test_a_run_goes_on_to_its_next_pass_with_its_answers_and_history(enter):
    enter("passes")
    earlier = json.loads(Path("run/passes.json").read_text())["passes"]
    answers = pd.concat(map(pd.read_csv, ["answers.csv", "run/review.csv"]))
    in_place = Path("run/review.csv").read_bytes()
    command("--config run/config.yaml data.labels=[answers.csv,run/review.csv]")

    (kept,) = Path("run").glob("review-answered-*.csv")
    assert kept.read_bytes() == in_place
    found = pd.read_csv("run/predictions.csv", index_col="id").loc[answers["id"]]
    assert found["label"].tolist() == answers["label"].tolist()
    assert set(found["source"]) == {"given"}
    *passes, last = json.loads(Path("run/passes.json").read_text())["passes"]
    assert passes == earlier and len(passes) == 2
    assert last["estimate_from"] == "audit"
    assert last["labels"] - last["labels_learnt"] == (answers["reason"] == "audit").sum() == 100


@pytest.mark.parametrize(
    ("name", "run"),
    [
        ("stopped_training", "multiclass"),
        ("stopped_training", "multilabel"),
        ("stopped_training", "regression"),
        pytest.param("stopped_tuning", "run", marks=pytest.mark.xfail(reason="its key changed")),
    ],
)
def test_a_stopped_run_goes_on_from_its_checkpoint(enter, name, run):
    enter(name)
    (path,) = Path(run).glob("stages/*/unfinished-0/*/index.json")
    index = json.loads(path.read_text())
    index["content"]["progress"]["history"][0]["loss"] = MARK
    write_index(path, index)
    command(f"--config {run}/config.yaml")
    first_step = metrics(Path(run))["training"][0]["history"][0]
    assert first_step["loss"] == MARK, "Training began again from its first step."
    undisturbed = np.load(f"{run}_embedding.npy")
    np.testing.assert_allclose(np.load(f"{run}/embedding.npy"), undisturbed, atol=1e-3)
