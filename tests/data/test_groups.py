import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays, read_new_rows
from mdrl_scale.load import features as sources
from mdrl_scale.runtime.job import Job
from tests.support.tables import csv_of, load, refusal, same, write

WHO = ["bo", "al", "", " bo", "NA", "cy"]
CODES = [1, 0, -1, 1, -1, 2]
X = [1.5, 0.5, 4.5, 2.5, 9.5, 3.5]
KIND = ["p", "q"] * 3


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("features", [None, ["x", "who"]])
def test_the_column_of_groups_is_no_feature(tmp_path, monkeypatch, staged, features):
    monkeypatch.setattr(sources, "SPILL_BYTES", 0)
    path = write(tmp_path / "rows.csv", csv_of(x=X, who=WHO, kind=KIND))
    job = Job(cache=tmp_path / "cache" if staged else None)
    data = load(path, job, label="kind", group="Who", features=features)
    assert data.labels.groups.tolist() == CODES
    assert data.featuriser.feature_names == ["x"]
    for new in csv_of(who=WHO, x=X), csv_of(x=X):
        settings = DataSettings(str(write(tmp_path / "new.csv", new)), group="who")
        same(next(iter(read_new_rows(settings, data.featuriser)))[1], data.features)


def test_the_groups_may_be_the_ids_and_are_never_guessed_to_be_text(tmp_path):
    names, texts = ([f"{word} number {n}" for n in range(6)] for word in ("customer", "a text"))
    path = write(tmp_path / "rows.csv", csv_of(who=names, body=texts, kind=KIND))
    for id_column in None, "who":
        data = load(path, label="kind", group="who", id=id_column)
        assert [one.name for one in data.content] == ["body"]
        assert data.labels.groups.tolist() == list(range(6))


def test_an_archive_holds_its_groups_as_an_array(tmp_path):
    np.savez(tmp_path / "rows.npz", X=np.c_[X, X], y=KIND, who=np.c_[[7, 3, np.nan, 7, np.nan, 8]])
    assert load(tmp_path / "rows.npz", label="y", group="who").labels.groups.tolist() == CODES


def test_a_group_that_cannot_be_read_is_refused(tmp_path):
    path = write(tmp_path / "rows.csv", csv_of(x=X, who=WHO, kind=KIND))
    assert "has no column 'whoo'. Did you mean 'who'?" in refusal(path, label="kind", group="whoo")
    assert "also named in data.label" in refusal(path, label="kind", group="kind")
    np.save(tmp_path / "rows.npy", np.c_[X, X])
    assert "data.group names a column" in refusal(tmp_path / "rows.npy", group="who")


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
@pytest.mark.parametrize("who", [["bo", "al", None, "bo", None, "cy"], [7, 3, None, 7, None, 8]])
def test_groups_in_memory_have_any_form(kind, who):
    assert dataset_from_arrays(np.c_[X], KIND, groups=kind(who)).labels.groups.tolist() == CODES


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frames_column_of_groups_is_no_feature(kind):
    frame = kind({"x": X, "who": [7, 3, None, 7, None, 8]})
    for groups in "who", frame["who"]:
        data = dataset_from_arrays(frame, KIND, groups=groups)
        assert (data.labels.groups.tolist(), data.featuriser.input_names) == (CODES, ["x"])
        for new in frame, frame[["x"]]:
            same(data.featuriser.transform(new), np.c_[X])
    other = kind({"x": [1, 1, 2, 2, 3, 3]})["x"]
    assert "x" in dataset_from_arrays(frame, KIND, groups=other).featuriser.input_names


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1, 2], "groups has 2 entries"), ("who", "no named columns"), (np.eye(6), "one number")],
)
def test_wrong_groups_in_memory_are_refused(groups, message):
    with pytest.raises(InputError, match=message):
        dataset_from_arrays(np.c_[X], KIND, groups=groups)
