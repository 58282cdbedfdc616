"""The default on 1,000 classes that can be told apart, beside nearest centroid and a linear probe.

python -m benchmarks.many_classes [--rows 1000000]

A class is a round Gaussian in 64 features, and has five labels. In a second set, eight directions
also hold loud noise that says nothing of the class.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.growth import command
from benchmarks.timing import arrays_folder, report
from mdrl_scale.data.rows import blocks
from mdrl_scale.labels.splits import hide_labels

CLASSES, WIDTH, LABELS = 1000, 64, 5
NOISES = {"round": 0.0, "loud": 4.0}


def clusters(rows: int, noise: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, labels with -1 for hidden, and the truth."""
    random = np.random.default_rng(seed)
    centres = 0.65 * random.standard_normal((CLASSES, WIDTH), np.float32)
    directions = np.linalg.qr(random.standard_normal((WIDTH, 8), np.float32)).Q.T
    truth = random.permutation(rows) % CLASSES
    features = centres[truth] + random.standard_normal((rows, WIDTH), np.float32)
    features += noise * random.standard_normal((rows, 8), np.float32) @ directions
    return features, hide_labels(truth, per_class=LABELS, seed=seed), truth


def peer_accuracies(folder: Path) -> dict[str, float]:
    features, y, truth = (np.load(folder / f"{n}.npy") for n in ("features", "labels", "truth"))
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    found = {}
    for name, peer in {"nearest centroid": NearestCentroid(), "linear probe": probe}.items():
        peer.fit(features[y >= 0], y[y >= 0])
        labels = [peer.predict(features[span]) for span in blocks(slice(0, len(y)), CLASSES)]
        found[name] = round(float((np.concatenate(labels) == truth)[y < 0].mean()), 4)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    for name, noise in NOISES.items():
        folder = arrays_folder(f"classes-{name}-{rows}", partial(clusters, rows, noise))
        found, target = command(folder), "8 GB, and more accurate than both"
        report(
            f"1,000 {name} classes", found["wall"], {}, target, **found, **peer_accuracies(folder)
        )


if __name__ == "__main__":
    main()
