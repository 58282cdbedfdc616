"""The benchmarks that users run on their own tables and embeddings."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmarks import embeddings, table_peers, tables
from mdrl_scale import MDRLClassifier
from tests.support.labelling import QUICK, clusters


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "OUT", tmp_path / "out")
    for module in (tables, embeddings):
        monkeypatch.setattr(module, "MDRLClassifier", partial(MDRLClassifier, **QUICK))


def frame(sizes):
    X, _, truth = clusters(sizes, apart=7)
    X[0, 4] = np.nan
    shops = np.array(["a", "b", None])[np.arange(len(X)) % 3]
    return pd.DataFrame(X, columns=[*"vwxyz"]).assign(shop=shops, kind=truth)


def printed(capsys):
    lines = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    return {cells[0]: cells[1:] for cells in lines}


def test_rows_and_labels_are_drawn_as_documented(tmp_path):
    frame((4000, 400, 7)).to_parquet(tmp_path / "big.parquet")
    table = tables.Table.read(tmp_path / "big.parquet", "kind")
    assert 2993 <= len(table.frame) < 3000 and "kind" not in table.frame
    assert np.bincount(table.draw("even", 0) + 1)[1:].tolist() == [10, 10]
    assert (table.draw("random", 0) >= 0).sum() == 150
    assert (table.draw("random", 0) != table.draw("random", 1)).any()
    with pytest.raises(SystemExit, match="--label"):
        tables.Table.read(tmp_path / "big.parquet", "truth")


def test_peers_run_ahead_are_reused_and_the_table_is_printed(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(table_peers, "graph_labels", lambda *_: {})  # needs the bench extra
    frame((150, 150)).to_csv(tmp_path / "easy.csv", index=False)
    arguments = [str(tmp_path), "--label", "kind", "--draws", "1"]
    tables.main([*arguments, "--who", "peers"])
    monkeypatch.delattr(tables, "peer_labels")
    tables.main(arguments)
    found = printed(capsys)
    for task in ("easy, 150 at random", "easy, 10 a class", "**Mean**"):
        ours, average, best, lead = (float(cell.split()[0]) for cell in found[task][:4])
        assert min(ours, average) > 95 and best >= average
        assert lead == pytest.approx(ours - best, abs=0.11)


def test_the_graph_peers_bear_a_class_with_no_label():
    pytest.importorskip("graphlearning", reason="needs the bench extra")
    X, y, truth = clusters(apart=4, per_class=10)
    for name, labels in table_peers.graph_labels(X, np.where(y == 1, -1, y)).items():
        assert (labels == truth)[truth != 1].mean() > 0.9, name


def test_embeddings_are_scored_beside_the_probe(tmp_path, capsys):
    X, _, truth = clusters(apart=7)
    np.savez(tmp_path / "rows.npz", X=X + 50, truth=np.array(["a", "b", "c"])[truth])
    embeddings.main([str(tmp_path / "rows.npz"), "--per-class", "3", "--draws", "1"])
    assert min(map(float, printed(capsys)["**Mean**"][:2])) > 97
    assert np.bincount(embeddings.draw(truth, 3, 0) + 1).tolist() == [291, 3, 3, 3]
