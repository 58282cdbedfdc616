"""The default on a given graph, with suggested labels and on new rows.

python -m benchmarks.workflow cora suggestions new_rows
"""

import argparse
import logging
import tempfile
import warnings

import numpy as np

from benchmarks.accuracy import default_labels
from benchmarks.cases import Case
from benchmarks.datasets import load_cora
from benchmarks.jobs import review_lines, run_job, saved
from mdrl_scale import MDRLClassifier


def accuracy(features: np.ndarray, y: np.ndarray, truth: np.ndarray, seed: int) -> float:
    return (MDRLClassifier(random_state=seed).fit(features, y).transduction_ == truth)[y < 0].mean()


def suggested_rows(features: np.ndarray, y: np.ndarray, seed: int) -> list[int]:
    """Return the rows that the job asks to have labelled next."""
    with tempfile.TemporaryDirectory() as folder:
        run_job(folder, seed, data=saved(folder, path=features, labels=y))
        lines = review_lines(folder)
    return [int(one["id"]) for one in lines if one["reason"] in ("unknown_group", "label_next")]


def cora(seed: int) -> dict[str, float]:
    features, edges, truth, split = load_cora(None)
    model = MDRLClassifier(random_state=seed).fit(
        features, np.where(split == "train", truth, -1), edges
    )
    right = model.transduction_ == truth
    return {
        "test rows": right[split == "test"].mean(),
        "all unlabelled": right[split != "train"].mean(),
    }


def suggestions(seed: int) -> dict[str, float]:
    features, start, truth = Case("mnist_5k", 2).draw(seed)
    suggested, random = start.copy(), start.copy()
    for _ in range(5):
        rows = suggested_rows(features, suggested, seed)[:20]
        suggested[rows] = truth[rows]
    drawn = np.random.default_rng(seed).choice(np.flatnonzero(start < 0), 100, replace=False)
    random[drawn] = truth[drawn]
    return {
        "error, suggested": 1 - accuracy(features, suggested, truth, seed),
        "error, random": 1 - accuracy(features, random, truth, seed),
    }


def new_rows(seed: int) -> dict[str, float]:
    case = Case("fashion_mnist", 100)
    features, y, truth = case.draw(seed)
    rows = np.random.default_rng(seed).choice(np.flatnonzero(y < 0), len(y) // 5, replace=False)
    new = np.isin(np.arange(len(y)), rows)
    inside = default_labels(case, seed)[new]
    outside = MDRLClassifier(random_state=seed).fit(features[~new], y[~new]).predict(features[new])
    return {
        "in the graph": (inside == truth[new]).mean(),
        "as new rows": (outside == truth[new]).mean(),
    }


def main() -> None:
    studies = {f.__name__: f for f in (cora, suggestions, new_rows)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--draws", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.getLogger("mdrl_scale").setLevel(logging.ERROR)
    for name in arguments.studies:
        draws = [studies[name](seed) for seed in range(arguments.draws)]
        for figure in draws[0]:
            values = 100 * np.array([draw[figure] for draw in draws])
            print(f"{name}: {figure}: {values.mean():.2f} ± {values.std():.2f}", flush=True)


if __name__ == "__main__":
    main()
