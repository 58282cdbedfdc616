"""Output folders of the release that stored format 2: texts, images, edges, passes and stops."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdrl_scale import MDRLClassifier
from mdrl_scale.store import content_key
from tests.release.commands import run_in_turn
from tests.support.command import metrics

MARK = 123.0  # a loss that no training gives
# Each command, with the folder of the archive that it runs in.
COMMANDS = {
    "frozen_text": ("frozen_text", "task=predict model=run data.path=new.parquet output=found"),
    "tuned_text": ("tuned_text", "task=predict model=run data.path=new.parquet output=found"),
    "images": ("images", "task=predict model=run data.path=new output=found"),
    "table": ("passes", "task=predict model=run data.path=new.csv output=found"),
    "explain": ("edges_only", "task=explain model=run ids=[n20,n31] output=found"),
    "next_pass": ("passes", "--config run/config.yaml data.labels=[answers.csv,run/review.csv]"),
    "multiclass": ("stopped_training", "--config multiclass/config.yaml"),
    "multilabel": ("stopped_training", "--config multilabel/config.yaml"),
    "regression": ("stopped_training", "--config regression/config.yaml"),
    "tuning": ("stopped_tuning", "--config run/config.yaml"),
    "prefixed": ("stopped_tuning", "--config run/config.yaml 'backbone.prefix=tennis goal '"),
    "tuned_again": ("tuned_text", "--config run/config.yaml"),
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).parent / "format_2/runs.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def prepare(source, folder):
    """Copy a folder of the archive as if it had been made there, and mark its checkpoints."""
    shutil.copytree(source, folder)
    for path in folder.rglob("index.json"):
        index = json.loads(path.read_text().replace("/data/example", str(folder)))
        if "unfinished-0" in path.parts:
            index["content"]["progress"]["history"][0]["loss"] = MARK
        del index["checksum"]
        path.write_text(json.dumps(index | {"checksum": content_key(json.dumps(index))}))
    return folder


@pytest.fixture(scope="module")
def ends(released, tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    commands = {
        name: (prepare(released / source, root / name), f"{line} device=cpu wandb.mode=disabled")
        for name, (source, line) in COMMANDS.items()
    }
    return {name: (root / name, *end) for name, end in run_in_turn(commands).items()}


@pytest.fixture
def enter(ends, monkeypatch):
    """Gives a function that enters the folder in which a command has run."""

    def enter(name):
        folder, status, text = ends[name]
        assert status == 0, text
        monkeypatch.chdir(folder)

    return enter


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
        ("table", "new.csv", pd.read_csv),
    ],
)
def test_a_model_predicts_as_it_did_and_after_it_is_saved_again(enter, name, new, read):
    enter(name)
    assert_same_table("found/predictions.parquet", "expected.parquet")

    MDRLClassifier.load("run").save("again")
    model, rows, expected = MDRLClassifier.load("again"), read(new), np.load("expected.npz")
    near = ~pd.read_parquet("expected.parquet")["far"]  # its `predict_proba` doubted no far row
    np.testing.assert_allclose(model.predict_proba(rows)[near], expected["proba"][near], atol=1e-3)
    np.testing.assert_allclose(model.transform(rows), expected["transform"], atol=1e-3)


def test_nodes_are_explained_as_they_were(enter):
    enter("explain")
    found = json.loads(Path("found/explanation.json").read_text())
    for row, old in zip(found, json.loads(Path("expected.json").read_text()), strict=True):
        neighbours = row["nearest_labelled"], old.pop("nearest_labelled")
        assert {key: row[key] for key in old} == old
        for near, old_near in zip(*neighbours, strict=True):
            assert {key: near[key] for key in old_near} == pytest.approx(old_near, abs=1e-3)


def test_a_run_goes_on_to_its_next_pass_with_its_answers_and_history(enter, released):
    before = released / "passes"
    earlier = json.loads((before / "run/passes.json").read_text())["passes"]
    answers = pd.concat(pd.read_csv(before / name) for name in ("answers.csv", "run/review.csv"))

    enter("next_pass")
    (kept,) = Path("run").glob("review-answered-*.csv")
    assert kept.read_bytes() == (before / "run/review.csv").read_bytes()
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
        ("multiclass", "multiclass"),
        ("multilabel", "multilabel"),
        ("regression", "regression"),
        ("tuning", "run"),
    ],
)
def test_a_stopped_run_goes_on_from_its_checkpoint(enter, name, run):
    enter(name)
    first_step = metrics(Path(run))["training"][0]["history"][0]
    assert first_step["loss"] == MARK, "Training began again from its first step."
    undisturbed = np.load(f"{run}_embedding.npy")
    np.testing.assert_allclose(np.load(f"{run}/embedding.npy"), undisturbed, atol=1e-3)


def test_a_checkpoint_is_not_resumed_on_texts_that_are_read_differently(enter):
    enter("prefixed")
    assert metrics(Path("run"))["training"][0]["history"][0]["loss"] != MARK


def test_a_finished_run_keeps_the_backbone_that_its_labels_tuned(enter, released):
    """The second round learns from pseudo-labels, which today's blend picks."""
    enter("tuned_again")
    found, old = (root.glob("run/stages/tune-*") for root in (Path(), released / "tuned_text"))
    found, old = ({one.name for one in part if "fold" not in one.name} for part in (found, old))
    assert len(old) == 2 and old <= found and len(found - old) <= 1
