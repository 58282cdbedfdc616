"""The k-nn and ε graphs, beside pynndescent and stock faiss: `python -m benchmarks.graphs`.

Our time is the whole of `build_graph`: tuning, search, weights, the symmetric matrix and its
diagnostics. A peer's is its index and its search alone, at the least breadth that reaches the
recall; finding that breadth is not timed. Every recall is taken on the same sampled rows.

`--steps knn --peers pynndescent` runs one comparison alone.
"""

import argparse
import math
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import faiss
import numpy as np

from benchmarks.cuvs_peer import cuvs_peers
from benchmarks.timing import learned_embedding, median_seconds, report, speed_parser
from mdrl_scale.config import GraphSettings
from mdrl_scale.graph import build_graph, nearest_neighbours
from mdrl_scale.runtime.job import Job

K, DEGREE, RECALL, SAMPLE = 10, 15, 0.95, 2000

Run = Callable[[], tuple[float, dict[str, Any]]]  # a peer's seconds, and its recall and settings


class Task:
    """The search for each row's k nearest, with the true answer for a sample of the rows."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.rows = np.random.default_rng(1).permutation(len(points))[:SAMPLE]
        self.queries = points[self.rows]
        self.furthest = self._squared(faiss.knn(self.queries, points, K + 1)[1]).max(axis=1)

    def search(self, index: Any, queries: np.ndarray) -> Any:
        return index.search(queries, K + 1)[1]

    def recall(self, ids: np.ndarray) -> float:
        """Return the recall of the sampled rows' lists. A tie with the true k-th is a hit."""
        near = self._squared(ids) <= self.furthest[:, None] * (1 + 1e-6)
        hits = near & (ids >= 0) & (ids != self.rows[:, None])
        return float(np.minimum(hits.sum(axis=1), K).mean() / K)

    def _squared(self, ids: np.ndarray) -> np.ndarray:
        return np.square(self.points[ids] - self.queries[:, None]).sum(axis=2)


class RadiusTask(Task):
    """The search for each row's neighbours within ε."""

    def __init__(self, points: np.ndarray, epsilon: float) -> None:
        super().__init__(points)
        self.epsilon, flat = epsilon, faiss.IndexFlatL2(points.shape[1])
        flat.add(points)
        self.wanted = self.search(flat, self.queries) - 1

    def search(self, index: Any, queries: np.ndarray) -> np.ndarray:
        return np.diff(index.range_search(queries, self.epsilon**2)[0].astype(np.int64))

    def recall(self, counts: np.ndarray) -> float:
        return float(np.clip(counts - 1, 0, self.wanted).sum() / self.wanted.sum())


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    return median_seconds(partial(function, *arguments), 1)


def tune(task: Task, index: Any, holder: Any, name: str) -> dict[str, Any]:
    """Raise a faiss search setting until the sample's recall is met."""
    breadth = 1
    while True:
        setattr(holder, name, breadth)
        recall = task.recall(task.search(index, task.queries))
        if recall >= RECALL or breadth > 1024:
            return {name: breadth, "recall": round(recall, 4)}
        breadth = math.ceil(breadth * 1.08)


def inverted_lists(task: Task, device: str = "cpu") -> Run:
    """faiss IVF, with the number of lists that promises the shortest build and search."""
    points = task.points

    def build(lists: int) -> Any:
        index = faiss.index_factory(points.shape[1], f"IVF{lists},Flat")
        index.cp.max_points_per_centroid, index.cp.min_points_per_centroid = 40, 1
        index = faiss.index_cpu_to_all_gpus(index, ngpu=1) if device == "cuda" else index
        index.train(points)
        index.add(points)
        return index

    options = []
    for lists in (math.isqrt(len(points)) * factor for factor in (1, 2, 4)):
        building, index = timed(build, lists)
        facts = tune(task, index, index, "nprobe") | {"lists": lists}
        searching = timed(task.search, index, task.queries)[0] * len(points) / len(task.queries)
        options.append((building + searching, facts))
    facts = min(options, key=lambda option: option[0])[1]

    def run() -> tuple[float, dict[str, Any]]:
        building, index = timed(build, facts["lists"])
        index.nprobe = facts["nprobe"]
        return building + timed(task.search, index, points)[0], facts

    return run


