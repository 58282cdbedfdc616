import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.graph import knn_graph
from mdrl_scale.methods import graph_solver
from mdrl_scale.metrics.facts import device_facts
from mdrl_scale.runtime.job import Job
from tests.support.labelling import BRIEF_TRAINING, clusters, predictions, review, saved, task
from tests.support.ranks import on_ranks

X, Y, TRUTH = clusters(apart=3, per_class=10)


def stages(output):
    return {folder.name for folder in (output / "stages").iterdir()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    data = saved(folder, path=X, labels=Y, truth=TRUTH)
    return folder / "out", task(folder / "out", data=data, export=True)


def test_the_files_agree_with_the_metrics(run):
    output, metrics = run
    found = predictions(output)
    assert list(found) == [
        "id",
        "label",
        "confidence",
        "source",
        "accept",
        "unknown",
        "novelty",
        "covered",
    ]
    assert found["id"].tolist() == list(range(300))
    assert ((found["source"] == "given") == (Y >= 0)).all()
    assert metrics["accuracy"] == (found["label"] == TRUTH)[Y < 0].mean() > 0.9
    assert json.loads((output / "metrics.json").read_text())["accuracy"] == metrics["accuracy"]
    assert all((output / name).exists() for name in metrics["files"])
    scores = pq.read_table(output / "scores.parquet").to_pydict()
    assert scores["label_1"] == found["label"].tolist()
    np.testing.assert_allclose(
        sum(np.array(scores[f"probability_{n}"]) for n in (1, 2, 3)), 1, 1e-5
    )


def test_each_class_is_counted_by_source(run):
    found = predictions(run[0])
    for key, source in (("labelled", "given"), ("predicted",) * 2, ("unreached",) * 2):
        expected = np.bincount(found["label"][found["source"] == source], minlength=3)
        assert [figures[key] for figures in run[1]["per_class"]] == expected.tolist()


def test_the_device_is_named(run, monkeypatch):
    assert [run[1][key] for key in ("device", "device_name", "ranks")] == ["cpu", "CPU", 1]
    assert "Device: CPU, 1 rank<" in (run[0] / "report.html").read_text()
    monkeypatch.setattr("torch.cuda.get_device_name", lambda: "NVIDIA H100")
    assert device_facts(Job("cuda"))["device_name"] == "NVIDIA H100"


def test_a_slip_is_the_first_warning_and_explain_spells_out_control_codes(tmp_path):
    labels = np.array(["lark", "two\nlines", "\x1b[2J", ""])[Y]
    row = int(np.flatnonzero(Y == 0)[0])
    labels[row] = "lakr"
    first, *others = task(tmp_path / "run", data=saved(tmp_path, path=X, labels=labels))["warnings"]
    assert f"labels.npy, row {row} " in first["message"] and "mean 'lark'?" in first["message"]
    assert "second label" in str(others)
    ids = [int(np.argmax(code == Y)) for code in (1, 2)]
    text = "".join(task(tmp_path / "why", task="explain", model=tmp_path / "run", ids=ids)["text"])
    assert text.isprintable() and r"two\nlines" in text and r"\x1b[2J" in text


def test_the_truth_changes_the_score_and_nothing_else(run, tmp_path):
    metrics = task(tmp_path / "out", data=saved(tmp_path, path=X, labels=Y, truth=(TRUTH + 1) % 3))
    assert metrics["accuracy"] < 0.1
    assert metrics["estimated_accuracy"] == run[1]["estimated_accuracy"]
    assert (predictions(tmp_path / "out")["confidence"] == predictions(run[0])["confidence"]).all()
    assert review(tmp_path / "out") == review(run[0])


def test_the_exported_graph_is_that_of_the_exported_embedding(run):
    output, metrics = run
    graph = sp.load_npz(output / "graph.npz")
    assert (
        abs(graph - knn_graph(np.load(output / "embedding.npy"), metrics["graph"]["k"])).max()
        < 1e-5
    )
    index, weight = (np.load(output / f"graph_edge_{name}.npy") for name in ("index", "weight"))
    assert index.dtype == np.int64 and (graph.toarray()[tuple(index)] == weight).all()


def test_a_review_filled_in_where_it_lies_adds_labels_and_is_kept(tmp_path):
    wrong, output = int(np.where(Y == 0, X[:, 0], -np.inf).argmax()), tmp_path / "out"
    data = saved(tmp_path, path=X, labels=np.where(np.arange(300) == wrong, 1, Y))
    task(output, data=data, review={"rows": 8})
    rows, before = review(output), stages(output)
    assert list(rows[8].values())[:5] == [str(wrong), "suspect_label", "", "0", "1"]
    answers = "".join(f"{r['id']},{r['reason']},{TRUTH[int(r['id'])]},\n" for r in rows[:9])
    (output / "review.csv").write_text("id,reason,label,suggested\n" + answers)
    metrics = task(output, data={**data, "labels": [data["labels"], str(output / "review.csv")]})
    assert metrics["sources"]["given"] == 38
    assert predictions(output)["label"][wrong] == 0
    assert answers in next(output.glob("review-answered-*.csv")).read_text()
    assert not [name for name in stages(output) - before if name.startswith(("graph", "embed"))]


def test_a_change_redoes_just_the_stages_that_it_affects(tmp_path):
    output = tmp_path / "out"
    settings = {
        "data": saved(tmp_path, path=X, labels=Y),
        "embed": {**BRIEF_TRAINING, "join": False},
    }

    def redone(k, solver):
        before = stages(output) if output.exists() else set()
        task(output, **settings, graph={"name": "knn", "k": k}, propagate={"name": solver})
        return {name.rsplit("-", 1)[0] for name in stages(output) - before}

    assert redone(10, "harmonic") >= {"train", "choose-fold", "embed", "graph", "propagate"}
    assert redone(10, "harmonic") == set()
    assert redone(10, "poisson") == {"choose", "propagate"}
    assert redone(7, "poisson") == {"choose", "graph", "propagate"}


def test_new_rows_are_labelled_by_a_moved_model_and_far_ones_flagged(run, tmp_path):
    new, _, truth = clusters(apart=3, seed=1)
    new[-1] = 50
    shutil.copytree(run[0] / "model", tmp_path / "moved")
    task(tmp_path / "out", task="predict", model=tmp_path / "moved", data=saved(tmp_path, path=new))
    found = predictions(tmp_path / "out")
    assert (found["label"] == truth).mean() > 0.9
    assert found["far"][-1] and found["source"][-1] == "unreached" and found["confidence"][-1] < 0.5
    assert found["far"].sum() < 4
    scores = pq.read_table(tmp_path / "out/scores.parquet")
    assert scores.schema.equals(pq.read_schema(run[0] / "scores.parquet"))
    for column, name in (("id", "id"), ("label_1", "label"), ("probability_1", "confidence")):
        assert scores[column].to_pylist() == found[name].tolist()


def test_an_explanation_shows_the_runs_scores_and_the_nearest_labels(run, tmp_path):
    row = int(np.flatnonzero(Y < 0)[0])
    task(tmp_path, task="explain", model=run[0], ids=[row])
    (found,) = json.loads((tmp_path / "explanation.json").read_text())
    points, labelled = np.load(run[0] / "embedding.npy"), np.flatnonzero(Y >= 0)
    nearest = labelled[np.argsort(np.linalg.norm(points[labelled] - points[row], axis=1))[:5]]
    assert [int(near["id"]) for near in found["nearest_labelled"]] == nearest.tolist()
    assert found["scores"][found["label"]] == predictions(run[0])["confidence"][row]
    with pytest.raises(InputError, match="999"):
        task(tmp_path, task="explain", model=run[0], ids=[999])


def test_float32_classes_are_explained_as_they_are_spelt(tmp_path):
    data = saved(tmp_path, path=X, labels=np.float32([0.1, 0.2, 0.3, np.nan])[Y])
    task(tmp_path / "run", data=data)
    for rows in ({}, {"data": {"path": data["path"]}}):
        task(tmp_path / "why", task="explain", model=tmp_path / "run", ids=[0], **rows)
        (found,) = json.loads((tmp_path / "why/explanation.json").read_text())
        nearest = {near["label"] for near in found["nearest_labelled"]}
        assert {found["label"], *found["scores"], *nearest} == {"0.1", "0.2", "0.3"}


def test_the_first_rows_to_label_cover_the_classes(tmp_path):
    task(tmp_path, task="suggest", data=saved(tmp_path, path=X), review={"rows": 6})
    assert {TRUTH[int(row["id"])] for row in review(tmp_path)} == {0, 1, 2}


def test_accuracy_grows_with_the_label_count(tmp_path):
    features, _, truth = clusters(apart=2.5, width=60)
    study = {"labels_per_class": [1, 20, 500], "draws": 3}
    metrics = task(
        tmp_path, task="evaluate", data=saved(tmp_path, path=features, labels=truth), evaluate=study
    )
    few, many = metrics["evaluation"]
    assert (few["labels"], many["labels"]) == (3, 60)
    assert np.mean(many["accuracies"]) > np.mean(few["accuracies"]) + 0.03
    assert (tmp_path / "evaluation.png").read_bytes().startswith(b"\x89PNG")


def test_a_missing_or_damaged_model_is_named(run, tmp_path):
    data = saved(tmp_path, path=X)
    with pytest.raises(InputError, match="no model in"):
        task(tmp_path / "out", task="predict", model=tmp_path, data=data)
    shutil.copytree(run[0] / "model", tmp_path / "model")
    (tmp_path / "model" / "blend.weights.npy").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        task(tmp_path / "out", task="predict", model=tmp_path, data=data)


def blend_on(ranks, output, data):
    return task(output, ranks, data=data, export=True)["accuracy"]


def test_two_ranks_choose_and_label_as_one_does(run, tmp_path):
    data = saved(tmp_path, path=X, labels=Y, truth=TRUTH)
    first, second = on_ranks(2, blend_on, tmp_path / "out", data)
    two, one = predictions(tmp_path / "out"), predictions(run[0])
    assert first == second == (two["label"] == TRUTH)[Y < 0].mean()
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (metrics["device_name"], metrics["ranks"]) == ("CPU", 2)
    assert sum(figures["predicted"] for figures in metrics["per_class"]) == (Y < 0).sum()
    # Sums over ranks round differently, which may turn a near tie and nothing else.
    scores = pq.read_table(run[0] / "scores.parquet").to_pandas()
    clear = scores["probability_1"] - scores["probability_2"] > 0.001
    assert clear.mean() > 0.99 and (two["label"] == one["label"])[clear].all()
    np.testing.assert_allclose(two["confidence"], one["confidence"], atol=0.01)
    assert (
        abs(sp.load_npz(tmp_path / "out/graph.npz") - sp.load_npz(run[0] / "graph.npz")).max()
        < 1e-5
    )


def test_a_job_stopped_between_blocks_of_classes_solves_none_again(tmp_path, monkeypatch):
    monkeypatch.setattr(graph_solver, "_SOLVED_VALUES", 1)
    features, y, truth = clusters((15,) * 40, apart=8, per_class=1, width=40)
    data = saved(tmp_path, path=features, labels=y, truth=truth)
    solve, starts = graph_solver.solve_problem, []

    def stops_once(solver, problem):
        starts.append(problem.columns.start)
        if starts == [0, 16]:
            raise Preempted
        return solve(solver, problem)

    monkeypatch.setattr(graph_solver, "solve_problem", stops_once)
    with pytest.raises(Preempted):
        task(tmp_path / "out", data=data, propagate={"name": "poisson"})
    assert task(tmp_path / "out", data=data, propagate={"name": "poisson"})["accuracy"] > 0.95
    assert starts == [0, 16, 16, 32]


def test_a_small_class_is_still_scored_at_high_label_counts(tmp_path):
    features, _, truth = clusters((130, 20), apart=0)
    study = {"labels_per_class": [60], "draws": 2}
    data = saved(tmp_path, path=features, labels=truth)
    (point,) = task(tmp_path, task="evaluate", data=data, evaluate=study)["evaluation"]
    assert point["labels"] == 70
    assert np.mean(point["accuracies"]) < 0.89  # always guessing the large class gives 0.867


def test_a_rerun_keeps_the_users_files_and_explain_notices_changed_data(tmp_path):
    output, data = tmp_path / "out", saved(tmp_path, path=X, labels=Y)
    task(output, data=data)
    (output / "model" / ".DS_Store").write_text("")
    (output / "embedding.npy").write_text("mine")
    task(output, data=data)
    assert (output / "embedding.npy").read_text() == "mine"
    (output / "model" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"such as notes\.txt"):
        task(output, data=data)
    assert (output / "metrics.json").exists()
    saved(tmp_path, path=X[::-1])
    with pytest.raises(InputError, match="has changed since the run"):
        task(tmp_path / "why", task="explain", model=output, ids=[1])


def test_the_review_file_reads_back_beside_data_in_a_named_encoding(tmp_path):
    rows = "".join(f"女{row},{row / 7},{'模女'[row % 2] * (row < 8)}\n" for row in range(40))
    (tmp_path / "t.csv").write_bytes(f"id,x,kind\n{rows}".encode("gbk"))
    data = {"path": str(tmp_path / "t.csv"), "id": "id", "label": "kind", "encoding": "gbk"}
    task(tmp_path / "run", task="suggest", data=data)
    header, first, *_ = (tmp_path / "run/review.csv").read_text("utf-8").splitlines()
    name = first.split(",")[0].strip('"')
    (tmp_path / "answers.csv").write_text(
        f"{header}\n{name},label_next,模{',' * (header.count(',') - 2)}\n", "utf-8"
    )
    task(tmp_path / "next", data=data | {"labels": str(tmp_path / "answers.csv")})
    found = predictions(tmp_path / "next")
    assert found["source"][found["id"] == name].tolist() == ["given"]
    assert set(found["label"]) == {"模", "女"}
