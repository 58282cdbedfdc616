"""The default on a given graph, with wrong labels, with suggested labels and on new rows.

python -m benchmarks.workflow cora wrong_labels suspects suggestions new_rows sheets
"""

import argparse
import csv
import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks.accuracy import default_labels
from benchmarks.cases import Case
from benchmarks.datasets import load_cora
from mdrl_scale import MDRLClassifier
from mdrl_scale.config import Config
from mdrl_scale.runtime.job import Job
from mdrl_scale.tasks import run_task


def accuracy(features: np.ndarray, y: np.ndarray, truth: np.ndarray, seed: int) -> float:
    return (MDRLClassifier(random_state=seed).fit(features, y).transduction_ == truth)[y < 0].mean()


def flipped(y: np.ndarray, share: float, seed: int) -> np.ndarray:
    random, classes, labelled = np.random.default_rng(seed), y.max() + 1, np.flatnonzero(y >= 0)
    rows = random.choice(labelled, round(share * len(labelled)), replace=False)
    noisy = y.copy()
    noisy[rows] = (y[rows] + random.integers(1, classes, len(rows))) % classes
    return noisy


def reviewed(features: np.ndarray, y: np.ndarray, seed: int, *reasons: str) -> list[int]:
    """The rows that the main job lists in review.csv for those reasons."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/features.npy", features)
        np.save(f"{folder}/labels.npy", y)
        data = {"path": f"{folder}/features.npy", "labels": f"{folder}/labels.npy"}
        run_task(Config.from_dict({"data": data, "output": folder, "seed": seed}), Job(seed=seed))
        with Path(folder, "review.csv").open(newline="") as file:
            return [int(row["id"]) for row in csv.DictReader(file) if row["reason"] in reasons]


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


def sheets(seed: int) -> dict[str, float]:
    return {"accuracy": accuracy(*Case("sheets", 100).draw(seed), seed)}


def wrong_labels(seed: int) -> dict[str, float]:
    case = Case("digits", 0.2)
    features, y, truth = case.draw(seed)
    clean = (default_labels(case, seed) == truth)[y < 0].mean()
    noisy = accuracy(features, flipped(y, 0.2, seed), truth, seed)
    return {"clean": clean, "20% flipped": noisy, "fall": clean - noisy}


def suspects(seed: int) -> dict[str, float]:
    features, y, _ = Case("digits", 0.2).draw(seed)
    noisy = flipped(y, 0.1, seed)
    wrong = np.flatnonzero(noisy != y)
    listed = reviewed(features, noisy, seed, "suspect_label")[: len(wrong)]
    return {"flipped labels among as many suspects": np.isin(wrong, listed).mean()}


def suggestions(seed: int) -> dict[str, float]:
    errors = {}
    for name in ("digits", "mnist_5k"):
        features, start, truth = Case(name, 2).draw(seed)
        suggested, random = start.copy(), start.copy()
        for _ in range(5):
            rows = reviewed(features, suggested, seed, "unknown_group", "label_next")[:20]
            suggested[rows] = truth[rows]
        rows = np.random.default_rng(seed).choice(np.flatnonzero(start < 0), 100, replace=False)
        random[rows] = truth[rows]
        for kind, y in (("suggested", suggested), ("random", random)):
            errors[f"{name} error, {kind}"] = 1 - accuracy(features, y, truth, seed)
    return errors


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
    studies = {f.__name__: f for f in (cora, sheets, wrong_labels, suspects, suggestions, new_rows)}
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
