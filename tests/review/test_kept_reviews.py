"""A `review.csv` that is filled in where it lies, and named in `data.labels` run after run."""

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.config import Config
from mdrl_scale.load import load_dataset
from mdrl_scale.load.remembered import Memory
from mdrl_scale.review import files, table
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from tests.support.tables import csv_of, labels_of, write


@pytest.fixture
def run(tmp_path):
    """Read only the named labels, and write a review of the first two open rows, as a run does."""

    def run(labels="review.csv", path="rows.csv"):
        rows = write(tmp_path / path, csv_of(x=np.arange(9) / 7 + (path != "rows.csv")))
        names = [str(tmp_path / name) for name in (labels or "").split()]
        given = {"data": {"path": rows, "labels": names or None}, "review": {"remember": False}}
        config = Config.from_dict({"output": str(tmp_path), **given})
        settings, memory = config.data, Memory.of(config, Job())
        data = load_dataset(settings, Job(), need_labels=False, memory=memory)
        asked = [
            Question(int(row), "label_next") for row in np.flatnonzero(data.labels.values < 0)[:2]
        ]
        memory.save(tmp_path, data, "answers-abcdef.csv", Job())
        files.Review.of(asked, data, settings, Job()).write(tmp_path, Job())
        answers = {name: np.asarray(rows).tolist() for name, rows in vars(data.answers).items()}
        return "".join(label or "." for label in labels_of(data)), answers

    run(None)
    return run


def fill(folder, *labels):
    pd.read_csv(path := folder / "review.csv").assign(label=labels).to_csv(path, index=False)


def test_the_same_command_finds_the_same_answers_and_each_pass_adds_to_them(run, tmp_path):
    fill(tmp_path, "a", "b")
    assert (first := run()) == run() == run() and first[0] == "ab......."
    fill(tmp_path, "b", None)
    assert (second := run()) == run() and second[0] == "abb......"
    assert (second[1]["suggested"], second[1]["unaudited"]) == ([2], [3])
    kept = sorted(path.name for path in tmp_path.glob("review-answered-*"))
    assert len(kept) == 2 and run(" ".join(kept)) == run(f"{kept[0]} review.csv") == second


def test_a_run_that_dies_just_after_the_rename_loses_nothing(run, tmp_path, monkeypatch):
    fill(tmp_path, "a", "b")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(table, "write_csv", None)
        run()
    assert not (tmp_path / "review.csv").exists()
    assert run()[0] == "ab......."


def test_a_later_pass_overrides_one_that_an_earlier_release_kept(run, tmp_path):
    (tmp_path / ".reviews.json").unlink()
    write(tmp_path / "review-answered-ffffff.csv", "id,reason,label\n0,label_next,b\n8,audit,b\n")
    fill(tmp_path, "a", "b")
    assert run()[0] == run()[0] == "ab......b"


def test_answers_about_other_data_in_the_same_folder_stay_out(run, tmp_path):
    fill(tmp_path, "a", "b")
    run()
    run(None, "other.csv")
    fill(tmp_path, None, "c")
    assert run(path="other.csv")[0] == run(path="renamed.csv")[0] == ".c......."
