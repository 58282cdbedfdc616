"""The default on 1,000 classes that can be told apart, beside nearest centroid and a linear probe.

python -m benchmarks.many_classes [--rows 1000000]

A class is a round Gaussian in 64 features, and has five labels.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.jobs import command, saved
from benchmarks.timing import OUT, report
from mdrl_scale.data.rows import blocks
from mdrl_scale.labels.splits import hide_labels

CLASSES, WIDTH, LABELS = 1000, 64, 5


def clusters(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return features, labels with -1 for hidden, and the truth."""
    random = np.random.default_rng(0)
    centres = 0.65 * random.standard_normal((CLASSES, WIDTH), np.float32)
    random.standard_normal((WIDTH, 8), np.float32)  # the published figures need this stream
    truth = random.permutation(rows) % CLASSES
    features = centres[truth] + random.standard_normal((rows, WIDTH), np.float32)
    return features, hide_labels(truth, per_class=LABELS), truth


def peer_accuracies(features: np.ndarray, y: np.ndarray, truth: np.ndarray) -> dict[str, float]:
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
    features, y, truth = clusters(parser.parse_args().rows)
    OUT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=OUT) as folder:
        saved(folder, features=features, labels=y, truth=truth)
        found = command(Path(folder))
    report("1,000 classes", found["wall"], {}, **found, **peer_accuracies(features, y, truth))


if __name__ == "__main__":
    main()
