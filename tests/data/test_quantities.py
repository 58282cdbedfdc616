"""A number a row, in the forms that people save it."""

import re

import numpy as np
import pyarrow as pa
import pytest

from tests.support.content import write_table
from tests.support.tables import load, refusal, write

VALUES = [1250.5, np.nan, -1.0, 0.0, np.nan, 0.1]
NUMBERS = {"label": "y", "target": "regression"}


def table(folder, cells, delimiter=","):
    lines = [f"x{delimiter}y", *(f"{row * row}{delimiter}{cell}" for row, cell in enumerate(cells))]
    return write(folder / "t.csv", "\n".join(lines))


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [
        (["1250.5", "", "-1", "0", "", "0.1"], ","),
        (["1.2505e3", "NA", " -1.0 ", "+0", "nan", ".1"], ","),
        (['"1,250.5"', "null", "−1", "0", "", "0.1"], ","),
        (["1.250,5", "", "-1", "0", "", "0,1"], ";"),
    ],
)
def test_every_spelling_gives_the_same_numbers(tmp_path, cells, delimiter):
    np.testing.assert_array_equal(
        load(table(tmp_path, cells, delimiter), **NUMBERS).labels.values, VALUES
    )


def test_typed_columns_arrays_and_label_files(tmp_path):
    path = write_table(tmp_path / "t.parquet", x=range(6), y=pa.array(VALUES, pa.float32()))
    np.testing.assert_array_equal(load(path, **NUMBERS).labels.values, VALUES)
    files = (
        write(tmp_path / "y.npy", np.array(VALUES)),
        write(tmp_path / "y.csv", "id,label\n5,0.1\n0,1250.5\n2,-1\n3,0\n"),
        write(tmp_path / "y.txt", "1250.5\n\n-1\n0\n\n0.1\n"),
    )
    for labels in files:
        data = load(path, labels=labels, ignore=["y"], target="regression")
        np.testing.assert_array_equal(data.labels.values, VALUES)


def test_a_marker_for_no_label(tmp_path):
    path = table(tmp_path, [-999, 1.5, -999, -999, 4, -999])
    assert "data.unlabelled=-999" in load(path, **NUMBERS).warnings[0][1]
    assert np.flatnonzero(load(path, unlabelled=-999, **NUMBERS).labels.values > -1e9).tolist() == [
        1,
        4,
    ]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([1, 2, "high", 4], "line 4.*'high' is not a number"),
        ([1, "inf", 3, 4], "line 3.*'?inf"),
        ([2, 2, "", 2], "values differ"),
        (["", "", "", ""], "task=suggest"),
    ],
)
def test_refusals(tmp_path, cells, words):
    assert re.search(words, refusal(table(tmp_path, cells), **NUMBERS))


def test_as_classes_a_measurement_is_refused_with_the_setting(tmp_path):
    path = table(tmp_path, np.random.default_rng(0).normal(size=50))
    assert "data.target=regression" in refusal(path, label="y")
