"""Loading a graph that has no features."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data import load_featuriser
from mdrl_scale.errors import InputError
from mdrl_scale.load import load_dataset
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import load_bundle, save_bundle
from tests.support.tables import labels_of, write

PATH = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
EDGES, LABELS = "source,target\n5,20\n20,100\n", "id,label\n100,b\n5,a\n"


@pytest.fixture
def load(tmp_path):
    def load(edges=EDGES, labels=LABELS, truth=None, need_labels=None, **settings):
        for name, content in {"edges": edges, "labels": labels, "truth": truth}.items():
            if isinstance(content, str | np.ndarray):
                suffix = "csv" if isinstance(content, str) else "npy"
                settings[name] = write(tmp_path / f"{name}.{suffix}", content)
            elif content is not None:
                settings[name] = str(content)
        need_labels = labels is not None if need_labels is None else need_labels
        return load_dataset(DataSettings(**settings), Job(), need_labels=need_labels)

    return load


@pytest.mark.parametrize(
    "edges",
    [
        "source,target\n100,20\n20,5\n5,20\n20,20\n",
        "5,20\n20,100\n",
        "citing;cited\r\n5;20\r\n\r\n 20 ;100\r\n",
        "source,target\n5,20.0\n20,100.0\n",
        ",0,1\n0,5,20\n1,20,100\n",
        "# three nodes\n5 20\n20 100\n",
        np.array([[5, 20, 100, 20], [20, 5, 20, 100]]),
        np.array([[5, 20, 1.0], [20, 100, 1], [5, 100, 0]]),
    ],
)
def test_every_form_of_numbered_edges_gives_the_same(load, edges):
    data, clean = load(edges), load()
    assert data.ids.to_pylist() == [5, 20, 100] and labels_of(data) == ["a", None, "b"]
    assert data.edges.toarray().tolist() == PATH
    assert data.key == clean.key and (data.features == clean.features).all()


@pytest.mark.parametrize(
    "edges",
    [
        "from,to\ncy,bo\nann,bo\n",
        "ann,bo\nbo,cy\n",
        "user,friend\nann, bo\nbo ,cy\n",
        "ann bo\nbo cy\n",
        "ann\tbo\t1\nbo\tcy\t1\n",
    ],
)
def test_names_may_be_text_with_a_header_or_none(load, edges):
    data = load(edges, "ann,a\ncy,b\n")
    assert data.ids.to_pylist() == ["ann", "bo", "cy"] and labels_of(data) == ["a", None, "b"]
    assert data.edges.toarray().tolist() == PATH
    assert any("for a header" in note for note in data.notes) == edges.startswith("user")


def test_a_first_edge_that_looks_like_column_numbers_is_kept(load):
    data = load("0,1,2\n5,6,1\n", None)
    assert data.ids.to_pylist() == [0, 1, 5, 6] and data.edges[0, 1] == 2


def test_padded_codes_stay_text_and_match_what_a_spreadsheet_made_of_them(load):
    data = load("source,target\n005,020\n020,100\n")
    assert data.ids.to_pylist() == ["005", "020", "100"] and labels_of(data) == ["a", None, "b"]


@pytest.mark.parametrize("names", [[5, 20, 100], ["x", "y", "z"], [b"\xf0", b"\xf1", b"\xf2"]])
def test_typed_tables_and_the_stored_vectors(load, tmp_path, names):
    pd.DataFrame({"src": names[:2], "dst": names[1:]}).to_parquet(tmp_path / "e.parquet")
    pd.DataFrame({"id": names[::2], "label": ["a", "b"]}).to_parquet(tmp_path / "l.parquet")
    data = load(tmp_path / "e.parquet", tmp_path / "l.parquet")
    assert data.edges.toarray().tolist() == PATH and labels_of(data) == ["a", None, "b"]
    save_bundle(tmp_path / "stored", data.featuriser.state())
    stored = load_featuriser(load_bundle(tmp_path / "stored"))
    assert (stored.stored_features([str(data.ids[2])]) == data.features[2:]).all()
    with pytest.raises(InputError, match="cannot read new rows"):
        stored.transform(data.features)


def test_a_label_file_adds_its_nodes_labelled_or_not(load):
    data = load(labels="paper,kind\n100,b\n5,a\n7,a\nnew,\n", id="paper", label="kind")
    assert data.ids.to_pylist() == ["100", "20", "5", "7", "new"]
    assert labels_of(data) == ["b", None, "a", "a", None]
    assert "no edge label no other: '7' (1 in all)" in data.warnings[0][0]


@pytest.mark.parametrize("pair", [("Ed", "ED"), ("Zo\xeb", "Zoe\u0308"), ("2500", "2 500")])
def test_names_that_look_alike_are_kept_apart_with_a_warning(load, pair):
    data = load(EDGES + "".join(f"5,{name}\n" for name in pair))
    ((message, _),) = data.warnings
    assert len(data.labels.values) == 5 and all(name in message for name in pair)


def test_true_labels_add_no_node_and_change_nothing(load):
    data = load(truth="id,truth,split\n20,b,test\n8,a,test\n5,a,train\n")
    assert data.truth.tolist() == [0, 1, -1] and data.key == load().key
    assert "1 ids of data.truth" in data.notes[-1]
    data = load("1,2\n2,4\n", "id,label\n1,0\n4,1\n", truth=np.array([1, 0, 0, 0, 1, 0]))
    assert data.truth.tolist() == [0, 0, 1]


@pytest.mark.parametrize("labels", [np.array([0, -1, 1, -1]), "label\n0\n-1\n1\n-1\n"])
def test_labels_with_no_ids_number_the_nodes_from_zero(load, tmp_path, labels):
    matrix = scipy.sparse.csr_array(np.pad(PATH, (0, 1)))
    scipy.sparse.save_npz(tmp_path / "e.npz", matrix)
    for edges in ("0,1\n1,2\n", tmp_path / "e.npz"):
        data = load(edges, labels, unlabelled=-1)
        assert data.ids is None and labels_of(data) == [0, None, 1, None]
        assert (data.edges != matrix).nnz == 0


def test_edges_load_with_no_labels(load):
    data = load(labels=None)
    assert data.labels.values.tolist() == [-1] * 3 and data.key == load().key


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": None, "need_labels": True}, "data.labels=FILE"),
        ({"edges": "source,target\n5,20\n20,\n"}, "line 3: an end of the edge is missing"),
        ({"edges": "source,target\n5,20\n20,NA\n"}, "'NA' among its nodes' numbers"),
        ({"edges": "source,target\n5,20\n20,1.2E+17\n"}, "line 3: .* may have been rounded"),
        ({"edges": np.array([[5, 20], [np.nan, 5]])}, "edge 1 .* is missing"),
        ({"edges": np.ones((4, 4))}, "has the shape"),
        ({"edges": "source\n5\n20\n"}, "needs source and target"),
        ({"edges": "target,weight\n5,20\n"}, "two ends source and target"),
        ({"edges": "source,target\n5,5\n"}, "no edge"),
        ({"edges": "source,target\nn5,n20\n"}, "No labelled node has an edge.*'n20'"),
        ({"labels": LABELS + "7,a\n7,b\n"}, "line 5: the id '7' is repeated"),
        ({"labels": LABELS + ",a\n"}, "line 4: the id"),
        ({"labels": np.array([0, -1, 1])}, "no ids.* run from 5 to 100"),
        ({"truth": np.array([0, 0, 1])}, "no ids.* run from 5 to 100"),
        ({"truth": "id,truth\nn5,a\n"}, "no id of .* is a node"),
        ({"label": "kind"}, "data.label.*kind"),
        ({"text": "body"}, "data.text is for data.path"),
    ],
)
def test_what_cannot_be_read_is_refused_before_the_embedding(load, monkeypatch, settings, message):
    monkeypatch.delattr("mdrl_scale.load.sources.deepwalk")
    with pytest.raises(InputError, match=message):
        load(**settings)


@pytest.mark.parametrize(
    ("target", "labels", "truth"),
    [
        ("regression", [1.5, np.nan, -1, np.nan], [1.5, 2, np.nan, 4]),
        (
            "multilabel",
            [[1, 0], [-1, -1], [0, 1], [-1, -1]],
            [[1, 0], [1, 1], [-1, -1], [0, 0]],
        ),
    ],
)
def test_arrays_of_numbers_and_tags_number_the_nodes(load, target, labels, truth):
    """The node 3 has no edge."""
    data = load("source,target\n0,1\n1,2\n", np.array(labels), np.array(truth), target=target)
    np.testing.assert_array_equal(data.labels.values, labels)
    np.testing.assert_array_equal(data.truth, truth)


@pytest.mark.parametrize(("target", "cell"), [("regression", "2.5"), ("multilabel", "a;b")])
def test_numbers_and_tags_must_name_the_graphs_nodes(load, target, cell):
    labels = f"id,label\n5,{cell}\n100,1\n"
    with pytest.raises(InputError, match="No labelled node has an edge"):
        load("source,target\n1,2\n", labels, target=target)
    with pytest.raises(InputError, match=r"data\.truth: no id of .* is a node"):
        load(labels=labels, truth=f"id,truth\n6,{cell}\n", target=target)


def test_the_decimal_mark_that_numbers_ask_for_can_be_set(load):
    labels = "id;label\n5;1,234\n100;2,500\n"
    with pytest.raises(InputError, match=r"data\.decimal=comma"):
        load(labels=labels, target="regression")
    data = load(labels=labels, target="regression", decimal="comma")
    np.testing.assert_array_equal(data.labels.values, [1.234, np.nan, 2.5])
