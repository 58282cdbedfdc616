import numpy as np
import pytest
import scipy.sparse

from tests.support.tables import load, refusal, write

PATH = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@pytest.fixture
def features(tmp_path):
    return write(tmp_path / "x.npy", np.eye(3))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("e.csv", "source,target\n0,1\n1,0\n0,1\n2,2\n2,1\n"),
        ("e.csv", "a,b\n0,1\n1,2\n"),
        ("e.csv", "0,1\n1,2\n"),
        ("e.csv", ",Target,Source\n0,0,1\n1,1,2\n"),
        ("e.txt", "# a graph of three nodes\n0 1\n1 2\n"),
        ("e.tsv", "0\t1\t1\n1\t2\t1\n0\t2\t0\n"),
        ("e.npy", np.array([[0, 1], [2, 1], [1, 1]])),
        ("e.npy", np.array([[0, 1, 1, 2], [1, 0, 2, 1]])),
    ],
)
def test_edge_lists_become_symmetric_with_no_loops(tmp_path, features, name, content):
    assert load(features, edges=write(tmp_path / name, content)).edges.toarray().tolist() == PATH


def test_weights_ids_and_adjacency_matrices(tmp_path, features):
    rows = write(tmp_path / "t.csv", "name,x\nc,1\na,2\nb,4\n")
    expected = [[0, 2.5, 0], [2.5, 0, 1], [0, 1, 0]]
    for text in ("source;target;weight\nc;a;0,5\na;c;2,5\nb;a;1\n", "c,a,2.5\nb,a,1\n"):
        edges = load(rows, id="name", edges=write(tmp_path / "e.csv", text)).edges
        assert edges.toarray().tolist() == expected
    scipy.sparse.save_npz(tmp_path / "e.npz", scipy.sparse.csr_array(np.triu(expected) + np.eye(3)))
    assert load(features, edges=str(tmp_path / "e.npz")).edges.toarray().tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,weight\n0,1,1\n1,2,-0.5\n", "line 3: the edge's weight is negative"),
        ("source,target,weight\n0,1,inf\n", "line 2: the edge's weight is infinite"),
        ("source,target,weight\n0,1,1\n1,2,\n", "line 3: the edge's weight is missing"),
        ("source,target\n0,1\n1,3\n", "line 3: the id '3' is unknown"),
        ("source,target\n0,-1\n", "line 2: the id '-1' is unknown"),
        ("source,target,distance\n0,1,3\n", "must be called weight"),
        ("source,target\n1,1\n", "no edge"),
    ],
)
def test_bad_edges_are_refused(tmp_path, features, text, message):
    assert message in refusal(features, edges=write(tmp_path / "e.csv", text))
