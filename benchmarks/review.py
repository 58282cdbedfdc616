"""Unknown classes, audits, accepted rows, balanced decisions and suspect labels.

python -m benchmarks.review STUDY FILE... [--per-class 10 | --labels 150] [--draws 3]

A file is an .npz with embeddings `X` and their `truth`, or a Parquet table with a column `truth`.
"""

import argparse
import logging
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks.embeddings import draw
from benchmarks.jobs import review_lines, run_job
from mdrl_scale import MDRLClassifier
from mdrl_scale.predictions import NEVER
from mdrl_scale.trust.acceptance import Checked

Figures = dict[str, float]
_HIDDEN, _AUDITS, _ANSWERS, _PRECISION = 1 / 7, 200, 300, 0.95


@dataclass(frozen=True)
class Task:
    X: Any
    truth: np.ndarray
    y: np.ndarray
    seed: int
    arguments: argparse.Namespace

    def run(self, folder: str, *answers: Path) -> tuple[dict, pd.DataFrame, list[dict]]:
        """Return the job's metrics, predictions and review."""
        if isinstance(self.X, np.ndarray):
            np.save(path := f"{folder}/rows.npy", self.X)
        else:
            self.X.to_parquet(path := f"{folder}/rows.parquet")
        np.save(f"{folder}/labels.npy", self.y)
        data = {"path": path, "labels": [f"{folder}/labels.npy", *map(str, answers)]}
        metrics = run_job(folder, self.seed, data=data)
        return metrics, pd.read_parquet(f"{folder}/predictions.parquet"), review_lines(folder)

    def answer(self, folder: str, review: list[dict], reasons: Sequence[str]) -> Path:
        asked = [one for one in review if one["reason"] in reasons]
        lines = "".join(
            f"{r['id']},{r['reason']},{self.truth[int(r['id'])]},{r['draw']}\n" for r in asked
        )
        (path := Path(folder, "answers.csv")).write_text("id,reason,label,draw\n" + lines)
        return path

    def accuracy(self, found: pd.DataFrame) -> float:
        return (found["label"] == self.truth)[found["source"] != "given"].mean()


def hidden(task: Task) -> Figures:
    """Successive draws hide different classes, until each has had its turn."""
    count = round(_HIDDEN * (classes := task.truth.max() + 1))
    turn = np.arange(task.seed * count, (task.seed + 1) * count) % classes
    lost = np.isin(task.truth, np.random.default_rng(0).permutation(classes)[turn])
    task = replace(task, y=np.where(lost, -1, task.y))
    with tempfile.TemporaryDirectory() as folder:
        metrics, found, review = task.run(folder)
        reasons = "unknown_group", "label_next"
        _, after, _ = task.run(folder, task.answer(folder, review, reasons))
    rows = [int(one["id"]) for one in review if one["reason"] in reasons]
    others = task.y < 0
    return {
        "AUROC": roc_auc_score(lost[others], found["novelty"][others]),
        "warned": metrics["unknown"]["share"] > 0,
        "hidden flagged": found["unknown"][lost].mean(),
        "others flagged": found["unknown"][others & ~lost].mean(),
        "share": metrics["unknown"]["share"],
        "true share": lost[others].mean(),
        "estimate": metrics["estimated_accuracy"] or np.nan,
        "accuracy": task.accuracy(found),
        "classes reviewed": len(set(task.truth[rows][lost[rows]])) / count,
        "accuracy after": task.accuracy(after),
        "hidden right after": (after["label"] == task.truth)[lost].mean(),
    }


def complete(task: Task) -> Figures:
    """No class is hidden."""
    model = MDRLClassifier(random_state=task.seed).fit(task.X, task.y)
    unknown = model.metrics_["unknown"]
    return {"flagged": unknown["flagged_share"], "warned": unknown["share"] > 0}


def new_rows(task: Task) -> Figures:
    """A fifth of the unlabelled rows are new, and so are those of --foreign."""
    new = (task.y < 0) & (np.random.default_rng(task.seed).random(len(task.y)) < 0.2)
    model = MDRLClassifier(random_state=task.seed).fit(task.X[~new], task.y[~new])
    foreign = load(task.arguments.foreign, None)[0]
    return {
        "own": model.is_unknown(task.X[new]).mean(),
        "foreign": model.is_unknown(foreign).mean(),
    }


def one_pass(task: Task) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        _, before, review = task.run(folder)
        answers = task.answer(folder, review, ["unknown_group", "label_next", "audit"])
        metrics, found, _ = task.run(folder, answers)
    accuracy, (low, high) = task.accuracy(found), metrics["estimated_accuracy_interval"]
    still_open = found["source"] != "given"
    return {
        "accuracy": accuracy,
        "error": metrics["estimated_accuracy"] - accuracy,
        "absolute error": abs(metrics["estimated_accuracy"] - accuracy),
        "interval holds": low <= accuracy <= high,
        "error of cross-validation": (metrics["held_out_accuracy"] or np.nan) - accuracy,
        "gain": accuracy - (before["label"] == task.truth)[still_open].mean(),
        "estimated gain": metrics["passes"][-1]["gain"],
    }


