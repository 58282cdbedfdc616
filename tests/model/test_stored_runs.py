"""Copies of two output folders of the release: one finished, and one stopped while it trained.

Stage keys hash no computed float, only the parsed file, the settings and the labels that teach
round 2. The last come from a threshold on confidence, which no row here is close to.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from mdrl_scale import MDRLClassifier
from tests.release.commands import run_in_turn
from tests.release.snapshot import leaves
from tests.support.command import metrics

RUNS = Path(__file__).parent / "format_1/runs"
QUIET = "device=cpu wandb.mode=disabled"
AGAIN = (
    f"data.path=rows.csv data.label=species data.id=sample {QUIET} rounds=2 export=true "
    "embed.hidden=[8] embed.width=3 embed.steps=30 output=finished"
)
COMMANDS = {
    "predict": f"task=predict model=finished data.path=new.csv output=new {QUIET}",
    "explain": f"task=explain model=finished ids=[S001,S042] output=new {QUIET}",
    "again": AGAIN,
    "from_config": "--config finished/config.yaml",
    "no_scores": AGAIN,
    "no_graphs": AGAIN,
    "no_choice": AGAIN,
    "resume": "--config stopped/config.yaml",
}
# A stage is read only if one that needs it is missing.
REMOVED = {
    "no_scores": ["propagate", "classify"],
    "no_graphs": ["propagate", "graph"],
    "no_choice": ["choose"],
}
MARK = 123.0  # a loss that no training gives


def stages(run, kind=None):
    """The finished stages of a run."""
    folders = (part.parent for part in run.glob("stages/*/rank-0"))
    return {one.name for one in folders if kind in (None, one.name.rpartition("-")[0])}


def prepare(name, folder):
    shutil.copytree(RUNS, folder)
    index = folder / "finished/model/index.json"  # as if the run had been made here
    index.write_text(index.read_text().replace("/data/example", str(folder)))
    for kind in REMOVED.get(name, []):
        for stage in stages(folder / "finished", kind):
            shutil.rmtree(folder / "finished/stages" / stage)
    if name == "resume":
        (index,) = folder.glob("stopped/stages/train-*/unfinished-0/*/index.json")
        checkpoint = json.loads(index.read_text())
        checkpoint["content"]["progress"]["history"][0]["loss"] = MARK
        index.write_text(json.dumps(checkpoint))
    return folder


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    """Gives the folder that a command ran in, and the kinds of stage that it said it reused."""
    root = tmp_path_factory.mktemp("runs")
    ends = run_in_turn({name: (prepare(name, root / name), COMMANDS[name]) for name in COMMANDS})

    def after(name):
        status, text = ends[name]
        assert status == 0, text
        return root / name, re.findall(r"(\S+): reused", text)

    return after


def assert_same_table(found, expected):
    read = pd.read_csv if expected.suffix == ".csv" else pd.read_parquet
    found, expected = read(found), read(expected)
    pd.testing.assert_frame_equal(found.iloc[:, : expected.shape[1]], expected, atol=1e-3)


def test_the_estimator_loads_a_run():
    model, rows = MDRLClassifier.load(RUNS / "finished"), pd.read_csv(RUNS / "new.csv")
    expected = pd.read_csv(RUNS / "expected_new.csv")
    assert model.predict(rows).tolist() == expected["label"].tolist()
    assert model.is_far(rows).tolist() == expected["far"].tolist()
    points = model.transform(pd.read_csv(RUNS / "rows.csv"))
    np.testing.assert_allclose(points, np.load(RUNS / "finished/embedding.npy"), atol=1e-4)


def test_new_rows_get_the_labels_that_they_got(after):
    folder, _ = after("predict")
    assert_same_table(folder / "new/predictions.csv", RUNS / "expected_new.csv")


def test_rows_are_explained_as_they_were(after):
    folder, _ = after("explain")
    found = json.loads((folder / "new/explanation.json").read_text())
    expected = json.loads((RUNS / "expected_explanation.json").read_text())
    for row, old in zip(found, expected, strict=True):
        neighbours = row["nearest_labelled"], old.pop("nearest_labelled")
        assert {key: row[key] for key in old} == old  # scores too: they are the run's stored ones
        for near, old_near in zip(*neighbours, strict=True):
            assert {key: near[key] for key in old_near} == pytest.approx(old_near, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("again", {"scale", "choose", "train", "embed", "graph", "propagate", "classify"}),
        ("from_config", {"choose", "train", "propagate", "classify"}),
        ("no_scores", {"choose", "train", "graph"}),
        ("no_graphs", {"choose", "train", "embed", "classify"}),
    ],
)
def test_a_rerun_reuses_the_stages_and_gives_the_same_results(after, name, wanted):
    folder, reused = after(name)
    found, expected = folder / "finished", RUNS / "finished"
    assert stages(found) == stages(expected)
    assert wanted <= set(reused)
    for file in ("predictions.csv", "predictions.parquet", "scores.parquet"):
        assert_same_table(found / file, expected / file)
    for file in ("embedding.npy", "graph_edge_index.npy", "graph_edge_weight.npy"):
        np.testing.assert_allclose(np.load(found / file), np.load(expected / file), atol=1e-4)
    assert metrics(found)["candidates"] == metrics(expected)["candidates"]


def test_a_rerun_reports_the_same_figures(after):
    folder, _ = after("again")
    found, old = (dict(leaves(metrics(one / "finished"))) for one in (folder, RUNS))
    for key, value in old.items():
        if key.startswith("per_class") and key.endswith(".predicted"):  # format 1 added the given
            value -= old[key.replace("predicted", "labelled")]
        if key.startswith("files."):
            assert value in metrics(folder / "finished")["files"]
        # The stored `coverage` is of held-out labels. Today's is counted in the predictions.
        elif not key.startswith(("seconds", "memory_mb", "coverage.")):
            close = pytest.approx(value, rel=0.01, abs=0.01) if isinstance(value, float) else value
            assert found[key] == close, key


def test_choosing_again_reuses_the_networks_of_the_folds(after):
    """Those of round 1. The keys of round 2 follow from fitted blends, which vary with the CPU."""
    folder, reused = after("no_choice")
    assert stages(folder / "finished", "choose") == stages(RUNS / "finished", "choose")
    assert reused.count("choose-fold") >= 5


def test_a_stored_config_keeps_its_meaning(after):
    folder, _ = after("from_config")
    found, expected = (
        pd.json_normalize(yaml.safe_load((one / "finished/config.yaml").read_text()))
        for one in (folder, RUNS)
    )
    pd.testing.assert_frame_equal(found[expected.columns], expected)


def test_a_stopped_run_goes_on_from_its_checkpoint(after):
    folder, reused = after("resume")
    assert "choose" in reused
    history = metrics(folder / "stopped")["training"][0]["history"]
    assert history[0]["loss"] == MARK, "Training began again from its first step."
    assert [point["step"] for point in history] == list(range(2, 41, 2))
    undisturbed = np.load(RUNS / "expected_embedding.npy")
    np.testing.assert_allclose(np.load(folder / "stopped/embedding.npy"), undisturbed, atol=1e-3)
