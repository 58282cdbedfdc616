"""Labels that are likely not what the user meant: slips of the keys, and NaN as text."""

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.labels.reading.classes import Classes, class_numbers, labels_in_memory
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from tests.support.tables import csv_of, labels_of, load, write


def labelled_mask(y, unlabelled=-1):
    return class_numbers(y, np.array([]), unlabelled) >= 0


def warnings_of(y, unlabelled=-1):
    classes = Classes(len(y), unlabelled, guess=False)
    classes.add(labels_in_memory(y))
    classes.finish(need_labels=False)
    return [message for message, _ in classes.warnings]


def logged(path, **settings):
    load(path, job := Job(), **settings)
    return [warning["message"] for warning in job.warnings]


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        *((slip, "lark") for slip in ("lakr", "lrk", "larkk", "larl", "ark", "Larks", "l4rk")),
        *(("cta", "cat"), ("ct", "cat"), ("DGO", "DOG"), ("ture", "true"), ("noo", "no")),
        *(("calss_1", "class_1"), ("class1", "class_1"), ("red-fox", "red fox")),
        *(("RedFxo", "RedFox"), ("lark;", "lark"), ("cafe", "café"), ("кошак", "кошка")),
        ("lark?", "lark"),
    ],
)
def test_a_slip_is_named_with_its_row_and_the_likely_class(slip, meant):
    (message,) = warnings_of([meant, "other", None, slip, meant, "other"])
    assert message.startswith(f"y, row 3 (counting from 0): the label {slip!r}")
    assert message.endswith(f"Did you mean {meant!r}?")


@pytest.mark.parametrize(
    ("rare", "common"),
    [
        *(("class_1", "class_2"), ("class_12", "class_1"), ("class12", "class21"), ("A", "B")),
        *((101, 102), ("101", "102"), (1.5, 15), ("type A", "type B"), ("groupA", "groupB")),
        *(("typea", "typeb"), ("groupB", "group"), ("stage II", "stage III"), ("IIIa", "IIa")),
        *(("T cell", "B cell"), ("CD4+", "CD4-"), ("good+", "good"), ("good-", "good")),
        *(("AUS", "AUT"), ("AA", "AAA"), ("NY", "NJ"), ("女", "女模"), ("一级风险", "二级风险")),
        *(("model 1.5", "model 15"), ("lark2", "lark"), ("male", "female"), ("lkra", "lark")),
    ],
)
def test_classes_of_a_series_and_codes_are_no_slips(rare, common):
    assert warnings_of([common] * 10 + [rare, None]) == []


@pytest.mark.parametrize(
    ("counts", "warned"),
    [
        ({"mouse": 5, "moose": 5}, False),
        ({"mouse": 500, "moose": 20}, False),
        ({"mouse": 3, "moose": 2}, False),
        ({"mouse": 1, "moose": 1, "horse": 1}, False),
        ({"mouse": 30, "moose": 3}, True),
        ({"mouse": 1, "moose": 1, "horse": 2}, True),
        ({"mouse": 1, "muose": 1, "horse": 1}, True),
    ],
)
def test_only_a_much_rarer_class_is_doubted(counts, warned):
    found = warnings_of(np.repeat(list(counts), list(counts.values())))
    assert [message[-8:] for message in found] == ["'mouse'?"] * warned


def test_a_slip_in_a_file_is_named_by_line_and_id_until_it_is_overridden(tmp_path):
    columns = {"id": "pqrst", "x": [1, 2, 4, 8, 9], "label": ["lark", "wren", "", "", ""]}
    path = write(tmp_path / "t.csv", csv_of(**columns))
    first = write(tmp_path / "first.csv", "id,label\nr,wren\nt,lakr\n")
    second = write(tmp_path / "second.csv", "id,label,reason\ns,lakr,\nt,lark,correction\n")
    third = write(tmp_path / "third.csv", "id,label,reason\ns,lark,correction\n")
    settings = {"id": "id", "label": "label"}
    assert logged(path, labels=first, **settings)[0].startswith(f"{first}, line 3 (id 't'): ")
    assert logged(path, labels=[first, second], **settings)[0].startswith(f"{second}, line 2 ")
    assert logged(path, labels=[first, second, third], **settings) == []
    lines = write(tmp_path / "y.txt", "label\nlark\n\nlakr\nlark\nwren\n")
    assert logged(path, labels=lines, ignore="label")[0].startswith(f"{lines}, line 4: ")


def test_many_slips_give_few_warnings_and_come_first():
    slips = ["sparow", "sparrwo", "spsrrow", "parrow", "sparroww", "sprarow", "sparro"]
    found = warnings_of(["nan", *["sparrow"] * 9, *slips])
    assert len(found) == 7 and "'sparow'" in found[0] and "sparro for sparrow" in found[5]


@pytest.mark.parametrize(
    "y",
    [
        np.array(["a", np.nan, "b", np.nan]),
        ["a", "nan", "b", "nan"],
        pd.Series(["a", "<NA>", "b", "<NA>"]),
        np.array([b"a", b"nan", b"b", b"nan"]),
    ],
)
@pytest.mark.parametrize("unlabelled", [-1, None, "?"])
def test_a_missing_value_that_became_text_is_no_label(y, unlabelled):
    data = dataset_from_arrays(np.eye(4), y, unlabelled=unlabelled)
    assert labels_of(data) == ["a", None, "b", None]
    (message,) = warnings_of(y, unlabelled)
    assert "is read as no label, in 2 rows" in message


def test_unlabelled_settles_what_nan_and_none_mean():
    y = ["a", "nan", "Nan", "None"]
    assert labelled_mask(y).tolist() == [True, False, True, True]
    assert labelled_mask(y, "").all() and warnings_of(y, "") == []
    assert warnings_of(["a", "nan", "b"], "nan") == []
    (message,) = warnings_of(np.array(["a", None, "b"]).astype(str))
    assert "'None' in y is read as a class" in message
    assert warnings_of(["mild", "None", "severe", None]) == []


def test_a_saved_array_of_strings_is_read_like_pythons(tmp_path):
    path = write(tmp_path / "x.npy", np.eye(3))
    labels = write(tmp_path / "y.npy", np.array(["a", np.nan, "b"]))
    assert labels_of(load(path, labels=labels)) == ["a", None, "b"]
    assert "'nan'" in logged(path, labels=labels)[0]
    assert labels_of(load(path, labels=labels, unlabelled="")) == ["a", "nan", "b"]


@pytest.mark.parametrize(
    ("y", "unlabelled", "expected"),
    [
        ([3, -1, None, np.nan], -1, [1, 0, 0, 0]),
        (np.array([[-1], [-1]]), -1, [0, 0]),
        (np.array([-1, 1, np.nan]), None, [1, 1, 0]),
        (np.array(["a", -1, "", "nan"]), -1, [1, 0, 0, 0]),
        (pd.Series([0, 1, None], dtype="Int64"), 0, [0, 1, 0]),
        (np.array(["a", np.nan], np.dtypes.StringDType(na_object=np.nan)), -1, [1, 0]),
        ([], -1, []),
    ],
)
def test_the_mask_of_labels_takes_any_number_of_classes(y, unlabelled, expected):
    mask = labelled_mask(y, unlabelled)
    assert mask.dtype == bool and mask.tolist() == expected
