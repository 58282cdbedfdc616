import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mdrl_scale.config import Config, DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays, load_dataset
from mdrl_scale.runtime.job import Job
from tests.support.tables import csv_of, labels_of, load, refusal, write

X = np.arange(12).reshape(6, 2) / 7
DESCRIBED = {"wren": "Small, and loud", "lark": "", "owl": "Hunts at night"}


def table(tmp_path, kind, **more):
    return write(tmp_path / "t.csv", csv_of(x=np.arange(len(kind)) / 7, kind=kind, **more))


def classes_of(data):
    return data.labels.target.classes.tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "# Birds\nwren\n\n lark \nowl"),
        ("c.txt", "\ufeffname\r\nwren\r\nlark\r\nowl\r\n".encode("utf-16-le")),
        ("c.csv", "wren\nlark\nowl\n"),
        ("c.csv", "Class name\n# Birds\nwren\nlark\nowl\n"),
        ("c.csv", "kind\nwren\nlark\nowl\n"),
        ("c.csv", ",Name\n0,wren\n1,lark\n2,owl\n"),
        ("c.csv", "id,name\n0,wren\n1,lark\n2,owl\n"),
        ("c.json", '["wren", "lark", "owl"]'),
        ("d.csv", 'name,description\nwren,"Small, and loud"\nlark,\n,\nowl,Hunts at night\n'),
        ("d.csv", "Description;bird\nSmall, and loud;wren\n;lark\nHunts at night;owl\n"),
        ("d.txt", "name\tdescription\nwren\tSmall, and loud\nlark\t\nowl\tHunts at night\n"),
        ("d.txt", 'name,meaning\nwren,"Small, and loud"\nlark,\nowl,Hunts at night\n'),
        ("d.json", json.dumps(DESCRIBED)),
        (
            "d.jsonl",
            "\n".join(json.dumps({"name": k, "description": v}) for k, v in DESCRIBED.items()),
        ),
        ("d.parquet", None),
        ("d.xlsx", None),
    ],
)
def test_a_list_is_read_as_people_save_it(tmp_path, name, content):
    frame, path = pd.DataFrame(DESCRIBED.items(), columns=["name", "description"]), tmp_path / name
    if name.endswith("parquet"):
        frame.to_parquet(path)
    elif name.endswith("xlsx"):
        book = openpyxl.Workbook()
        for line in [[*frame], *frame.to_numpy().tolist()]:
            book.active.append(line)
        book.save(path)
    else:
        write(path, content)
    data = load(table(tmp_path, ["Wren.", "lark", ""]), label="kind", classes=str(path))
    assert classes_of(data) == data.class_list.names == ["lark", "owl", "wren"]
    assert labels_of(data) == ["wren", "lark", None]
    expected = [DESCRIBED[one] * name.startswith("d") for one in data.class_list.names]
    assert data.class_list.descriptions == expected


@pytest.mark.parametrize("header", ["", "name\n"])
def test_names_in_a_plain_file_stay_whole(tmp_path, header):
    names = ['12" single', "Doe, Jo", "NA", "Roe, Al"]
    listed = write(tmp_path / "c.txt", header + "\n".join(names))
    data = load(table(tmp_path, ["NA", '"Doe, Jo"', "?"]), label="kind", classes=listed)
    assert (classes_of(data), labels_of(data)) == (names, ["NA", "Doe, Jo", None])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.txt", "owl\n", "only 'owl'"),
        ("c.txt", "owl\nwren\nOwl.\n", "'owl' twice, also as 'Owl.'"),
        ("c.csv", "owl,At night\nwren,By day\n", "none is headed `name`"),
        ("c.csv", "name,description\nowl,a\n,b\nwren,c\n", "has no name"),
        ("c.csv", "name,description\nowl,Big, shy\nwren,Small, loud\n", "in quotes"),
        ("c.csv", "name,description\nowl,Big, shy\nwren,Small\nlark,Sings\n", "line 2 and others"),
        ("c.csv", "name,former\nowl,bird\nwren,bird\n", "of both 'owl' and 'wren'"),
        ("c.csv", "name,former\nowl,wren\nwren,\n", "'wren' is a class, and also a former"),
        ("c.csv", "name\ncat\ndog\n", "2 of the 2 labels"),
        ("c.json", '{"owl": 0, "wren": 1}', "Give a text"),
        ("c.yaml", "- owl\n- wren\n", "not read"),
    ],
)
def test_a_faulty_list_is_refused(tmp_path, name, content, message):
    path, listed = table(tmp_path, ["owl", "wren", ""]), write(tmp_path / name, content)
    assert message in refusal(path, label="kind", classes=listed)


@pytest.mark.parametrize(
    ("y", "names", "expected"),
    [
        (np.array([10, 2, -1] * 2, np.int16), ["10", "2", "3"], np.array([2, 3, 10], np.int16)),
        (np.array([10, 2, np.nan] * 2), [10, 2, 3], np.array([2.0, 3, 10])),
        (["10", "2", None] * 2, [10, 2, 3], np.array(["10", "2", "3"])),
        ([1, 2, None] * 2, ["01", "02", "03"], np.array(["01", "02", "03"])),
        ([1, -1, None] * 2, [1, -1], np.array([-1, 1])),
    ],
)
def test_classes_take_the_type_of_the_labels(y, names, expected):
    labels = dataset_from_arrays(X, y, classes=names).labels
    assert labels.labelled.tolist() == [True, True, False] * 2
    np.testing.assert_array_equal(labels.target.classes, expected, strict=True)


