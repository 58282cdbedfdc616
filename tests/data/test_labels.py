import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import limits
from mdrl_scale.errors import InputError
from mdrl_scale.load import load_dataset
from mdrl_scale.runtime.job import Job
from tests.support.tables import csv_of, labels_of, load, refusal, write


def table(tmp_path, labels, **more):
    return write(tmp_path / "t.csv", csv_of(x=np.arange(len(labels)) + 0.5, kind=labels, **more))


@pytest.fixture
def features(tmp_path):
    return write(tmp_path / "x.npy", np.eye(4))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10", "9", ""], [10, 9, None]),
        (["1.0", "2.0", "", "1"], [1.0, 2.0, None, 1.0]),
        (["0.5", "1.5", "0.5", "1.5"], [0.5, 1.5, 0.5, 1.5]),
        (["TRUE", "false", " "], [True, False, None]),
        (["-1", "+1", "", "1"], [-1, 1, None, 1]),
        (["-1", "1", "1"], [-1, 1, 1]),
        (["-1", "0", "1", ""], [-1, 0, 1, None]),
        (["-2", "-1", "0"], [-2, -1, 0]),
        (["01", "1", "10", ""], ["01", "1", "10", None]),
        (["NA", "EU", "None", ""], ["NA", "EU", "None", None]),
        (["cat ", "Cat", "Cat", "dog"], ["Cat", "Cat", "Cat", "dog"]),
        (['"1,2"', "3", ""], ["1,2", "3", None]),
        (["1", "NA", "2"], [1, None, 2]),
        (["1", "a", ""], ["1", "a", None]),
    ],
)
def test_labels_in_text_keep_their_type(tmp_path, cells, expected):
    dataset = load(table(tmp_path, cells), label="kind")
    assert repr(labels_of(dataset)) == repr(expected)
    assert dataset.labels.target.classes.tolist() == sorted(
        {label for label in expected if label is not None}
    )
    assert dataset.labels.values.dtype == np.int32


def test_merged_spellings_and_doubtful_classes_are_noted(tmp_path):
    path = table(tmp_path, ["a", "A", "NA", ""])
    notes = " ".join(load(path, label="kind").notes)
    assert "Merged the spellings 'a', 'A'" in notes
    assert "'NA' is read as a class" in notes
    assert labels_of(load(path, label="kind", merge_spellings=False)) == ["a", "A", "NA", None]


@pytest.mark.parametrize("marker", ["?", "None", -1])
def test_a_likely_marker_in_a_column_with_no_blank_is_refused_until_settled(tmp_path, marker):
    path = table(tmp_path, [0, 1, marker, marker])
    assert f"data.unlabelled={marker} " in refusal(path, label="kind")
    assert labels_of(load(path, label="kind", unlabelled=marker)) == [0, 1, None, None]
    assert len(load(path, label="kind", unlabelled="").labels.target.classes) == 3


@pytest.mark.parametrize(
    ("array", "marker", "expected"),
    [
        (np.array([3, -1, 7, -1], np.int8), None, [3, None, 7, None]),
        (np.array([0.0, -1, 1, -1]), None, [0, None, 1, None]),
        (np.array([-1, np.nan, 1, 1]), None, [-1, None, 1, 1]),
        (np.array([-1, 0, 1, 0]), 0, [-1, None, 1, None]),
        (np.array([["a"], [""], ["b"], [""]]), None, ["a", None, "b", None]),
        (np.array(["a", -1, "b", -1]), None, ["a", None, "b", None]),
    ],
)
def test_label_arrays(tmp_path, features, array, marker, expected):
    dataset = load(features, labels=write(tmp_path / "y.npy", array), unlabelled=marker)
    assert labels_of(dataset) == expected
    assert array.dtype.kind == "U" or dataset.labels.target.classes.dtype == array.dtype


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n2,b\n0,a\n",
        "Label;ID\nb;2.0\n;99\na;0\n",
        "node,species\n2,b\n0,a\n",
        "2,b\n0,a\n",
        ",species\n2,b\n0,a\n",
        "id,reason,label,suggested\n2,label_next,b,a\n1,label_next,,a\n0,label_next,a,a\n",
        "label\na\n\nb\n\n",
        'species\na\n""\nb\n""\n',
        "a\n\nb\n\n",
    ],
)
def test_label_tables_and_lists(tmp_path, features, text):
    dataset = load(features, labels=write(tmp_path / "labels.csv", text))
    assert labels_of(dataset) == ["a", None, "b", None]


@pytest.mark.parametrize("blank", [-1, np.nan])
def test_an_array_saved_as_text(tmp_path, features, blank):
    np.savetxt(tmp_path / "y.txt", [blank, 0, 1, blank])
    assert labels_of(load(features, labels=str(tmp_path / "y.txt"))) == [None, 0, 1, None]


def test_later_files_override_and_may_bring_a_class(tmp_path):
    path = table(tmp_path, ["01", "02", "", ""], name=["007", "008", "009", "x"])
    first = write(tmp_path / "first.csv", "name,kind\n009,01\n008,01\n")
    resaved = write(
        tmp_path / "second.csv", "id;label;reason\r\n9;2;correction\r\nx;new;\r\n7;;\r\n"
    )
    dataset = load(path, label="kind", id="name", labels=[first, resaved])
    assert labels_of(dataset) == ["01", "01", "02", "new"]
    assert "brings new classes: 'new'." in " ".join(dataset.notes)
    assert dataset.key == load(path, label="kind", id="name").key


