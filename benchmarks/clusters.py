"""`task=cluster` beside k-means that is told the count.

python -m benchmarks.clusters quality FILE [FILE ...] [--draws 3]

A file is an .npz of `X` (or `features`) and `truth`, or a Parquet table of `truth` and either
`text` or numbers. Texts are embedded once, into benchmarks/out.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.preprocessing import scale

from benchmarks.jobs import run_job, saved
from benchmarks.timing import OUT
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.store import atomic_file, content_key

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
LABELS_A_CLASS = 5


def load(path: Path) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return features, class numbers, and whether the columns may differ in their units."""
    if path.suffix == ".npz":
        with np.load(path) as stored:
            X, truth = stored["X" if "X" in stored else "features"], stored["truth"]
        is_table = False
    else:
        table = pq.read_table(path)
        truth, is_table = table["truth"].to_pylist(), "text" not in table.column_names
        X = np.array(table.drop("truth")) if is_table else embedded(table["text"].to_pylist())
    return X.astype(np.float32), np.unique(truth, return_inverse=True)[1], is_table


def embedded(texts: list[str]) -> np.ndarray:
    path = OUT / f"texts-{content_key(BACKBONE, texts)}.npy"
    if not path.exists():
        from sentence_transformers import SentenceTransformer

        vectors = SentenceTransformer(BACKBONE).encode(texts, normalize_embeddings=True)
        with atomic_file(path) as partial:
            np.save(partial, vectors)
    return np.load(path)


def ours(X: np.ndarray, y: np.ndarray | None, seed: int, count: int | None = None) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        data = saved(folder, path=X) if y is None else saved(folder, path=X, labels=y)
        run_job(folder, seed, task="cluster", data=data, cluster={"count": count})
        return pq.read_table(f"{folder}/clusters.parquet")["cluster"].to_numpy()


def one_draw(X: np.ndarray, truth: np.ndarray, is_table: bool, seed: int) -> dict[str, float]:
    """On a table, k-means gets the better of the plain and the standardised columns."""
    count = int(truth.max()) + 1
    known = np.isin(truth, np.random.default_rng(seed).permutation(count)[: max(count // 2, 2)])
    y = np.where(known, hide_labels(truth, LABELS_A_CLASS, seed=seed), -1)
    means = KMeans(count, n_init=10, random_state=seed)
    spaces = [X, scale(X.astype(float))] if is_table else [X]
    peers = [means.fit_predict(points) for points in spaces]
    plain, labelled = ours(X, None, seed), ours(X, y, seed)

    def on_others(found: np.ndarray) -> float:
        """NMI says nothing of fewer than two classes."""
        return nmi(truth[~known], found[~known]) if count >= 4 else np.nan

    return {
        "k-means": max(nmi(truth, peer) for peer in peers),
        "no labels": nmi(truth, plain),
        "clusters": plain.max() + 1,
        "told the count": nmi(truth, ours(X, None, seed, count)),
        "other half: k-means": max(map(on_others, peers)),
        "other half: no labels": on_others(plain),
        "other half: labels": on_others(labelled),
        "all rows: labels": nmi(truth, labelled),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["quality"])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.draws)
    for place, path in enumerate(options.files):
        X, truth, is_table = load(path)
        draws = [one_draw(X, truth, is_table, seed) for seed in seeds]
        if not place:
            print("| Data | Classes |", " | ".join(draws[0]), "|")
            print("|---" * (len(draws[0]) + 2) + "|")
        means = (f"{np.mean([draw[name] for draw in draws]):.3g}" for name in draws[0])
        print(f"| {path.stem} | {truth.max() + 1} |", " | ".join(means), "|", flush=True)


if __name__ == "__main__":
    main()