def test_former_names_rename_and_merge_labels_votes_and_truth(tmp_path):
    listed = write(tmp_path / "c.csv", "name,former\nbird,owl;Wren\nfish,0\nnewt,\n")
    old = ["owl", "wren", "0.0", "bird", ""]
    path = table(tmp_path, old, rule=old[::-1], true=[*old[:4], "toad"])
    data = load(path, label="kind", weak="rule", truth="true", classes=listed)
    assert labels_of(data) == ["bird", "bird", "fish", "bird", None]
    assert data.truth.tolist() == [0, 0, 1, 0, 3] and not data.warnings
    assert data.votes.named.toarray().argmax(axis=1)[1:].tolist() == [0, 1, 0, 0]


def test_an_unlisted_answer_is_no_label_until_it_is_answered_again(tmp_path):
    path = table(tmp_path, ["owl", "wren", "owl", "wren", "", "", ""])
    first = write(
        tmp_path / "a.csv", "id,reason,label\n3,suspect_label,toad\n4,audit,owl\n5,audit,wern\n"
    )
    data = load(path, label="kind", labels=first, classes=["owl", "wren"])
    assert labels_of(data)[3:] == [None, "owl", None, None]
    assert data.answers.unlisted == {3: "toad", 5: "wern"} and "'wern'" in data.warnings[0][0]
    assert (data.answers.audit.tolist(), data.answers.skipped.tolist()) == ([4], [5])
    second = write(
        tmp_path / "b.csv", "id,reason,label\n3,unlisted_label,\n5,unlisted_label,wren\n"
    )
    answers = load(path, label="kind", labels=[first, second], classes=["owl", "wren"]).answers
    assert (answers.unlisted, answers.audit.tolist()) == ({3: "toad"}, [4, 5])


def test_tags_follow_the_list(tmp_path):
    listed = write(tmp_path / "c.csv", "name,former\nsea,\nart,paint|music\nlaw,\n")
    path = table(tmp_path, ["paint;music", "Sea;art", "[]", "art;lwa", ""])
    data = load(path, label="kind", target="multilabel", classes=listed)
    assert classes_of(data) == data.class_list.names == ["art", "law", "sea"]
    assert data.labels.values.tolist() == [[1, 0, 0], [1, 0, 1], [0, 0, 0], *[[-1] * 3] * 2]
    assert data.answers.unlisted == {3: "art;lwa"}
    assert "Is 'lwa' meant to be 'law'?" in data.warnings[0][0]
    path = table(tmp_path, [1, 0, ""], sea=[0, 1, ""], paint=[1, 0, ""], music=[0, 0, 1])
    data = load(path, label=["kind", "sea", "paint", "music"], target="multilabel", classes=listed)
    assert classes_of(data) == ["sea", "art", "law"] and "'kind'" in data.warnings[0][0]
    assert data.labels.values.tolist() == [[0, 1, -1], [1, 0, -1], [-1, 1, -1]]


def test_a_table_in_python_keeps_the_order_of_the_list():
    y = np.array([[1, 0], [0, 0], [-1, -1]] * 2)
    data = dataset_from_arrays(X, y, classes=["sea", "art"], target="multilabel")
    assert classes_of(data) == ["sea", "art"] and (data.labels.values == y).all()


@pytest.mark.parametrize("target", ["multiclass", "multilabel"])
def test_names_alone_need_texts_or_an_llm(tmp_path, target):
    path = table(tmp_path, ["an owl", "a wren", "a lark"])
    named = {"path": path, "classes": ["owl", "wren"], "target": target}
    with pytest.raises(InputError, match="can label only texts and images"):
        load_dataset(DataSettings(**named, ignore="kind"), Job())
    alike = write(tmp_path / "a.csv", "id,label\n0,owl\n1,owl\n")
    assert "no two labels that differ" in refusal(**named, ignore="kind", labels=alike)
    for more, has_llm in ({"ignore": "kind"}, True), ({"text": "kind"}, False):
        data = load_dataset(DataSettings(**named, **more), Job(), has_llm=has_llm)
        assert classes_of(data) == ["owl", "wren"] and not data.labels.labelled.any()


def test_votes_that_are_all_outside_the_list_are_named_in_the_refusal():
    with pytest.raises(InputError, match=r"nothing to learn from.* 1, 0 in 'weak'"):
        dataset_from_arrays(X, None, classes=["owl", "wren"], weak=np.arange(6) % 2)


@pytest.mark.parametrize("name", ["classes", "weak"])
def test_numbers_refuse_the_settings_and_keys_omit_them(name):
    with pytest.raises(InputError, match=f"data.{name} is for classes or tags"):
        DataSettings(target="regression", **{name: "a"})
    assert name not in Config().to_key()["data"]
