"""`task=cluster`, from the files to the report."""

import re
import shutil
from collections import Counter
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score as agreement
from sklearn.metrics import normalized_mutual_info_score

from mdrl_scale.config import Config
from mdrl_scale.embed import trainer
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.tasks import run_task
from tests.support import command, content
from tests.support.labelling import clusters, saved
from tests.support.networks import communities
from tests.support.ranks import on_ranks
from tests.support.tables import csv_of, write
from tests.support.wandb_files import offline_runs
from tests.support.whole_gpu import gpu_that_trains_on_the_cpu

X, Y, TRUTH = clusters((240, 200, 160), apart=8, per_class=8)
MANY = clusters((800, 700, 500), apart=8, per_class=8)
BRIEF = {"steps": 15, "hidden": [16], "width": 4}
MARKUP = "<script>alert(1)</script>"


def cluster(output, job=None, **settings):
    """Each row's cluster, and the metrics."""
    settings = {"task": "cluster", "embed": BRIEF, "output": str(output), **settings}
    job = job or Job(cache=output / "stages")
    metrics = run_task(Config.from_dict(settings), job).metrics
    job.ranks.barrier()
    return pq.read_table(output / "clusters.parquet")["cluster"].to_numpy(), metrics


def mixes(metrics):
    return [{one["label"]: one["rows"] for one in each["labels"]} for each in metrics["clusters"]]


def warned(metrics):
    return " ".join(one["message"] for one in metrics["warnings"])


def page(output):
    return (output / "report.html").read_text(encoding="utf-8")


def test_groups_are_found_with_no_label_and_no_count(tmp_path):
    found, metrics = cluster(tmp_path, data=saved(tmp_path, path=X))
    assert (found == TRUTH).all() and not metrics["warnings"]
    assert [one["rows"] for one in metrics["clusters"]] == [240, 200, 160]
    assert metrics["clustering"]["count"] == 3 and "nmi" not in metrics["clustering"]
    assert not metrics["training"] and all((tmp_path / name).exists() for name in metrics["files"])
    for number, one in enumerate(metrics["clusters"]):
        assert TRUTH[list(map(int, one["typical"]))].tolist() == [number] * 4


@pytest.mark.parametrize("count", [2, 5])
def test_a_count_merges_or_splits_whole_groups(tmp_path, count):
    data = saved(tmp_path, path=X)
    cluster(tmp_path, data=data)  # whose stored result must not be taken
    found, _ = cluster(tmp_path, data=data, cluster={"count": count})
    sizes = np.bincount(found).tolist()
    assert len(sizes) == count and sizes == sorted(sizes, reverse=True)
    assert len(set(zip(found, TRUTH, strict=True))) == max(count, 3)


@pytest.mark.parametrize("graph", [{"name": "mutual_knn", "k": 8}, {"name": "epsilon"}])
def test_graphs_that_isolate_rows_still_place_them_all(tmp_path, graph):
    found, metrics = cluster(tmp_path, data=saved(tmp_path, path=X), graph=graph)
    assert metrics["graph"]["isolated"] > 0 and found.min() == 0
    assert agreement(TRUTH, found) > 0.9


def test_true_labels_score_the_unlabelled_rows_and_change_nothing(tmp_path):
    truth = np.where(np.arange(600) % 4 == 0, 3, TRUTH)  # with a class that has no label
    data = saved(tmp_path, path=X, labels=Y, truth=truth)
    found, metrics = cluster(tmp_path / "with", data=data)
    assert (cluster(tmp_path / "without", data={**data, "truth": None})[0] == found).all()
    expected = normalized_mutual_info_score(truth[Y < 0], found[Y < 0])
    assert metrics["clustering"]["nmi"] == pytest.approx(expected)
    assert mixes(metrics) == [{"0": 8}, {"1": 8}, {"2": 8}]