def hnsw(task: Task) -> Run:
    def run() -> tuple[float, dict[str, Any]]:
        index = faiss.IndexHNSWFlat(task.points.shape[1], 16)
        index.hnsw.efConstruction = 24  # every row is searched once, so a light build wins
        building = timed(index.add, task.points)[0]
        facts = tune(task, index, index.hnsw, "efSearch")
        return building + timed(task.search, index, task.points)[0], facts

    return run


def descent(task: Task) -> Run:
    """pynndescent, whose breadth is the length of its lists. Runs that fall short do not count."""
    from pynndescent import NNDescent

    length = K + 1

    def lists(points: np.ndarray, length: int) -> np.ndarray:
        return NNDescent(points, n_neighbors=length, low_memory=False).neighbor_graph[0]

    def least_run(task: Task) -> tuple[float, dict[str, Any]]:
        nonlocal length
        while True:
            seconds, ids = timed(lists, task.points, length)
            recall = task.recall(ids[task.rows, : K + 1])
            if recall >= RECALL or length > 60:
                return seconds, {"n_neighbors": length, "recall": round(recall, 4)}
            length = math.ceil(length * 1.08)

    # A tenth of the rows compiles its kernels, and rules out the lengths that are far too short.
    least_run(Task(task.points[: max(len(task.points) // 10, 20_000)]))
    return partial(least_run, task)


PEERS: dict[str, tuple[str, Callable[[Task], Run]]] = {
    "pynndescent": ("pynndescent", descent),
    "ivf": ("faiss IVF", inverted_lists),
    "hnsw": ("faiss HNSW", hnsw),
}


def race(peers: dict[str, Run], repeats: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Return each peer's median seconds, and its facts."""
    runs = {name: [run() for _ in range(repeats)] for name, run in peers.items()}
    medians = {name: statistics.median(run[0] for run in done) for name, done in runs.items()}
    return medians, {name: done[-1][1] for name, done in runs.items()}


def ours(points: np.ndarray, settings: GraphSettings, options: argparse.Namespace) -> Any:
    build = partial(build_graph, settings=settings, job=Job(device=options.device))
    return median_seconds(partial(build, points), options.repeats, partial(build, points[:20_000]))


def knn_row(points: np.ndarray, options: argparse.Namespace) -> None:
    task = Task(points)
    seconds, _ = ours(points, GraphSettings("knn", k=K), options)
    recall = task.recall(nearest_neighbours(points, K, device=options.device)[1][task.rows])
    if options.device == "cuda":
        peers = {"faiss-gpu IVF": inverted_lists(task, "cuda")} | cuvs_peers(task, K, RECALL)
    else:
        peers = {name: make(task) for key, (name, make) in PEERS.items() if key in options.peers}
    times, facts = race(peers, options.repeats)
    report("k-nn graph", seconds, times, shape=points.shape, recall=round(recall, 4), tuned=facts)


def epsilon_row(points: np.ndarray, options: argparse.Namespace) -> None:
    seconds, graph = ours(points, GraphSettings("epsilon", degree=DEGREE), options)
    task = RadiusTask(points, graph.diagnostics["epsilon"])
    degrees = np.diff(graph.weights.indptr)[np.argsort(graph.rows)]
    times, facts = race({"faiss IVF range search": inverted_lists(task)}, options.repeats)
    found = {"recall": round(task.recall(degrees[task.rows] + 1), 4), "tuned": facts}
    found["mean_degree"] = round(graph.diagnostics["mean_degree"], 2)
    report("ε graph", seconds, times, shape=points.shape, **found)


def main() -> None:
    steps, parser = {"knn": knn_row, "epsilon": epsilon_row}, speed_parser(__doc__)
    parser.add_argument("--steps", nargs="+", choices=steps, default=list(steps))
    parser.add_argument(
        "--peers", nargs="+", choices=PEERS, default=list(PEERS), help="of k-nn graphs on the CPU"
    )
    options = parser.parse_args()
    for step in options.steps:
        steps[step](learned_embedding(options.rows)[0], options)


if __name__ == "__main__":
    main()
