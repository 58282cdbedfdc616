"""Files in the formats that are made for graphs give what a table of the same edges gives."""

import gzip
import json
from functools import partial

import networkx as nx
import numpy as np
import pytest
import scipy.io

from mdrl_scale.config.data import DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.load import load_dataset
from mdrl_scale.runtime.job import Job
from tests.support.tables import labels_of, refusal

WEIGHTS = np.array([[0, 2, 0, 0], [2, 0, 0.5, 0], [0, 0.5, 0, 0], [0, 0, 0, 0]])
LABELS = "id,label\n1,a\n3,b\n"
BANNER = "%%MatrixMarket matrix coordinate"


@pytest.fixture
def load(tmp_path):
    def load(name, content=None, labels=LABELS, **others):
        for file, text in {name: content, "labels.csv": labels, **others}.items():
            if text is not None:
                (tmp_path / file).write_bytes(text if isinstance(text, bytes) else text.encode())
        settings = {"edges": name, "labels": "labels.csv", **{key: key for key in others}}
        settings = {key: str(tmp_path / file) for key, file in settings.items()}
        ids = {"id": "id"} if others.get("path", "").startswith("id,") else {}
        return load_dataset(DataSettings(**settings, **ids), Job())

    return load


def club(names=(1, 2, 3, 4), kind=nx.MultiDiGraph):
    """With a reversed edge that is lighter, a loop, and a node that has no edge."""
    graph, (a, b, c, _) = kind(), names
    graph.add_nodes_from(names)
    graph.add_weighted_edges_from([(b, a, 1.0), (a, b, 2.0), (c, b, 0.5), (c, c, 9.0)])
    return graph


def write_json(graph, path, edges):
    path.write_text(json.dumps(nx.node_link_data(graph, edges=edges)))


WRITERS = {
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "net": nx.write_pajek,
    "json": partial(write_json, edges="edges"),
    "d3.json": partial(write_json, edges="links"),
    "adjlist": nx.write_multiline_adjlist,
    "edgelist": nx.write_edgelist,
    "tsv": partial(nx.write_edgelist, delimiter="\t"),
    "csv": partial(nx.write_edgelist, delimiter=","),
    "spaced.csv": partial(nx.write_edgelist, delimiter=", "),
}


@pytest.mark.parametrize("ending", WRITERS)
@pytest.mark.parametrize("names", [(1, 2, 3, 4), ("Ann", "Bjørn", "C-3", "Dee")])
def test_what_networkx_writes(load, tmp_path, ending, names):
    WRITERS[ending](club(names), path := tmp_path / f"club.{ending}")
    labels, content = f"id,label\n{names[0]},a\n{names[2]},b\n", path.read_bytes()
    size = 3 if b"{'" in content and ending != "adjlist" else 4  # an edge list has no lone node
    saved = {
        path.name: content,
        f"{path.name}.gz": gzip.compress(content),
        "windows.txt": b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"),
    }
    for name, content in saved.items():
        data = load(name, content, labels)
        assert data.ids.to_pylist() == list(names[:size])
        assert labels_of(data) == ["a", None, "b", None][:size]
        assert (data.edges.toarray() == WEIGHTS[:size, :size]).all()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.edgelist", "# a club\n1 2 {}\n\n3 2 {'colour': 'red and blue'}\n4 4 {}"),
        ("a.txt", "1 2 {'weight': np.float64(1.0)}\n2 3 {'weight': np.int64(1)}\n4 4 {}\n"),
        ("a.adjlist", "2 1 3\n4\n"),
        ("a.adjlist", "4\n2,1,3\n"),
        ("a.mtx", f"{BANNER} pattern symmetric\n% a club\n4 4 2\n2 1\n3 2\n"),
        ("a.mtx", f"{BANNER[1:]} pattern general\n4 4 2\n1 2 \n3 2 "),
        ("a.net", "% a club\n*Vertices 4\n*Arcs\n1 2\n*Edges\n2 3\n"),
        (
            "a.xml",
            '<graphml><graph><node id="4"/><edge source="1" target="2"/>'
            '<edge source="3" target="2"/></graph></graphml>',
        ),
        (
            "a.gml",
            'Creator "me"\ngraph\n[ node [ id 1 ] node [ id 2 ] node [ id 3 ] node [ id 4 ]\n'
            + 2 * "edge [ source 1 target 2 ]\n"
            + "edge [ source 2 target 3 value 1 ] ]",
        ),
    ],
    ids=lambda value: value[:8],
)
def test_what_others_write(load, name, content):
    data = load(name, content)
    assert data.ids.to_pylist() == [1, 2, 3, 4]
    assert (data.edges.toarray() == (WEIGHTS > 0)).all()


def test_nodes_go_by_the_names_that_the_labels_use(load, tmp_path):
    graph = club(("n0", "n1", "n2", "n3"))
    nx.set_node_attributes(graph, dict(zip(graph, ["D d", "C", "B", "A"], strict=True)), "name")
    nx.write_graphml(graph, tmp_path / "a.graphml")
    by_name = load("a.graphml", labels="id,label\nD d,a\nB,b\n")
    assert by_name.ids.to_pylist() == ["A", "B", "C", "D d"]
    assert (by_name.edges.toarray() == WEIGHTS[::-1, ::-1]).all()
    assert (load("a.graphml", labels="id,label\nn0,a\nn2,b\n").edges.toarray() == WEIGHTS).all()


def test_gmls_labels_outrank_its_own_numbers(load, tmp_path):
    nx.write_gml(club((3, 2, 1, 0)), tmp_path / "a.gml")
    assert (load("a.gml").edges.toarray() == WEIGHTS[::-1, ::-1]).all()


