"""The default on a graph with no features, beside plain solvers and a spectral embedding.

python -m benchmarks.edges_only FOLDER ...      # each has edges.csv, and nodes.csv: id,truth,split
python -m benchmarks.edges_only --blocks 20000  # a block model of so many nodes
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.linalg import cg, eigsh
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from benchmarks.jobs import run_job
from mdrl_scale.labels.splits import hide_labels

_AXES = 64


def write_blocks(
    folder: Path, nodes: int, classes: int = 8, degree: int = 12, within: float = 0.6
) -> Path:
    """Write a block model with heavy-tailed degrees, and a share `within` of edges in a class."""
    random, count = np.random.default_rng(0), nodes * degree // 2
    truth, pull = np.arange(nodes) % classes, 1 + random.pareto(2.5, nodes)
    sources, targets = random.choice(nodes, count, p=pull / pull.sum()), np.empty(count, int)
    shifts = np.where(random.random(count) < within, 0, random.integers(1, classes, count))
    for code in range(classes):
        members, ending = np.flatnonzero(truth == code), (truth[sources] + shifts) % classes == code
        chances = pull[members] / pull[members].sum()
        targets[ending] = random.choice(members, ending.sum(), p=chances)
    linked = np.unique([sources, targets])
    split = np.where(hide_labels(truth[linked], per_class=20) >= 0, "train", "test")
    folder.mkdir()
    pd.DataFrame({"source": sources, "target": targets}).to_csv(folder / "edges.csv", index=False)
    table = pd.DataFrame({"id": linked, "truth": truth[linked], "split": split})
    table.to_csv(folder / "nodes.csv", index=False)
    return folder


def peer_labels(edges: pd.DataFrame, ids: pd.Index, y: np.ndarray) -> dict[str, np.ndarray]:
    """Return the labels of peers that use scipy alone, and are solved to convergence."""
    ends = ids.get_indexer(edges["source"]), ids.get_indexer(edges["target"])
    graph = sp.csr_matrix((1.0 * (ends[0] != ends[1]), ends), (len(y), len(y)))
    graph = 1.0 * (graph + graph.T > 0)
    degrees, given = np.asarray(graph.sum(axis=1)).ravel().clip(1), y >= 0
    normalised = sp.diags(degrees**-0.5) @ graph @ sp.diags(degrees**-0.5)
    one_hot = np.eye(y.max() + 1)[y] * given[:, None]

    def solve(matrix: sp.spmatrix, columns: np.ndarray) -> np.ndarray:
        return np.stack([cg(matrix, one, rtol=1e-10)[0] for one in columns.T]).argmax(axis=0)

    found = {
        f"spreading, α = {alpha}": solve(sp.eye(len(y)) - alpha * normalised, one_hot)
        for alpha in (0.9, 0.99)
    }
    found["harmonic"], laplacian = y.copy(), (sp.diags(degrees) - graph).tocsr()
    found["harmonic"][~given] = solve(laplacian[~given][:, ~given], (graph @ one_hot)[~given])
    axes = normalize(eigsh(normalised, _AXES, which="LA", tol=1e-3, v0=np.ones(len(y)))[1])
    found["eigenvectors"] = LogisticRegression().fit(axes[given], y[given]).predict(axes)
    return found


def run_default(edges: Path, labels: pd.DataFrame, seed: int) -> tuple[pd.Series, dict]:
    """Return each node's label by id, and the run's metrics. It is given no other label."""
    with tempfile.TemporaryDirectory() as output:
        labels.to_csv(f"{output}/labels.csv", index=False)
        data = {"edges": str(edges), "labels": f"{output}/labels.csv"}
        metrics = run_job(output, seed, data=data)
        return pd.read_parquet(f"{output}/predictions.parquet").set_index("id")["label"], metrics


def measure(folder: Path, seeds: int, peers: bool = True) -> dict[str, str]:
    """Return a row of the table: the accuracy on the split `test`, from the labels of `train`."""
    nodes, edges = pd.read_csv(folder / "nodes.csv"), pd.read_csv(folder / "edges.csv")
    truth, classes = pd.factorize(nodes["truth"])
    train, test = ((nodes["split"] == split).to_numpy() for split in ("train", "test"))
    labels = nodes.loc[train, ["id", "truth"]].rename(columns={"truth": "label"})
    row = {"graph": folder.name, "nodes": f"{len(nodes):,}", "edges": f"{len(edges):,}"}
    row["labels"] = str(len(labels))
    if peers:
        found = peer_labels(edges, pd.Index(nodes["id"]), np.where(train, truth, -1))
        row |= {name: f"{100 * (got == truth)[test].mean():.1f}" for name, got in found.items()}
    runs = [run_default(folder / "edges.csv", labels, seed) for seed in range(seeds)]
    codes = (classes.get_indexer(got.reindex(nodes["id"])) for got, _ in runs)
    scores = [100 * (got == truth)[test].mean() for got in codes]
    row["default"] = f"{np.mean(scores):.1f} ({', '.join(f'{one:.1f}' for one in scores)})"
    for stage in ("read", "deepwalk", "total"):
        row[f"{stage} s"] = f"{np.median([metrics['seconds'][stage] for _, metrics in runs]):.1f}"
    row["peak MB"] = f"{max(max(metrics['memory_mb'].values()) for _, metrics in runs):,.0f}"
    return row


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--blocks", nargs="+", type=int, default=[], metavar="NODES")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true", help="they are slow on a large graph")
    arguments = parser.parse_args(argv)
    if not arguments.folders and not arguments.blocks:
        parser.error("name a folder, or --blocks")
    with tempfile.TemporaryDirectory() as made:
        blocks = [write_blocks(Path(made, f"blocks-{size}"), size) for size in arguments.blocks]
        for place, folder in enumerate([*arguments.folders, *blocks]):
            row = measure(folder, arguments.seeds, not arguments.no_peers)
            if not place:
                print(f"| {' | '.join(row)} |\n{'|---' * len(row)}|")
            print(f"| {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