def test_float32_classes_and_binary_ids_can_be_named_in_text(tmp_path):
    labels = pa.array([0.1, 0.2, None], pa.float32())
    columns = {"x": [1.0, 2, 4], "id": [b"\xff", b"a", b"\x00\x01"], "k": labels}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    more = write(tmp_path / "more.csv", "id,label\n0001,0.1\n")
    dataset = load(tmp_path / "t.parquet", label="k", id="id", labels=more)
    assert dataset.ids.to_pylist() == ["ff", "a", "0001"]
    assert (dataset.labels.values.tolist(), dataset.labels.target.classes.dtype) == (
        [0, 1, 0],
        np.float32,
    )


def test_a_full_table_lends_its_ids_to_an_array(tmp_path, features):
    names = write(tmp_path / "names.csv", "file,label\nd.jpg,a\nc.jpg,\nb.jpg,b\na.jpg,\n")
    review = write(tmp_path / "review.csv", "id,label\na.jpg,b\n")
    dataset = load(features, id="file", labels=[names, review])
    assert dataset.ids.to_pylist() == ["d.jpg", "c.jpg", "b.jpg", "a.jpg"]
    assert labels_of(dataset) == ["a", None, "b", "b"]
    shuffled = write(tmp_path / "rows.csv", "n,label\n3,a\n1,\n2,\n0,b\n")
    assert labels_of(load(features, id="n", labels=shuffled)) == ["b", None, None, "a"]


def test_truth_is_coded_by_the_labels_classes(tmp_path):
    path = table(tmp_path, ["b", "a", "", "", ""], real=["B", "a", "c", "", "b"])
    assert load(path, label="kind", truth="real").truth.tolist() == [1, 0, 2, -1, 1]
    truth = write(tmp_path / "truth.csv", "id,truth\n4,a\n")
    assert load(path, label="kind", truth=truth).truth.tolist() == [-1, -1, -1, -1, 0]
    assert "none of these" in refusal(
        path, label="kind", truth=write(tmp_path / "t.npy", np.ones(5))
    )
    assert "Nor is it a column" in refusal(path, label="kind", truth="rael")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3", "1", "-2"], [3, 1, -2]),
        (["007", "7", "8"], ["007", "7", "8"]),
        (["9007199254740993", "9007199254740992", "1"], [2**53 + 1, 2**53, 1]),
        (["1" * 25, "1" * 24 + "2", "NA"], ["1" * 25, "1" * 24 + "2", "NA"]),
    ],
)
def test_ids_keep_every_digit(tmp_path, cells, expected):
    dataset = load(table(tmp_path, ["a", "b", ""], name=cells), label="kind", id="name")
    assert dataset.ids.to_pylist() == expected
    assert dataset.rows_of(cells[::-1]).tolist() == [2, 1, 0]
    with pytest.raises(InputError, match="'5' is unknown"):
        dataset.rows_of(["5"])


def test_typed_tables_keep_their_types(tmp_path):
    columns = {"x": [1.0, 2, 4], "id": pa.array([5, 3, 9], pa.uint16()), "k": ["1", None, "2"]}
    columns["k"] = pa.array(columns["k"]).dictionary_encode()
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    more = write(tmp_path / "more.csv", "id,label\n3,2\n")
    dataset = load(tmp_path / "t.parquet", label="k", id="id", labels=more)
    assert labels_of(dataset) == ["1", "2", "2"]
    assert dataset.ids.type == pa.uint16()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["", ""], "no labels"),
        (["a", "A", ""], "only one class"),
        (np.linspace(0, 1, 7), "looks continuous"),
        ([*np.linspace(0, 1, 7), *[""] * 50], "looks continuous"),
        (['"1,5"', '"2,25"', '"7,1"', ""], "looks continuous"),
        (np.arange(50) * 17, "looks continuous"),
    ],
)
def test_unusable_labels_are_refused(tmp_path, cells, message):
    assert message in refusal(table(tmp_path, cells), label="kind")


def test_one_label_for_each_of_many_classes_is_a_real_task(tmp_path, monkeypatch):
    path = table(tmp_path, [*range(50), *[""] * 100])
    assert len(load(path, label="kind").labels.target.classes) == 50
    monkeypatch.setattr(limits, "MOST_CLASSES", 40)
    assert "limit is 40 classes" in refusal(path, label="kind")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("y.npy", np.array([0, 1, -1]), "has 3 entries"),
        ("y.npy", np.array([1, 1, -1, -1]), "-1 was read as no label"),
        ("y.npy", np.array([0, 1, np.inf, 1]), "row 2 (counting from 0): the label is infinite"),
        ("y.npy", np.eye(4), "argmax"),
        ("y.csv", "label\na\nb\na\n", "has 3 entries"),
        ("y.csv", "id,label\n0,a\n4,b\n", "line 3: the id '4' is unknown"),
        ("y.csv", "id,label\n0,a\n1,b\n0,b\n", "line 4: the id '0' is repeated"),
        ("y.csv", "id,p,q\n0,a,b\n", "data.label"),
    ],
)
def test_bad_label_files_are_refused(tmp_path, features, name, content, message):
    labels = write(tmp_path / name, content)
    assert message in refusal(features, labels=labels)
    assert labels in refusal(features, labels=labels)


def test_bad_ids_and_absent_labels_are_refused(tmp_path, features):
    path = table(tmp_path, ["a", "b", ""], twice=["p", "q", "p"], gap=["p", "", "q"])
    assert f"line 4: the id 'p' is repeated from {path}, line 2" in refusal(path, id="twice")
    assert "line 3: the id is empty" in refusal(path, id="gap")
    assert "data.labels=FILE" in refusal(features, label="kind")
    with pytest.raises(InputError, match="There are no labels"):
        load_dataset(DataSettings(path), Job())
    assert load(path).labels.values.tolist() == [-1, -1, -1]