def test_an_edge_with_no_weight_has_the_files_default(load, tmp_path):
    graph = nx.Graph([(1, 2, {"weight": 2.0}), (2, 3)], edge_default={"weight": 0.5})
    nx.write_graphml(graph, tmp_path / "a.graphml")
    assert (load("a.graphml").edges.toarray() == WEIGHTS[:3, :3]).all()


@pytest.mark.parametrize("form", [np.array, scipy.sparse.coo_matrix, scipy.sparse.triu])
def test_matrix_market_counts_from_one(load, tmp_path, form):
    scipy.io.mmwrite(tmp_path / "a.mtx", form(WEIGHTS))
    data = load("a.mtx", truth="label\na\na\nb\nb\n")
    assert data.ids.to_pylist() == [1, 2, 3, 4] and data.truth.tolist() == [0, 0, 1, 1]
    assert (data.edges.toarray() == WEIGHTS).all() and labels_of(data) == ["a", None, "b", None]
    assert labels_of(load("a.mtx", labels="label\na\na\nb\nb\n")) == list("aabb")
    with pytest.raises(InputError, match=r"'0' is no node\. Matrix Market counts from 1"):
        load("a.mtx", labels="id,label\n0,a\n2,b\n")


@pytest.mark.parametrize(
    ("ids", "order"), [(None, 1), ("0123", 1), ("wxyz", 1), ("1234", 1), ("4321", -1)]
)
def test_a_matrix_beside_features_is_in_row_order_unless_the_ids_are_its_numbers(
    load, tmp_path, ids, order
):
    scipy.io.mmwrite(tmp_path / "a.mtx", scipy.sparse.coo_matrix(WEIGHTS))
    cells = ["x", "0.5", "1.7", "0.2", "3.1"]
    lines = cells if ids is None else map(",".join, zip(["id", *ids], cells, strict=True))
    data = load("a.mtx", labels="label\na\na\nb\nb\n", path="\n".join(lines))
    assert (data.edges.toarray() == WEIGHTS[::order, ::order]).all()


def test_beside_features_only_the_nodes_with_an_edge_must_be_rows(load, tmp_path):
    nx.write_graphml(club(), tmp_path / "a.graphml")
    data = load("a.graphml", path="id,x\n3,0.5\n2,1.7\n1,0.2\n")
    assert (data.edges.toarray() == WEIGHTS[2::-1, 2::-1]).all()
    with pytest.raises(InputError, match=r"a\.graphml: the id '2' is unknown"):
        load("a.graphml", path="id,x\n3,0.5\n5,1.7\n1,0.2\n")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.edgelist", "1 2 {}\n3 {}\n", "line 2 is not two names"),
        ("a.edgelist", "Ann Lee Bob {}\n", "line 1 is not two names"),
        ("a.edgelist", "1 2 {}\n2 3 {'weight': print(1)}\n", "line 2 .* plain values"),
        ("a.edgelist", "1 2 {}\n2 3 {'weight': -1}\n", "from '2' to '3'.* negative"),
        ("a.edgelist", "1 2 {}\n2 3 {'weight': 'strong'}\n", "from '2' to '3'.* missing"),
        ("a.mtx", f"{BANNER} pattern general\n4 5 1\n1 2\n", r"shape \(4, 5\)"),
        ("a.mtx", f"{BANNER} pattern general\n4 4 3\n1 2\n", "as Matrix Market"),
        ("a.mtx", f"{BANNER} complex general\n4 4 1\n1 2 1 1\n", "complex"),
        ("a.graphml", "<graphml><graph><node id='1'/>", "as GraphML"),
        ("a.graphml", "<graphml><graph><node id='1'/></graph></graphml>", "has no edge"),
        ("a.gml", "graph [ node [", "as GML"),
        ("a.net", "*Vertices 3\n*Arcslist\n1 2 3\n", "Arcslist"),
        ("a.net", '*Vertices 3\n1 "x"\n2 "x"\n3 "y"\n*Edges\n1 3\n', "2 different names"),
        ("a.dot", "graph { 1 -- 2 }", "DOT"),
        ("a.txt", "digraph G {\n1 -> 2;\n}\n", "DOT"),
        ("a.txt", "1 2 3 4\n2 3\n3 4\n", r"name in \.adjlist"),
        ("a.gpickle", "anything", "never opened"),
    ],
)
def test_refusals_name_the_file_and_the_fault(load, name, content, words, capsys):
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        load(name, content)
    assert not capsys.readouterr().out


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gexf])
def test_a_graph_as_data_path_is_sent_to_data_edges(tmp_path, write):
    write(club(), tmp_path / "club.xml")
    assert "Name it in data.edges" in refusal(tmp_path / "club.xml", label="club")


def test_matrix_market_as_data_path_is_named_with_a_conversion_that_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scipy.io.mmwrite("x.mtx", scipy.sparse.coo_matrix(WEIGHTS))
    code = refusal("x.mtx").partition("convert it with ")[2].partition(", and set")[0]
    exec(code, {"scipy": scipy, "FILE": "x.mtx"})
    assert (scipy.sparse.load_npz("X.npz").toarray() == WEIGHTS).all()


def test_the_advice_to_save_a_table_works(load, tmp_path):
    graph = club(("Ann Lee", "Bob", "Cy", "Dee"))
    table = nx.to_pandas_edgelist(graph).filter(["source", "target", "weight"])
    data = load("edges.csv", table.to_csv(index=False), "id,label\nAnn Lee,a\nCy,b\n")
    assert (data.edges.toarray() == WEIGHTS[:3, :3]).all()
