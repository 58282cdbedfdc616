"""`task=predict` on several ranks, and results as folders of parts."""

import shutil
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdrl_scale.config import Config
from mdrl_scale.data.formats import chunks
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.output.results import write_results
from mdrl_scale.runtime.job import Job
from mdrl_scale.tasks import run_task
from tests.support import command
from tests.support.damage import flip
from tests.support.labelling import clusters, saved, task
from tests.support.ranks import on_ranks
from tests.support.tables import csv_of, write
from tests.support.threads import on_threads

X, Y, _ = clusters(apart=3, per_class=10)
NEW = clusters(apart=3, seed=1)[0]
NEW[[3, -1]] = 50
NAMED = {"graph": {"name": "knn", "k": 10}, "propagate": {"name": "harmonic"}, "rounds": 1}
RESULTS = ("predictions.parquet", "scores.parquet")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    task(folder / "out", data=saved(folder, path=X, labels=Y), **NAMED)
    return folder / "out"


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    return tmp_path / write(tmp_path / "new.csv", csv_of(**dict(zip("abcde", NEW.T, strict=True))))


def predict(size, output, model, rows, **settings):
    settings |= {"task": "predict", "model": model, "data": {"path": rows}}
    return on_threads(size, lambda ranks: task(output, ranks, **settings))


def assert_same(one, other, names=RESULTS):
    for name in names:
        read = pd.read_csv if name.endswith(".csv") else pd.read_parquet
        pd.testing.assert_frame_equal(read(one / name), read(other / name), atol=1e-5)


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_reruns_with_any_ranks_and_form_give_the_same_and_leave_nothing_stale(
    model, rows, tmp_path
):
    (expected,) = predict(1, tmp_path / "one", model, rows)
    assert expected["sources"]["unreached"] >= 2
    for size, parts in ((2, False), (3, True), (2, True), (1, True), (3, False)):
        for metrics in predict(size, tmp_path / "out", model, rows, parts=parts):
            for key in ("data", "sources", "warnings", "files"):
                assert metrics[key] == expected[key]
        assert_same(tmp_path / "one", tmp_path / "out", [*RESULTS, "predictions.csv"])
        endings = [f"/part-0000{rank}.parquet" for rank in range(size)] if parts else [""]
        files = [name + ending for name in RESULTS for ending in endings]
        assert listing(tmp_path / "out") == ["metrics.json", "predictions.csv", *files]


def test_a_rank_with_no_rows_writes_no_part(model, tmp_path):
    predict(3, tmp_path / "out", model, write(tmp_path / "new.npy", NEW[:1]), parts=True)
    assert listing(tmp_path / "out/scores.parquet") == ["part-00000.parquet"]
    assert pq.read_table(tmp_path / "out/predictions.parquet")["id"].to_pylist() == [0]


@pytest.mark.parametrize("parts", [False, True])
def test_a_fault_or_a_signal_on_one_rank_leaves_earlier_results(model, rows, tmp_path, parts):
    output = tmp_path / "out"
    predict(2, output, model, rows, parts=parts)
    before = command.contents(output)

    def signalled(ranks):
        job = Job(ranks=ranks)
        if ranks.rank == 1:
            job.stop.set()
        settings = {"task": "predict", "model": model, "data": {"path": rows}, "output": output}
        run_task(Config.from_dict(settings), job)

    assert [type(end) for end in on_threads(3, signalled)] == [Preempted] * 3
    write(rows, rows.read_text() + "1,2,3,4,five\n")
    for error in predict(3, output, model, rows, parts=parts):
        assert isinstance(error, InputError) and "line 302, column 'e': 'five'" in str(error)
    assert command.contents(output) == before


def test_the_others_do_not_finish_their_shares_after_a_fault(tmp_path):
    table, done = pa.table({"id": [1]}), []

    def results(ranks):
        if not ranks.first:
            raise InputError("a bad row")
        for _ in range(6000):
            time.sleep(0.01)
            yield table, table
        done.append(True)

    ends = on_threads(2, lambda r: write_results(tmp_path, results(r), r, also_csv=False))
    assert [str(end) for end in ends] == ["a bad row"] * 2 and not done


def label_in_both_forms(ranks, folder, data):
    for parts in (False, True):
        task(folder / str(parts), ranks, data=data, parts=parts, **NAMED)


def test_labels_in_parts_are_the_same_and_can_be_explained(model, tmp_path):
    on_ranks(2, label_in_both_forms, tmp_path, saved(tmp_path, path=X, labels=Y))
    whole, parted = tmp_path / "False", tmp_path / "True"
    assert_same(whole, parted)
    assert pq.read_table(parted / "predictions.parquet")["id"].to_pylist() == list(range(300))
    assert listing(whole / "stages") == listing(parted / "stages")

    def explained(run):
        return task(tmp_path / "why", task="explain", model=run, ids=ids)["text"]

    ids = [int(np.flatnonzero(Y >= 0)[end]) for end in (0, -1)]
    shutil.copytree(parted / "model", tmp_path / "moved")  # which goes without the stored scores
    assert explained(whole) == explained(parted) != explained(tmp_path / "moved")
    flip(parted / "scores.parquet/part-00001.parquet")
    with pytest.raises(InputError, match=r"part-00001\.parquet is damaged"):
        explained(parted)


@pytest.mark.slow
def test_the_command_predicts_on_two_ranks_and_names_a_fault_once(model, tmp_path):
    line = [*command.QUIET, "task=predict", f"model={model}", "data.path=new", "output=out"]
    for number, part in enumerate(np.split(NEW, 2)):
        write(tmp_path / f"new/{number}.csv", csv_of(**dict(zip("abcde", part.T, strict=True))))
    command.run(tmp_path, *line, "trainer.devices=2", "parts=true")
    predict(1, tmp_path / "one", model, tmp_path / "new")
    assert_same(tmp_path / "one", tmp_path / "out")
    write(tmp_path / "new/1.csv", (tmp_path / "new/1.csv").read_text() + "1,2,3,4,five\n")
    text = command.run(tmp_path, *line, "trainer.devices=2", expect=2)
    assert text.count("1.csv, line 152") == 1 and "Traceback" not in text
    assert_same(tmp_path / "one", tmp_path / "out")
