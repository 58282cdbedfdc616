"""The default beside a linear probe, on an .npz with embeddings `X` and their labels `truth`.

python -m benchmarks.embeddings FILE.npz --per-class 5
"""

import argparse
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from benchmarks.accuracy import calibration_error
from mdrl_scale import MDRLClassifier


def draw(truth: np.ndarray, per_class: int, seed: int) -> np.ndarray:
    random, y = np.random.default_rng(seed), np.full(len(truth), -1)
    for code in np.unique(truth):
        y[random.permutation(np.flatnonzero(truth == code))[:per_class]] = code
    return y


def probe_labels(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    points = normalize(X - X.mean(axis=0))
    return LogisticRegression(C=30, max_iter=1000).fit(points[y >= 0], y[y >= 0]).predict(points)


def run(X: np.ndarray, truth: np.ndarray, y: np.ndarray, seed: int) -> list[float]:
    started = time.process_time()
    model = MDRLClassifier(random_state=seed).fit(X, y)
    seconds, right = time.process_time() - started, (model.transduction_ == truth)[y < 0]
    ours, probe = 100 * right.mean(), 100 * (probe_labels(X, y) == truth)[y < 0].mean()
    error = calibration_error(model.label_distributions_.max(1)[y < 0], right)
    return [ours, probe, ours - probe, error, seconds]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--per-class", type=int, required=True, help="labels of each class")
    parser.add_argument("--draws", type=int, default=3)
    arguments = parser.parse_args(argv)
    warnings.simplefilter("ignore")
    with np.load(arguments.file) as stored:
        if not {"X", "truth"} <= set(stored):
            parser.error(f"{arguments.file} must hold X and truth, and has {', '.join(stored)}")
        X, truth = stored["X"].astype(np.float32), np.unique(stored["truth"], False, True)[1]
    if arguments.draws < 1 or not 0 < arguments.per_class < np.bincount(truth).max():
        parser.error("--draws and --per-class must be at least 1, and leave rows to score")

    line = "| {} | {:.1f} | {:.1f} | {:+.1f} | {:.3f} | {:.1f} |"
    print("| Draw | default | linear probe | lead | calibration error | CPU s |")
    print("|---" * 6 + "|")
    rows = []
    for seed in range(arguments.draws):
        rows.append(run(X, truth, draw(truth, arguments.per_class, seed), seed))
        print(line.format(seed, *rows[-1]), flush=True)
    print(line.format("**Mean**", *np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
