"""Several labels a row, and numbers, beside supervised models on the same labels.

python -m benchmarks.targets multilabel FILE ... [--labels 1000]
python -m benchmarks.targets regression FILE ... [--rows 3000] [--labels 200]

A file is a Parquet table with the column `truth`. Its features are the column `text`, which is
embedded once, or else all the others. The name `diabetes` stands for scikit-learn's table.
"""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import average_precision_score, f1_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler, scale
from sklearn.svm import SVR

from benchmarks.clusters import embedded
from mdrl_scale import MDRLClassifier, MDRLRegressor

_THRESHOLDS = np.linspace(0.02, 0.7, 35)


def load(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the features, and a number or a line of 0 and 1 for each row."""
    if name == "diabetes":
        X, truth = datasets.load_diabetes(return_X_y=True)
        return pd.DataFrame(X).add_prefix("x"), truth
    table = pd.read_parquet(name)
    cells = table.pop("truth")
    several = isinstance(cells.iloc[0], np.ndarray)
    truth = MultiLabelBinarizer().fit_transform(cells) if several else cells.to_numpy(float)
    if "text" in table:
        table = pd.DataFrame(embedded(table["text"].tolist())).add_prefix("x")
    return table, truth


def logistic_peer(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> dict[str, Any]:
    """One against the rest: its probabilities for `new`, and its labels by two kinds of threshold.

    The thresholds and the penalty, for micro and for macro precision, are cross-validated.
    """

    def model(penalty: float) -> OneVsRestClassifier:
        return OneVsRestClassifier(LogisticRegression(C=penalty, max_iter=2000))

    folds = KFold(5, shuffle=True, random_state=0)
    tried = {
        penalty: cross_val_predict(model(penalty), X, y, cv=folds, method="predict_proba")
        for penalty in 10 ** np.arange(-2, 2.5, 0.5)
    }

    def best(average: str) -> tuple[np.ndarray, np.ndarray]:
        penalty = max(tried, key=lambda c: average_precision_score(y, tried[c], average=average))
        return model(penalty).fit(X, y).predict_proba(new), tried[penalty]

    found, held_out = best("micro")

    def tuned(average: str | None) -> np.ndarray:
        scores = [f1_score(y, held_out >= t, average=average, zero_division=0) for t in _THRESHOLDS]
        return found >= _THRESHOLDS[np.argmax(scores, axis=0)]

    return {"probabilities": [found, best("macro")[0]], "labels": [tuned("micro"), tuned(None)]}


def multilabel(X: pd.DataFrame, truth: np.ndarray, labels: int, seed: int) -> dict[str, float]:
    """The peer gets the better of its two kinds of threshold, and of its two penalties."""
    y, points, hidden = truth.copy(), X.to_numpy(), truth[labels:]
    y[labels:] = -1
    start = time.process_time()
    peer = logistic_peer(points[:labels], y[:labels], points[labels:])
    middle = time.process_time()
    ours = MDRLClassifier(random_state=seed).fit(points, y)

    def f1(found: np.ndarray) -> float:
        return 100 * f1_score(hidden, found, average="micro")

    return {
        "micro-F1": f1(ours.transduction_[labels:]),
        "peer's micro-F1": max(map(f1, peer["labels"])),
        "estimated": 100 * ours.metrics_["estimated_micro_f1"],
        "mAP": 100 * average_precision_score(hidden, ours.label_distributions_[labels:]),
        "peer's mAP": 100 * max(average_precision_score(hidden, p) for p in peer["probabilities"]),
        "CPU s": time.process_time() - middle,
        "peer's CPU s": middle - start,
    }


def regression_peers(seed: int) -> dict[str, Any]:
    grid = {"C": [0.3, 1, 3, 10, 30, 100], "gamma": 10 ** np.arange(-2.5, 0.5, 0.5)}
    kernel = GridSearchCV(SVR(), grid, scoring="neg_mean_squared_error")
    return {
        "ridge": RidgeCV(np.logspace(-3, 3, 13)),
        "extra trees": ExtraTreesRegressor(300, random_state=seed),
        "boosted trees": GradientBoostingRegressor(
            n_estimators=300, learning_rate=0.05, subsample=0.8, random_state=seed
        ),
        "kernel": TransformedTargetRegressor(kernel, transformer=StandardScaler()),
    }


def regression(X: pd.DataFrame, truth: np.ndarray, labels: int, seed: int) -> dict[str, float]:
    """Errors are root mean squares."""
    y, hidden = np.where(np.arange(len(X)) < labels, truth, np.nan), truth[labels:]
    points = pd.get_dummies(X).astype(float)
    points, start = scale(points.fillna(points.median())), time.process_time()
    errors = {
        name: root_mean_squared_error(
            hidden, peer.fit(points[:labels], y[:labels]).predict(points[labels:])
        )
        for name, peer in regression_peers(seed).items()
    }
    middle = time.process_time()
    ours = MDRLRegressor(random_state=seed).fit(X, y)
    low, high = ours.intervals_[labels:].T
    return {
        "error": root_mean_squared_error(hidden, ours.transduction_[labels:]),
        **errors,
        "% in interval": 100 * np.mean((low <= hidden) & (hidden <= high)),
        "CPU s": time.process_time() - middle,
        "peers' CPU s": middle - start,
    }


def measure(name: str, options: argparse.Namespace) -> dict[str, float]:
    """Return means over the draws. Each shuffles the rows, and labels the first ones."""
    (X, truth), draws = load(name), []
    study, rows, labels = STUDIES[options.target]
    for seed in range(options.first_seed, options.first_seed + options.draws):
        order = np.random.default_rng(seed).permutation(len(X))[: options.rows or rows]
        drawn = X.iloc[order].reset_index(drop=True)
        draws.append(study(drawn, truth[order], options.labels or labels, seed))
    means = pd.DataFrame(draws).mean().to_dict()
    if study is regression:
        means["÷ best peer"] = means["error"] / min(means[peer] for peer in regression_peers(0))
    return means


STUDIES = {"multilabel": (multilabel, None, 1000), "regression": (regression, 3000, 200)}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=STUDIES)
    parser.add_argument("files", nargs="+")
    for name, default in ("rows", None), ("labels", None), ("draws", 3), ("first-seed", 0):
        parser.add_argument(f"--{name}", type=int, default=default)
    warnings.filterwarnings("ignore", "Label not")  # a rare label is missing from a peer's fold
    options, rows = parser.parse_args(argv), []
    for name in options.files:
        rows.append(row := measure(name, options))
        if len(rows) == 1:
            print(f"| Data | {' | '.join(row)} |\n{'|---' * (len(row) + 1)}|")
        figures = " | ".join(f"{value:.4g}" for value in row.values())
        print(f"| {Path(name).stem} | {figures} |", flush=True)
    if options.target == "regression":
        print(f"Geometric mean: {gmean([row['÷ best peer'] for row in rows]):.3f}")


if __name__ == "__main__":
    main()
