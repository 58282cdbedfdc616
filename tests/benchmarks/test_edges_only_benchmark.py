import numpy as np
import pandas as pd

from benchmarks import edges_only
from tests.support.networks import adjacency, communities


def test_the_peer_is_plain_spreading():
    pairs, truth = communities(150, within=0.5)
    y, graph = np.where(np.arange(150) < 9, truth, -1), 1.0 * (adjacency(pairs, 150).toarray() > 0)
    graph /= np.sqrt(np.outer(graph.sum(axis=1), graph.sum(axis=1)))
    expected = np.linalg.solve(np.eye(150) - 0.9 * graph, y[:, None] == np.arange(3)).argmax(axis=1)
    edges = pd.DataFrame(pairs, columns=["source", "target"])
    found = edges_only.peer_labels(edges, pd.RangeIndex(150), y)
    assert (found["spreading, α = 0.9"] == expected).all()


def test_the_default_is_scored_on_the_test_rows(tmp_path):
    folder = edges_only.write_blocks(tmp_path / "easy", 200, classes=2, within=0.95)
    nodes = pd.read_csv(folder / "nodes.csv")
    nodes.loc[nodes["split"] == "test", "truth"] ^= 1
    nodes.to_csv(folder / "nodes.csv", index=False)
    row = edges_only.measure(folder, seeds=1)
    assert row["labels"] == "40" and float(row["default"].split()[0]) < 5
