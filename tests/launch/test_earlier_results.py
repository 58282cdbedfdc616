"""A job leaves no result of an earlier one in its folder, and nothing of the user's is lost."""

import json
import os

import pytest

from mdrl_scale.config import Config
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.launch.earlier_results import replacing_results
from tests.support import command
from tests.support.labelling import clusters, saved

BLANK = "id,reason,label\n7,label_next,\n"


def finish(folder, *names, at=1000):
    """Write files as a job does."""
    for name in names:
        (folder / name).write_text(BLANK)
    (folder / "metrics.json").write_text(json.dumps({"files": [*names, "metrics.json"]}))
    for name in (*names, "metrics.json"):
        os.utime(folder / name, (at, at))


def left_by_next_job(folder, *names, **settings):
    with replacing_results(Config.from_dict({"output": str(folder), **settings})):
        finish(folder, *names, at=3000)
    return {path.name for path in folder.iterdir()} - {"metrics.json"}


def test_what_is_not_replaced_goes_but_a_namesake_of_the_users_stays(tmp_path):
    finish(tmp_path, "clusters.parquet", "report.html", "review.csv", "evaluation.png", "notes.txt")
    (tmp_path / "embedding.npy").write_text("mine")
    assert left_by_next_job(tmp_path, "report.html") == {
        "report.html",
        "embedding.npy",
        "notes.txt",
    }


def test_a_result_in_parts_goes(tmp_path):
    finish(tmp_path, "predictions.parquet")
    (parts := tmp_path / "predictions.parquet").unlink()
    parts.mkdir()
    (parts / "part-00000.parquet").touch()
    os.utime(parts, (1000, 1000))
    assert left_by_next_job(tmp_path, "clusters.parquet", task="cluster") == {"clusters.parquet"}


def test_answers_edits_and_inputs_stay_and_are_named(tmp_path, caplog):
    names = {"review.csv", "predictions.csv", "clusters.parquet", "embedding.npy"}
    finish(tmp_path, *names)
    (tmp_path / "predictions.csv").write_text("corrected")
    (tmp_path / "review.csv").write_text(BLANK.replace(",\n", ",oak\n"))
    os.utime(tmp_path / "review.csv", (1000, 1000))  # as after a copy of the folder
    data = {"path": str(tmp_path / "emb*.npy"), "labels": str(tmp_path / "clusters.parquet")}
    assert left_by_next_job(tmp_path, data=data) == names
    assert all(name in caplog.text for name in names)


@pytest.mark.parametrize("was_writing", [False, True])
def test_a_job_that_fails_removes_only_other_kinds_and_only_once_it_writes(was_writing, tmp_path):
    finish(tmp_path, "clusters.parquet", "report.html")
    with pytest.raises((InputError, Preempted)), replacing_results(Config(output=str(tmp_path))):
        if was_writing:
            (tmp_path / "metrics.json").unlink()
            raise Preempted
        raise InputError("refused")
    assert (tmp_path / "report.html").exists()
    assert (tmp_path / "clusters.parquet").exists() != was_writing


def test_predictions_of_a_replaced_model_stay_and_are_named(tmp_path, caplog):
    finish(tmp_path)
    (tmp_path / "predict").mkdir()
    finish(tmp_path / "predict", "predictions.csv")
    assert left_by_next_job(tmp_path) == {"predict"} and "task=predict again" in caplog.text


@pytest.mark.slow
def test_the_command_leaves_only_what_it_lists(tmp_path):
    X, y, _ = clusters()
    data = [f"data.{key}={path}" for key, path in saved(tmp_path, path=X, labels=y).items()]
    for task in "suggest", "cluster", "label":
        settings = f"task={task}", "output=out", "embed=identity", "effort=fast", *command.QUIET
        command.run(tmp_path, *data, *settings)
        found = {path.name for path in (tmp_path / "out").glob("[!.]*")}
        listed = set(command.metrics(tmp_path / "out")["files"])
        assert found - {"config.yaml", "stages", "remembered"} == listed  # which are no results
