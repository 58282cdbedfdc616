"""Two of eight classes have no label."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from mdrl_scale import MDRLClassifier
from mdrl_scale.trust import unknown
from tests.support.labelling import QUICK, answered, clusters, predictions, review, saved, task
from tests.support.ranks import on_ranks


def rows(seed=0, size=150):
    return clusters((size,) * 8, apart=6, per_class=10, width=10, seed=seed)


X, ALL_LABELS, TRUTH = rows()
HIDDEN = TRUTH >= 6
Y = np.where(HIDDEN, -1, ALL_LABELS)


def said(metrics):
    return " ".join(warning["message"] for warning in metrics["warnings"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unknown")
    data = saved(folder, path=X, labels=Y, truth=TRUTH)
    return folder / "out", data, task(folder / "out", data=data, review={"rows": 20})


def test_their_rows_are_flagged_and_never_accepted(run):
    found = predictions(run[0])
    assert roc_auc_score(HIDDEN[Y < 0], found["novelty"][Y < 0]) > 0.98
    assert found["unknown"][HIDDEN].mean() > 0.9 > 0.2 > found["unknown"][~HIDDEN].mean()
    assert not (found["unknown"] & found["accept"]).any() and found["accept"][Y >= 0].all()
    assert run[2]["unknown"]["rows"] == found["unknown"].sum()


def test_the_share_is_warned_of_and_lowers_the_estimate(run):
    metrics = run[2]
    assert "classes that have no label" in said(metrics) and metrics["more_labels_worth_it"]
    assert metrics["unknown"]["share"] == pytest.approx(HIDDEN[Y < 0].mean(), abs=0.08)
    low, high = metrics["estimated_accuracy_interval"]
    assert low < metrics["accuracy"] < high and metrics["held_out_accuracy"] > 0.95
    assert metrics["estimated_accuracy"] == pytest.approx(metrics["accuracy"], abs=0.1)
    assert "belong to no labelled class" in (run[0] / "report.html").read_text()


def test_one_answer_starts_each_new_class(run, tmp_path):
    output, data, _ = run
    asked = review(output, "unknown_group")
    assert len(asked) + len(review(output, "label_next")) == 20 and len(asked) <= 10
    assert len({row["id"] for row in review(output)}) == len(review(output))
    assert asked[0]["group"] == "1" and asked[0]["suggested"] == ""
    one_each = [next(row for row in asked if TRUTH[int(row["id"])] == code) for code in (6, 7)]
    labels = [data["labels"], answered(tmp_path / "answers.csv", one_each, TRUTH)]
    task(tmp_path / "out", data=data | {"labels": labels})
    found = predictions(tmp_path / "out")
    assert (found["label"] == TRUTH)[HIDDEN].mean() > 0.8


def test_new_rows_of_those_classes_and_from_elsewhere_are_unknown(run, tmp_path):
    new, _, truth = rows(seed=1)
    new[truth == 0] += 5 * np.eye(10)[9]
    strange = np.isin(truth, [0, 6, 7])
    metrics = task(
        tmp_path / "out", task="predict", model=run[0], data=saved(tmp_path, path=new[strange])
    )
    found = predictions(tmp_path / "out")
    assert list(found)[4:] == ["far", "accept", "unknown", "novelty", "covered"]
    assert found["unknown"].mean() > 0.85 and found["unknown"][found["far"]].all()
    assert "no class that the model knows" in said(metrics)
    metrics = task(
        tmp_path / "own", task="predict", model=run[0], data=saved(tmp_path, path=new[~strange])
    )
    assert metrics["unknown"]["rows"] < 0.2 * (~strange).sum() and "no class" not in said(metrics)
    assert metrics["accept"]["share"] > 0.7 and not metrics["accept"]["guaranteed"]


@pytest.mark.parametrize("copies", [1, 4])
def test_with_every_class_labelled_only_a_few_lone_rows_are_flagged(copies):
    """Copies of a labelled row that carry its label must not vouch for it."""
    model = MDRLClassifier(**QUICK).fit(X.repeat(copies, 0), ALL_LABELS.repeat(copies))
    assert model.metrics_["unknown"]["share"] == 0 and model.unknown_.mean() < 0.02
    assert model.is_unknown(rows(seed=1)[0]).mean() < 0.03


def test_a_saved_model_gives_the_novelty_of_the_run(run):
    model, found = MDRLClassifier.load(run[0]), predictions(run[0])
    np.testing.assert_array_equal(model.novelty(X), found["novelty"])
    np.testing.assert_array_equal(model.is_unknown(X)[Y < 0], found["unknown"][Y < 0])


@pytest.mark.filterwarnings("ignore:About")
def test_rows_outside_the_sample_and_the_graphs_are_flagged_too(monkeypatch):
    monkeypatch.setattr(unknown, "_SAMPLE_ROWS", 600)
    features, y, truth = rows(size=500)
    model = MDRLClassifier(**QUICK, graph_rows=1000).fit(features, np.where(truth >= 6, -1, y))
    assert model.metrics_["chosen"]["student"] and len(model.model_.novelty.scores) < 700
    assert model.unknown_[truth >= 6].mean() > 0.9 > 0.25 > model.unknown_[truth < 6].mean()


def on_rank(ranks, output, data):
    return task(output, ranks, data=data, review={"rows": 20})["unknown"]


def test_two_ranks_flag_and_ask_as_one_does(run, tmp_path):
    first, second = on_ranks(2, on_rank, tmp_path, run[1])
    assert first == second and first["share"] == pytest.approx(run[2]["unknown"]["share"], abs=0.01)
    np.testing.assert_allclose(
        *(predictions(one)["novelty"] for one in (tmp_path, run[0])), atol=0.01
    )
    assert {6, 7} <= {TRUTH[int(row["id"])] for row in review(tmp_path, "unknown_group")}