def test_labels_of_two_classes_help_to_part_two_others(tmp_path):
    """All classes vary along two directions that drown their differences."""
    rows, y, truth = clusters((150,) * 4, apart=5, per_class=60, width=8)
    random = np.random.default_rng(1)
    rows += 15 * random.normal(size=(600, 2)) @ np.linalg.qr(random.normal(size=(8, 2)))[0].T
    data, others = saved(tmp_path, path=rows, labels=np.where(truth < 2, y, -1)), truth >= 2
    raw, _ = cluster(tmp_path, data=data, embed={"name": "identity"}, cluster={"count": 4})
    learned, metrics = cluster(tmp_path, data=data, cluster={"count": 4})
    assert agreement(truth[others], raw[others]) < 0.2 and metrics["training"]
    assert agreement(truth[others], learned[others]) > 0.6


def test_labels_too_few_to_learn_from_are_only_counted(tmp_path):
    found, metrics = cluster(tmp_path, data=saved(tmp_path, path=X, labels=np.where(Y == 1, 1, -1)))
    assert (found == TRUTH).all() and mixes(metrics) == [{}, {"1": 8}, {}]
    assert "too few to learn a space" in warned(metrics)


def test_rows_with_no_groups_get_a_warning(tmp_path):
    noise = np.random.default_rng(0).normal(size=(400, 60))
    assert "no clear groups" in warned(cluster(tmp_path, data=saved(tmp_path, path=noise))[1])


def test_tags_are_counted_one_by_one(tmp_path):
    tags = np.array(["red;round", "red", "blue;round"])
    labels = write(tmp_path / "tags.csv", csv_of(id=np.flatnonzero(Y >= 0), label=tags[Y[Y >= 0]]))
    truth = write(tmp_path / "truth.csv", csv_of(id=range(600), truth=tags[TRUTH]))
    data = {**saved(tmp_path, path=X), "labels": labels, "truth": truth, "target": "multilabel"}
    found, metrics = cluster(tmp_path, data=data)
    assert (found == TRUTH).all() and metrics["training"]
    assert mixes(metrics) == [{"red": 8, "round": 8}, {"red": 8}, {"blue": 8, "round": 8}]
    assert "<bdi>round</bdi> (8)" in page(tmp_path)


def test_values_are_counted_by_range(tmp_path):
    values, shown = 10.0 * TRUTH + np.linspace(0, 1, 600), hide_labels(TRUTH, per_class=10) >= 0
    data = saved(tmp_path, path=X, labels=np.where(shown, values, np.nan), truth=values)
    found, metrics = cluster(tmp_path, data={**data, "target": "regression"})
    ranges = metrics["data"]["groups"]
    assert (found == TRUTH).all() and metrics["training"] and "nmi" not in metrics["clustering"]
    assert mixes(metrics) == [{name: 10} for name in ranges] and ranges[0].startswith("up to 0.")
    assert f"<bdi>{ranges[-1]}</bdi> (10)" in page(tmp_path)


@pytest.mark.parametrize("target", ["multilabel", "regression"])
def test_any_target_may_have_no_labels(tmp_path, target):
    found, metrics = cluster(tmp_path, data={**saved(tmp_path, path=X), "target": target})
    assert (found == TRUTH).all() and mixes(metrics) == [{}] * 3


@pytest.mark.parametrize("target", [None, "multiclass", "multilabel", "regression"])
def test_a_graph_with_no_features_has_its_own_communities(tmp_path, target):
    pairs, truth = communities(300, degree=16, within=0.9)
    edges = csv_of(source=[*pairs[:, 0], 300], target=[*pairs[:, 1], 300])  # 300 has only a loop
    data = {"edges": write(tmp_path / "edges.csv", edges)}
    if target:
        labels = write(tmp_path / "labels.csv", csv_of(id=range(30), label=truth[:30]))
        data |= {"labels": labels, "target": target}
    found, metrics = cluster(tmp_path, data=data)
    assert found.tolist() == [*truth, -1] and metrics["clustering"]["space"] == "given graph"
    assert "No cluster holds 1 row" in warned(metrics) and not metrics["training"]
    assert [list(mix.values()) for mix in mixes(metrics)] == [[10] if target else []] * 3
    assert "neighbours: " in page(tmp_path)
    assert cluster(tmp_path, data=data, cluster={"count": 2})[0].max() == 1


