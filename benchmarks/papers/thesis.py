"""Tables 6.4, 6.6 and 6.7 of Wauquier (2017), measured beside published, with 20% labelled.

    python -m benchmarks.papers.thesis [--data FOLDER] [--draws 10] [--sets circle digits]

It exits with 1 if MDRL on either graph is more than 0.02 below the thesis on any set.
"""

import argparse
import sys

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.datasets import load
from benchmarks.papers.thesis_graphs import choose_epsilon, choose_k
from mdrl_scale.config import EmbedSettings, GraphSettings, PropagateSettings, TrainerSettings
from mdrl_scale.data.generators import circles
from mdrl_scale.embed import fit_embedding
from mdrl_scale.embed.classes import hold_out
from mdrl_scale.embed.guarantee import guarantee
from mdrl_scale.embed.quality import embedding_quality
from mdrl_scale.embed.scaling import fit_scaling, likely_scaling
from mdrl_scale.graph import build_graph
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.methods import TrainingSet, get_method
from mdrl_scale.propagate import solve
from mdrl_scale.runtime.job import Job

CIRCLES = ("circle", "perturbed1", "perturbed2", "perturbed3")
SETS = (*CIRCLES, "cancer", "ionosphere", "vehicle", "digits")
SPACES = ("thesis", "raw", "selected", "lmnn")
GRAPHS = {"ε graph": choose_epsilon, "k-nn graph": choose_k}
TOLERANCE = 0.02
VIOLATED, OUTSIDE = "violated triplets, %", "rows outside η, %"

PUBLISHED = {
    (VIOLATED, "thesis"): (0, 0, 3.52, 0.23, 4.37, 16.36, 12.25, 1.48),
    (VIOLATED, "raw"): (48.79, 50.63, 40.08, 49.62, 7.16, 39.19, 42.34, 12.16),
    (VIOLATED, "selected"): (48.43, 50.31, 41.43, 48.86, 7.26, 36.75, 41.89, 11.30),
    (VIOLATED, "lmnn"): (48.45, 50.52, 41.21, 49.45, 8.22, 35.89, 34.50, 11.41),
    ("ε graph", "thesis"): (1, 1, 0.95, 0.98, 0.94, 0.81, 0.70, 0.85),
    ("k-nn graph", "thesis"): (1, 0.99, 0.96, 0.98, 0.94, 0.83, 0.71, 0.85),
    ("svm", "thesis"): (1, 1, 0.95, 0.99, 0.94, 0.80, 0.71, 0.85),
    ("extra_trees", "thesis"): (0.99, 1, 0.96, 0.99, 0.94, 0.83, 0.69, 0.83),
    (OUTSIDE, "thesis"): (47.98, None, None, None, None, 98.69, None, None),
}

Figures = dict[tuple[str, str], float]


def one_draw(features: np.ndarray, truth: np.ndarray, seed: int, spaces=SPACES) -> Figures:
    """Each figure is over the unlabelled rows, whose classes serve for nothing else."""
    job, y = Job(seed=seed), hide_labels(truth, share=0.2, seed=seed)
    held_out, hidden = hold_out(y, 0.2, seed), y < 0
    scaled = fit_scaling(features, likely_scaling(features), None, seed).transform(features)
    figures: Figures = {}
    for space in spaces:
        points = features
        if space != "raw":
            inputs = features if space == "selected" else scaled
            settings = EmbedSettings(name=space)
            embedding = fit_embedding(
                inputs, y, settings, TrainerSettings(), job, held_out=held_out
            )
            points = embedding.transform(inputs)
        quality = embedding_quality(points[hidden], truth[hidden])
        figures[VIOLATED, space] = 100 * quality["violated_triplets"]
        for name, choose in GRAPHS.items():
            graph = choose(points, y, held_out, job, GraphSettings(weights="gaussian"))
            figures[name, space] = np.mean(propagated(points, y, graph, job) == truth, where=hidden)
        if space == "thesis":
            training = TrainingSet(points[~hidden], y[~hidden], seed=seed)
            for name in ("svm", "extra_trees"):
                classifier = get_method(name)
                scores = classifier.scores(points, classifier.fit(training))
                figures[name, space] = np.mean(scores.argmax(axis=1) == truth, where=hidden)
            report = guarantee(embedding, scaled, np.where(held_out, -1, y), truth)
            share = report["share_within_eta_thesis"] if report["applies"] else np.nan
            figures[OUTSIDE, space] = 100 * (1 - share)
    return figures


def propagated(points: np.ndarray, y: np.ndarray, settings: GraphSettings, job: Job) -> np.ndarray:
    """The thesis's propagation. A row that no label reaches takes the nearest label."""
    graph = build_graph(points, settings, job)
    method = PropagateSettings(name="thesis")
    result = solve(graph.operator(job), y[graph.rows], int(y.max()) + 1, method, job)
    labels = y[y >= 0][cdist(points, points[y >= 0]).argmin(axis=1)]
    labels[graph.rows[result.reached]] = result.labels[result.reached]
    return labels


def print_tables(results: dict[str, list[Figures]]) -> None:
    for measure in dict.fromkeys(measure for measure, _ in PUBLISHED):
        digits = 1 if "%" in measure else 3
        print(f"\n| {measure} | {' | '.join(results)} |\n|---|{'---|' * len(results)}")
        for space in SPACES:
            if (measure, space) in PUBLISHED:
                figures = [PUBLISHED[measure, space][SETS.index(name)] for name in results]
                cells = ["" if figure is None else f"{figure:g}" for figure in figures]
                print(f"| {space}, published | {' | '.join(cells)} |")
            if (measure, space) in next(iter(results.values()))[0]:
                columns = [[draw[measure, space] for draw in draws] for draws in results.values()]
                print(f"| {space} | {' | '.join(summary(each, digits) for each in columns)} |")


def summary(values: list[float], digits: int) -> str:
    """Mean ± standard deviation; with the number of draws, if some have no figure."""
    known = np.array(values)[~np.isnan(values)]
    if len(known) == 0:
        return "no η"
    text = f"{known.mean():.{digits}f} ± {known.std():.{digits}f}"
    return text if len(known) == len(values) else f"{text} ({len(known)})"


def shortfalls(results: dict[str, list[Figures]]) -> list[str]:
    return [
        f"{name} on the {graph}"
        for name, draws in results.items()
        for graph in GRAPHS
        if np.mean([draw[graph, "thesis"] for draw in draws])
        < PUBLISHED[graph, "thesis"][SETS.index(name)] - TOLERANCE
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", help="a local folder of data sets; see docs/reference/datasets.md"
    )
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options = parser.parse_args()
    if options.draws < 1:
        parser.error("--draws must be at least 1")
    real = {name: load(name, options.data) for name in options.sets if name not in CIRCLES}
    results: dict[str, list[Figures]] = {}
    for name in options.sets:
        print(f"Running {name}", file=sys.stderr, flush=True)
        results[name] = [
            one_draw(*(real.get(name) or circles(CIRCLES.index(name), 500, seed)), seed)
            for seed in range(options.draws)
        ]
    print_tables(results)
    if missed := shortfalls(results):
        sys.exit(f"More than {TOLERANCE} below the thesis: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
