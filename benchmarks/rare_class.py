"""Recall of a rare class among large ones, beside extra trees and the Bayes rule.

python -m benchmarks.rare_class [--rows 300000] [--width 16] [--share 0.001] [--draws 3]

Every class is a round Gaussian, and all centres are equally far apart. The four large classes have
1,000 random labels between them, and the rare one has ten.
"""

import argparse
import time

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from mdrl_scale import MDRLClassifier

LARGE, LABELS, RARE_LABELS = 4, 1000, 10
RARE = LARGE  # its class number
APART = 5.45  # deviations, at which the Bayes rule finds 87% of a class of 0.1%


def gaussians(
    rows: int, width: int, share: float, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return features, labels with -1 for hidden, the truth, and the Bayes rule's labels."""
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(random.standard_normal((width, LARGE + 1)))[0].T
    centres = (APART / np.sqrt(2) * axes).astype(np.float32)
    shares = np.append(np.full(LARGE, (1 - share) / LARGE), share)
    truth = random.choice(LARGE + 1, rows, p=shares)
    features = centres[truth] + random.standard_normal((rows, width), np.float32)
    y = np.full(rows, -1)
    for among, count in (truth != RARE, LABELS), (truth == RARE, RARE_LABELS):
        drawn = random.choice(np.flatnonzero(among), count, replace=False)
        y[drawn] = truth[drawn]
    return features, y, truth, (features @ centres.T + np.log(shares)).argmax(axis=1)


def measures(labels: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    right = labels == truth
    return {
        "recall": right[truth == RARE].mean(),
        "precision": right[labels == RARE].sum() / max((labels == RARE).sum(), 1),
        "accuracy": right.mean(),
    }


def one_draw(rows: int, width: int, share: float, seed: int) -> dict[str, dict[str, float]]:
    features, y, truth, ideal = gaussians(rows, width, share, seed)
    hidden, started = y < 0, time.process_time()
    model = MDRLClassifier(random_state=seed).fit(features, y)
    seconds = time.process_time() - started
    trees = ExtraTreesClassifier(200, random_state=seed).fit(features[~hidden], y[~hidden])
    found = {
        "the default": model.transduction_[hidden],
        "extra trees": trees.predict(features[hidden]),
        "Bayes rule": ideal[hidden],
    }
    results = {name: measures(labels, truth[hidden]) for name, labels in found.items()}
    missed = (truth == RARE) & (model.transduction_ != RARE)
    results["the default"]["misses accepted"] = model.accept_[missed].sum() / max(missed.sum(), 1)
    print(f"draw {seed}, {seconds:.0f} CPU s: {_shown(results['the default'])}", flush=True)
    return results


def _shown(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {100 * value:.2f}%" for name, value in figures.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--share", type=float, default=0.001)
    parser.add_argument("--draws", type=int, default=3)
    given = parser.parse_args()
    draws = [one_draw(given.rows, given.width, given.share, seed) for seed in range(given.draws)]
    for name, figures in draws[0].items():
        means = {key: float(np.mean([one[name][key] for one in draws])) for key in figures}
        print(f"{name}: {_shown(means)}")


if __name__ == "__main__":
    main()