def test_texts_have_their_telling_words_and_an_empty_one_no_cluster(tmp_path, tiny):
    texts, _, truth = content.texts(150)
    path = content.write_table(tmp_path / "texts.parquet", text=[*texts, ""])
    settings = {"data": {"path": path, "text": "text"}, "backbone": tiny}
    found, metrics = cluster(tmp_path, **settings)
    assert agreement(truth, found[:-1]) > 0.9 and found[-1] == -1
    for one in metrics["clusters"]:
        row = int(one["typical"][0])
        assert len(one["words"]) > 3 and set(one["words"][:4]) <= set(content.WORDS[truth[row]])
        assert texts[row] in page(tmp_path)


def test_pictures_are_shown(tmp_path, tiny):
    truth = content.write_photos(tmp_path / "photos", labelled=0, others=45)
    data, three = {"path": str(tmp_path / "photos")}, {"count": 3}
    found, _ = cluster(tmp_path / "run", data=data, backbone=tiny, cluster=three)
    ids = pq.read_table(tmp_path / "run/clusters.parquet")["id"].to_pylist()
    assert agreement([truth[name] for name in ids], found) > 0.9
    assert page(tmp_path / "run").count("data:image/jpeg") == 12


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cluster": {"count": 601}}, "more than the 600 rows of the graph. Lower it"),
        ({"cluster": {"count": 1}}, r"cluster\.count"),
        ({"graph": {"name": "complete"}}, "Use graph=knn"),
        ({"graph": {"name": "given"}}, r"needs data\.edges"),
        ({"graph": {"name": "epsilon", "epsilon": 1e-6}}, "no edge"),
    ],
)
def test_refusals_name_the_way_out(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        cluster(tmp_path, data=saved(tmp_path, path=X), **settings)
    assert not (tmp_path / "clusters.parquet").exists()


@pytest.mark.parametrize("rows", [X[:2], X[:5], np.ones((40, 3))], ids=["two", "five", "alike"])
def test_next_to_no_data_is_clustered(tmp_path, rows):
    found, metrics = cluster(tmp_path, data=saved(tmp_path, path=rows))
    assert len(found) == len(rows) and found.min() == 0 and metrics["clustering"]["count"] <= 2


def test_one_row_is_refused(tmp_path):
    with pytest.raises(InputError, match="only one row"):
        cluster(tmp_path, data=saved(tmp_path, path=X[:1]))


def table(folder):
    """With markup in an id, a column's name, a category and a label."""
    kinds, names = np.array([MARKUP, "b", "c"]), [f"{MARKUP}{row}" for row in range(600)]
    columns = {"id": names, f"x{MARKUP}": X[:, 0], "y": X[:, 1], "z": X[:, 2], "kind": kinds[TRUTH]}
    rows = csv_of(**columns, label=np.where(Y >= 0, kinds[Y], ""))
    return {"path": write(folder / "rows.csv", rows), "id": "id", "label": "label"}


def test_the_page_describes_each_cluster_and_keeps_text_as_text(tmp_path):
    found, metrics = cluster(tmp_path, data=table(tmp_path))
    columns = {one["column"]: one for one in metrics["clusters"][0]["columns"]}
    assert (found == TRUTH).all()
    assert float(columns[f"x{MARKUP}"]["mean"]) == pytest.approx(X[TRUTH == 0, 0].mean(), 1e-3)
    assert [(c["mean"], c["overall"]) for n, c in columns.items() if "kind" in n] == [
        ("100%", "40%")
    ]
    first, *others = re.findall(r'<section id="cluster-.*?</section>', page(tmp_path), re.S)
    assert len(others) == 2 and "240 rows, 40" in first and "<script" not in page(tmp_path)
    for place in ('class="name">x', "Given labels</h3>\n<p><bdi>", "id <bdi>", "kind: "):
        assert f"{place}&lt;script&gt;" in first


@pytest.mark.slow
def test_the_command_prints_the_clusters_and_sends_no_row_to_wandb(tmp_path):
    data = [f"data.{name}={value}" for name, value in table(tmp_path).items()]
    settings = ["task=cluster", "embed=identity", "device=cpu", "wandb.mode=offline", "output=out"]
    assert "3 clusters in the" in command.run(tmp_path, *settings, *data)
    (run,) = offline_runs(tmp_path / "out")
    assert run.exit_code == 0 and run.latest["clustering/count"] == 3
    assert [row["rows"] for row in run.table("clusters")] == [240, 200, 160]
    files = [path for path in (tmp_path / "out/wandb").rglob("*") if path.is_file()]
    assert [path for path in files if b"alert(1)" in path.read_bytes()] == []


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Settings under which the graph holds half of the rows, and a run's results."""
    folder = tmp_path_factory.mktemp("large")
    settings = {"data": saved(folder, path=MANY[0], labels=MANY[1]), "graph_rows": 1000}
    return settings, *cluster(folder, **settings)


def test_a_student_places_the_rows_outside_the_graph(large):
    _, found, metrics = large
    facts = metrics["clustering"]
    assert facts["rows_in_graph"] == 1000 and facts["student_agreement"] > 0.95
    assert (found == MANY[2]).mean() > 0.99 and mixes(metrics) == [{"0": 8}, {"1": 8}, {"2": 8}]
    for number, one in enumerate(metrics["clusters"]):
        assert (found[list(map(int, one["typical"]))] == number).all()


def test_a_count_beyond_the_drawn_rows_names_graph_rows(large, tmp_path):
    with pytest.raises(InputError, match="Or raise graph_rows"):
        cluster(tmp_path, **large[0], cluster={"count": 1001})


def test_a_job_stopped_after_every_stage_repeats_none_and_ends_the_same(
    large, tmp_path, monkeypatch
):
    stage, computed = Job.stage, Counter()

    def stopping(job, name, key, compute):
        def compute_and_stop(inner):
            result = compute(inner)
            computed[name] += 1
            job.stop.set()
            return result

        return stage(job, name, key, compute_and_stop if job.cache else compute)

    monkeypatch.setattr(Job, "stage", stopping)
    while "assign" not in computed:
        with pytest.raises(Preempted):
            cluster(tmp_path, **large[0])
        assert set(computed.values()) == {1} and not (tmp_path / "metrics.json").exists()
    assert (cluster(tmp_path, **large[0])[0] == large[1]).all()
    assert {"train", "graph", "cluster", "distil"} < set(computed) and set(computed.values()) == {1}


def cluster_on(ranks, output, runs):
    found = []
    for number, settings in enumerate(runs):
        job = Job(ranks=ranks, cache=output / "stages")
        try:
            found.append(cluster(output / str(number), job, **settings)[0])
        except InputError as error:
            found.append(str(error))
    return found


@pytest.mark.slow
def test_two_ranks_agree_with_one_and_refuse_together(large, tmp_path):
    pairs, truth = communities(300, degree=16, within=0.9)
    edges, copies = saved(tmp_path, edges=pairs), saved(tmp_path, path=np.eye(3)[TRUTH])
    runs = [large[0], {"data": edges}, {"data": copies, "cluster": {"count": 4}}]
    for drawn, given, refusal in on_ranks(2, cluster_on, tmp_path, runs):
        assert (drawn == large[1]).mean() > 0.99 and (given == truth).all()
        assert "3 different rows" in refusal


@pytest.mark.skipif(not shutil.which("g++"), reason="the emulation needs g++")
def test_the_emulated_gpu_agrees_with_the_cpu(large, tmp_path):
    with (
        gpu_that_trains_on_the_cpu() as copies,
        mock.patch.object(trainer, "run_steps", trainer.run_bare),  # Lightning wants a real one
    ):
        found, metrics = cluster(tmp_path, Job("cuda"), **large[0])
    assert (found == large[1]).mean() > 0.99 and metrics["device"] == "cuda"
    assert sum(copies.up) >= MANY[0].size
