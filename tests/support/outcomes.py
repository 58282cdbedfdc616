"""A made-up outcome with every metric, for tests of the reports."""

import numpy as np

from mdrl_scale.report.outcome import Outcome, Picture


def full_outcome(classes=("cat", "dog", "fox"), sample=300) -> Outcome:
    rng = np.random.default_rng(0)
    count = len(classes)
    codes = rng.integers(count, size=sample)
    centres = rng.normal(size=(count, 2))
    picture = Picture(
        raw=centres[codes] + rng.normal(size=(sample, 2)),
        learned=4 * centres[codes] + rng.normal(size=(sample, 2)) / 2,
        codes=codes,
        given=rng.random(sample) < 0.05,
    )
    steps = range(10, 1001, 10)
    history = [{"step": s, "loss": 9 / s, "held_out_loss": 0.1 + 8 / s} for s in steps]
    metrics = {
        "task": "label",
        "accuracy": 0.9312,
        "estimated_accuracy": 0.925,
        "estimated_accuracy_interval": [0.871, 0.963],
        "baselines": {"commonest_class": 0.4, "logistic": 0.85},
        "seconds": {"data": 1.5, "embed": 40.0, "graph": 12.25, "total": 53.75},
        "memory_mb": {"data": 310.0, "embed": 1250.0, "graph": 980.0},
        "data": {
            "rows": 10_000_000,
            "features": 64,
            "classes": list(classes),
            "labels_per_class": [20] * count,
            "notes": ["Row A-1734 has an empty cell, filled with the median."],
        },
        "chosen": {"summary": "harmonic on the learned space", "rounds": 2},
        "candidates": [
            {"name": "svm", "accuracy": 0.81, "log_loss": 0.6, "weight": 0.0},
            {"name": "harmonic, learned", "accuracy": 0.92, "log_loss": 0.25, "weight": 1.0},
        ],
        "rounds": [
            {"round": 1, "accuracy": 0.9, "log_loss": 0.3, "kept": True},
            {"round": 2, "accuracy": 0.92, "log_loss": 0.25, "kept": True},
        ],
        "training": [{"name": "round 1", "history": history}],
        "graph": {"kind": "knn", "recall": 0.972, "edges": 73_000_000, "components": 2},
        "solver": {"name": "harmonic", "converged": True, "residuals": [1.0, 0.02, 5e-5]},
        "embedding": {"violated_triplets": 0.031, "guarantee": {"reason": "Classes overlap."}},
        "per_class": [
            {"class": name, "labelled": 20, "predicted": 4321, "precision": 0.9, "recall": recall}
            for name, recall in zip(classes, np.linspace(1, 0.55, count), strict=True)
        ],
        "confusion": [[c, c, 18] for c in range(count)]
        + [[c, (c + 1) % count, 2 + 5 * (c == count - 2)] for c in range(count)],
        "coverage": [
            {"kept": 0.6, "confidence": 0.9, "accuracy": 0.95},
            {"kept": 1.0, "confidence": 0.0, "accuracy": 0.925},
        ],
        "sources": {"given": 20 * count, "predicted": 10_000_000 - 20 * count, "unreached": 0},
        "warnings": [{"message": "The graph has two parts.", "advice": "Raise graph.k."}],
        "files": ["predictions.parquet", "review.csv", "report.html"],
    }
    return Outcome(metrics, picture)