def accept(task: Task) -> Figures:
    """Nothing learns from an audit, so one fit serves for all of them."""
    model = MDRLClassifier(random_state=task.seed).fit(task.X, task.y)
    rows, acceptance = task.y < 0, model.model_.acceptance
    right = (model.transduction_ == task.truth)[rows]
    confidence = model.label_distributions_.max(axis=1)[rows].astype(np.float32)
    standing = np.where(model.unknown_[rows], NEVER, confidence)
    missed, kept, random = [], [], np.random.default_rng(task.seed)
    for _ in range(_AUDITS):
        asked = random.permutation(len(right)) < _ANSWERS
        audit = Checked(standing[asked], right[asked], np.ones(_ANSWERS))
        taken = replace(acceptance, audit=audit).threshold(_PRECISION).passes(standing) & ~asked
        missed.append(taken.any() and right[taken].mean() < _PRECISION)
        kept.append(taken.sum() / (~asked).sum())
    precisions = np.cumsum(right[np.argsort(-confidence)]) / np.arange(1, len(right) + 1)
    best = np.flatnonzero(precisions >= _PRECISION).max(initial=0) / len(right)
    unaudited = model.accept_[rows]
    return {
        "missed": np.mean(missed),
        "accepted": np.mean(kept),
        "best in hindsight": best,
        "share of the best": np.mean(kept) / best if best else np.nan,
        "accepted with no audit": unaudited.mean(),
        "its precision": right[unaudited].mean() if unaudited.any() else np.nan,
    }


def balanced(task: Task) -> Figures:
    model = MDRLClassifier(objective="balanced", random_state=task.seed).fit(task.X, task.y)
    table, known = pd.DataFrame(task.X), task.y >= 0
    numbers = table.select_dtypes("number").astype(float)
    numbers = ((numbers - numbers.mean()) / (numbers.std() + 1e-9)).fillna(0)
    others = table.drop(columns=numbers.columns).astype(str)
    Z = np.hstack([numbers, *([pd.get_dummies(others)] if others.shape[1] else [])]).astype(float)
    peer = LogisticRegression(class_weight="balanced", max_iter=1000).fit(Z[known], task.y[known])
    found = model.transduction_, peer.predict(Z), model.label_distributions_.argmax(axis=1)
    ours, theirs, plain = (
        balanced_accuracy_score(task.truth[~known], one[~known]) for one in found
    )
    return {"ours": ours, "logistic": theirs, "lead": ours - theirs, "objective=accuracy": plain}


def flipped(y: np.ndarray, share: float, seed: int) -> np.ndarray:
    random, classes, labelled = np.random.default_rng(seed), y.max() + 1, np.flatnonzero(y >= 0)
    rows = random.choice(labelled, round(share * len(labelled)), replace=False)
    noisy = y.copy()
    noisy[rows] = (y[rows] + random.integers(1, classes, len(rows))) % classes
    return noisy


def suspects(task: Task) -> Figures:
    def listed(y: np.ndarray) -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            review = replace(task, y=y).run(folder)[2]
        rows = [int(one["id"]) for one in review if one["reason"] == "suspect_label"]
        return np.isin(np.arange(len(y)), rows)

    noisy = flipped(task.y, 0.1, task.seed)
    clean, found, wrong = listed(task.y), listed(noisy), noisy != task.y
    return {
        "clean listed": clean[task.y >= 0].mean(),
        "flips listed": found[wrong].mean(),
        "others listed": found[~wrong & (task.y >= 0)].mean(),
    }


def load(path: Path, rows: int | None) -> tuple[Any, np.ndarray]:
    if path.suffix == ".npz":
        with np.load(path) as stored:
            X, truth = stored["X"][:rows].astype(np.float32), stored["truth"][:rows]
    else:
        X = pd.read_parquet(path)[:rows]
        truth = X.pop("truth")
    return X, np.unique(truth, return_inverse=True)[1]


def labels(truth: np.ndarray, arguments: argparse.Namespace, seed: int) -> np.ndarray:
    if arguments.labels is None:
        return draw(truth, arguments.per_class, seed)
    drawn = np.random.default_rng(seed).permutation(len(truth)) < arguments.labels
    return np.where(drawn, truth, -1)


def main(argv: Sequence[str] | None = None) -> None:
    every = hidden, complete, new_rows, one_pass, accept, balanced, suspects
    studies: dict[str, Callable[[Task], Figures]] = {study.__name__: study for study in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--per-class", type=int, default=10, help="labels of each class")
    parser.add_argument("--labels", type=int, help="or so many, drawn at random")
    parser.add_argument("--rows", type=int, help="the first of each file")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--foreign", type=Path, help="new_rows: embeddings from another domain")
    arguments = parser.parse_args(argv)
    if arguments.study == "new_rows" and arguments.foreign is None:
        parser.error("new_rows needs --foreign")
    found = []
    for path in arguments.files:
        X, truth = load(path, arguments.rows)
        for seed in range(arguments.seed, arguments.seed + arguments.draws):
            task = Task(X, truth, labels(truth, arguments, seed), seed, arguments)
            found.append(studies[arguments.study](task))
            show(f"{path.stem}, draw {seed}", found[-1:])
        show(f"{path.stem}, mean", found[-arguments.draws :])
    show("all", found)


def show(name: str, found: list[Figures]) -> None:
    means = pd.DataFrame(found).astype(float).mean()
    print(f"{name}:", "; ".join(f"{k} {100 * v:.1f}" for k, v in means.items()), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("mdrl_scale").setLevel(logging.ERROR)
    main()
