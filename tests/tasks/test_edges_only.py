"""Every task on a graph that has no features."""

import json

import numpy as np
import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.load import load_dataset
from mdrl_scale.runtime.job import Job
from tests.support.labelling import predictions, review, task
from tests.support.networks import communities
from tests.support.ranks import on_ranks
from tests.support.tables import csv_of, write

PAIRS, TRUTH = communities(600)
NAMES = np.array([f"n{node:03}" for node in range(600)])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The nodes x and y are joined to no label, and z has a label and no edge."""
    folder = tmp_path_factory.mktemp("graph")
    tables = {
        "edges": csv_of(source=[*NAMES[PAIRS[:, 0]], "x"], target=[*NAMES[PAIRS[:, 1]], "y"]),
        "labels": csv_of(id=[*NAMES[:30], "z"], label=[*TRUTH[:30], 2]),
        "truth": csv_of(id=NAMES, truth=TRUTH),
    }
    return {name: write(folder / f"{name}.csv", text) for name, text in tables.items()}


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    output = tmp_path_factory.mktemp("run")
    return output, task(output, data=data)


def test_solvers_and_classifiers_label_the_nodes(run):
    output, metrics = run
    found, names = predictions(output), " ".join(one["name"] for one in metrics["candidates"])
    assert found["id"].tolist() == [*NAMES, "x", "y", "z"]
    assert (found["label"][:600] == TRUTH).mean() > 0.95 and metrics["accuracy"] > 0.95
    assert found["source"][600:].tolist() == ["unreached", "unreached", "given"]
    assert "given graph" in names and "logistic" in names
    assert "random walks" in (output / "report.html").read_text()


def test_true_labels_change_no_prediction(run, data, tmp_path):
    task(tmp_path, data={**data, "truth": None})
    assert (predictions(tmp_path)["confidence"] == predictions(run[0])["confidence"]).all()


def test_suggested_nodes_show_their_neighbours_and_are_enough_to_start(data, tmp_path):
    task(tmp_path, task="suggest", data={"edges": data["edges"]}, review={"rows": 12})
    asked = [row for row in review(tmp_path) if row["id"] in NAMES]
    nodes = [int(row["id"][1:]) for row in asked]
    others = np.setdiff1d(PAIRS[(nodes[0] == PAIRS).any(axis=1)], nodes[0])
    assert asked[0]["neighbours"].startswith(", ".join(NAMES[others[:10]]))
    lines = (tmp_path / "review.csv").read_text().splitlines()
    for node in nodes:
        start = f'"{NAMES[node]}","label_next",'
        lines = [line.replace(start, f"{start}{TRUTH[node]}") for line in lines]
    answers = write(tmp_path / "answers.csv", "\n".join(lines))
    metrics = task(tmp_path, data={**data, "labels": answers})
    assert metrics["sources"]["given"] == len(nodes) and metrics["accuracy"] > 0.9
    assert len(list(tmp_path.glob("stages/deepwalk-*"))) == 1


def test_explain_needs_no_file_but_the_run(run, tmp_path):
    task(tmp_path, task="explain", model=run[0], ids=["n100", "n003"])
    other, labelled = json.loads((tmp_path / "explanation.json").read_text())
    assert other["label"] == other["nearest_labelled"][0]["label"] == str(TRUTH[100])
    assert labelled["nearest_labelled"][0]["id"] == "n003"
    with pytest.raises(InputError, match="'nobody' is unknown"):
        task(tmp_path, task="explain", model=run[0], ids=["nobody"])


def test_predict_names_the_way_out(run, data, tmp_path):
    for new in ({"path": data["truth"]}, {"edges": data["edges"]}):
        with pytest.raises(InputError, match=r"add their edges to data\.edges"):
            task(tmp_path, task="predict", model=run[0], data=new)


def test_evaluate_hides_the_given_labels_and_not_the_true_ones(data, tmp_path):
    study = {"labels_per_class": [4, 50], "draws": 1}
    (point,) = task(tmp_path, task="evaluate", data=data, evaluate=study)["evaluation"]
    assert point["labels"] == 12 and point["accuracies"][0] > 0.8


def label_on(ranks, output, data):
    vectors = load_dataset(DataSettings(**data), Job(ranks=ranks)).features
    return vectors, task(output, ranks, data=data)["accuracy"]


def test_two_ranks_share_one_embedding(run, data, tmp_path):
    (first, accuracy), (second, _) = on_ranks(2, label_on, tmp_path, data)
    assert (first == second).all() and accuracy > 0.95
    np.testing.assert_allclose(first, load_dataset(DataSettings(**data), Job()).features, atol=0.02)
    assert (predictions(tmp_path)["label"] == predictions(run[0])["label"]).mean() > 0.99


TAGS = np.array(["red;round", "red", "blue;round"])
VALUES = 10.0 * TRUTH + np.random.default_rng(0).normal(size=600)
COLUMNS = {tag: [int(tag in tags) for tags in TAGS[TRUTH]] for tag in ("blue", "red", "round")}


def files_of(folder, data, **columns):
    """The first 45 nodes and z, which has no edge, are labelled. The truth names a stranger."""
    labels = {name: [*cells[:45], cells[0]] for name, cells in columns.items()}
    truth = {name: [cells[0], *cells[::-1]] for name, cells in columns.items()}
    return {
        "edges": data["edges"],
        "labels": write(folder / "labels.csv", csv_of(id=[*NAMES[:45], "z"], **labels)),
        "truth": write(folder / "truth.csv", csv_of(id=["stranger", *NAMES[::-1]], **truth)),
    }


@pytest.mark.parametrize("columns", [{"label": TAGS[TRUTH]}, COLUMNS], ids=["cell", "columns"])
def test_nodes_take_several_labels(data, tmp_path, columns):
    metrics = task(tmp_path, data={**files_of(tmp_path, data, **columns), "target": "multilabel"})
    found = predictions(tmp_path)
    right = np.array([";".join(tags) for tags in found["label"][:600]]) == TAGS[TRUTH]
    assert right.mean() > 0.9 and metrics["micro_f1"] > 0.95
    assert found["source"][600:].tolist() == ["unreached", "unreached", "given"]
    assert "1 ids of data.truth" in " ".join(metrics["data"]["notes"])
    task(tmp_path / "why", task="explain", model=tmp_path, ids=["n100"])
    (one,) = json.loads((tmp_path / "why/explanation.json").read_text())
    assert one["label"] == one["nearest_labelled"][0]["label"]


def test_nodes_take_numbers(data, tmp_path):
    metrics = task(
        tmp_path, data={**files_of(tmp_path, data, label=VALUES), "target": "regression"}
    )
    found = predictions(tmp_path)
    errors = np.abs(found["label"][:600] - VALUES)
    assert errors[:45].max() == 0 and metrics["mae"] == pytest.approx(errors[45:].mean(), 1e-3)
    assert metrics["r2"] > 0.8
    assert found["source"][600:].tolist() == ["unreached", "unreached", "given"]
    task(tmp_path / "why", task="explain", model=tmp_path, ids=["n100"])
    (one,) = json.loads((tmp_path / "why/explanation.json").read_text())
    assert float(one["label"]) == pytest.approx(VALUES[100], abs=5)
