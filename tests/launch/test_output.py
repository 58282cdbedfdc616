"""Whose folder it is, and what a refused job leaves in it."""

from pathlib import Path

import filelock
import pytest

from mdrl_scale.config import Config
from mdrl_scale.errors import InputError
from mdrl_scale.launch import output
from mdrl_scale.runtime.job import Job
from tests.support.command import contents


@pytest.mark.parametrize("name", ["thesis.tex", "predictions.csv", "config.yaml"])
def test_someone_elses_folder_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name), output.claim(tmp_path):
        pass
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "rows.csv").touch()
    for path in (tmp_path / "rows.csv", tmp_path / "rows.csv/run"):
        with pytest.raises(InputError, match="Not a directory"), output.claim(path):
            pass


def test_users_may_keep_files_in_our_folder_but_partial_ones_go(tmp_path):
    (tmp_path / "slurm-7.out").touch()
    with output.claim(tmp_path):
        (tmp_path / "my review.csv").write_text("mine")
        (tmp_path / ".partial-1-metrics.json").touch()
    with output.claim(tmp_path):
        assert (tmp_path / "my review.csv").read_text() == "mine"
        assert not list(tmp_path.glob(".partial-*"))


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / output.MARKER).write_text('{"format": 99}')
    with pytest.raises(InputError, match="later release"):
        output.check_folder(tmp_path)


def test_two_jobs_cannot_share_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_LOCK_PATIENCE", 0)
    with output.claim(tmp_path):
        with pytest.raises(InputError, match="Another job"), output.claim(tmp_path):
            pass
        assert (tmp_path / output.MARKER).exists()


def test_a_refused_job_leaves_no_folder(tmp_path):
    folder = tmp_path / "new/run"
    with pytest.raises(InputError), output.claim(folder):
        output.write_config(Config(output=str(folder)))
        (folder / "wandb/offline-run").mkdir(parents=True)
        raise InputError("No labels.")
    assert contents(tmp_path) == {}


def test_a_late_refusal_keeps_the_finished_training(tmp_path):
    with pytest.raises(InputError), output.claim(tmp_path):
        Job(cache=tmp_path / "stages").stage("train", 0, lambda job: {"a": 1})
        raise InputError("Too many edges.")
    with output.claim(tmp_path):
        assert Job(cache=tmp_path / "stages").stage("train", 0, None) == {"a": 1}


def test_partial_stages_go_unless_another_job_is_writing_them(tmp_path):
    dead, live = (tmp_path / f"graph-{digit * 20}" for digit in "01")
    for stage in (dead, live):
        (stage / "unfinished-0/.partial-1-block").mkdir(parents=True)
        (stage / "unfinished-0/block").touch()
    with filelock.FileLock(live / "lock"):
        output.remove_partial_stages(tmp_path)
    assert [path.parents[1] for path in tmp_path.rglob(".partial-*")] == [live]
    assert (dead / "unfinished-0/block").exists()


def test_other_tasks_never_replace_a_models_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with output.claim(Path("runs/latest")):
        Path("runs/latest/model").mkdir()

    def settled(**values):
        asked = {"model": "runs/latest", "ids": "1", "data": {"path": "new.csv"}} | values
        return output.settle_output(Config.from_dict(asked)).output

    assert settled(task="predict") == "runs/latest/predict"
    assert settled(task="predict", model="other") == "runs/latest/predict"
    assert (
        settled(task="explain", output=f"{tmp_path}/runs/latest/")
        == f"{tmp_path}/{settled(task='explain')}"
    )
    assert settled(task="predict", output="run2") == "run2"
    assert settled(task="label") == "runs/latest"
