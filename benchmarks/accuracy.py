"""The default beside six peers, on the same draws of labels, with its calibration.

python -m benchmarks.accuracy table
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.accuracy_peers import Peers
from benchmarks.cases import TABLE, Case
from benchmarks.timing import OUT
from mdrl_scale import MDRLClassifier
from mdrl_scale.store import atomic_file, write_json


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 15) -> float:
    cells = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(cells, confidence - right)).sum() / len(right))


def run_default(case: Case, seed: int) -> dict:
    features, y, truth = case.draw(seed)
    started = time.perf_counter()
    model = MDRLClassifier(random_state=seed).fit(features, y)
    right = (model.transduction_ == truth)[y < 0]
    with atomic_file(result_file(case, seed, "default").with_suffix(".npy")) as partial:
        np.save(partial, model.transduction_)
    return {
        "accuracy": right.mean(),
        "labels": (y >= 0).sum(),
        "calibration_error": calibration_error(model.label_distributions_.max(1)[y < 0], right),
        "interval": model.metrics_["estimated_accuracy_interval"],
        "chosen": model.metrics_["chosen"]["summary"],
        "seconds": time.perf_counter() - started,
    }


def result_file(case: Case, seed: int, who: str) -> Path:
    return OUT / "accuracy" / f"{case.data}-{case.labels:g}-{seed}-{who}.json"


def default_labels(case: Case, seed: int) -> np.ndarray:
    measure([case], range(seed, seed + 1), ["default"])
    return np.load(result_file(case, seed, "default").with_suffix(".npy"))


def measure(cases: list[Case], seeds: range, who: list[str]) -> None:
    """Each result is kept in `out/accuracy`, so a stopped benchmark goes on where it was."""
    peers = None
    for case in cases:
        for seed in seeds:
            if "peers" in who and not result_file(case, seed, "peers").exists():
                features, y, truth = case.draw(seed)
                if peers is None or peers.features is not features:
                    peers = Peers(features)
                scores = {
                    name: (got == truth)[y < 0].mean() for name, got in peers.labels(y).items()
                }
                write_json(result_file(case, seed, "peers"), scores)
            if "default" in who and not result_file(case, seed, "default").exists():
                write_json(result_file(case, seed, "default"), run_default(case, seed))


def show(cases: list[Case], seeds: range) -> None:
    leads, judged = [], []
    for case in cases:
        ours, theirs = (
            [json.loads(result_file(case, seed, who).read_text()) for seed in seeds]
            for who in ("default", "peers")
        )
        peers = {name: 100 * np.mean([draw[name] for draw in theirs]) for name in theirs[0]}
        if not leads:
            print("| Set, labels | " + " | ".join(peers) + " | default | lead |")
            print("|---" * (len(peers) + 3) + "|")
        accuracies = 100 * np.array([draw["accuracy"] for draw in ours])
        leads.append(accuracies.mean() - max(peers.values()))
        cells = " | ".join(f"{accuracy:.1f}" for accuracy in peers.values())
        spread = f"{accuracies.mean():.1f} ± {accuracies.std():.1f}"
        print(f"| {case} | {cells} | {spread} | {leads[-1]:+.1f} |")
        judged += [draw for draw in ours if draw["labels"] >= 100]
    print(f"\nLead over each row's best peer: mean {np.mean(leads):+.2f}, least {min(leads):+.2f}")
    if judged:
        inside = [draw["interval"][0] <= draw["accuracy"] <= draw["interval"][1] for draw in judged]
        error = np.mean([draw["calibration_error"] for draw in judged])
        print(
            f"With 100 labels or more: calibration error {error:.3f}; "
            f"true accuracy inside the interval in {sum(inside)} of {len(inside)} runs"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", choices=["table"])
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--only", default="", help="just the rows whose name holds this")
    parser.add_argument(
        "--who", nargs="+", choices=["peers", "default"], default=["peers", "default"]
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = [case for case in TABLE if arguments.only in str(case)]
    measure(cases, range(arguments.draws), arguments.who)
    if len(arguments.who) == 2:
        show(cases, range(arguments.draws))


if __name__ == "__main__":
    main()
