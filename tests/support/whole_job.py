"""A cheap job of the real pipeline, and the means to interrupt it and to read its results."""

import json
from collections import Counter

import numpy as np
import pyarrow.parquet as pq

from mdrl_scale.data.generators import sheets
from mdrl_scale.labels.splits import hide_labels

ROWS = 3000
NAMED = ["graph=knn", "graph.k=10", "rounds=1", "effort=fast", "device=cpu"]
TRAINED = [
    "embed=mdrl",
    "embed.join=false",
    "embed.steps=60",
    "embed.hidden=[64]",
    "embed.batch_size=96",
]


def write_rows(folder, rows=ROWS):
    """Write the input, and return the settings that read it."""
    features, truth = sheets(rows, classes=3)
    np.save(folder / "features.npy", features)
    np.save(folder / "labels.npy", hide_labels(truth, per_class=60))
    return [f"data.path={folder}/features.npy", f"data.labels={folder}/labels.npy"]


def interrupt(notes, *points):
    """The variables that make tests/launch/hooks/interruptions.py act at `points`."""
    notes.mkdir(exist_ok=True)
    return {"MDRL_TEST_INTERRUPT": json.dumps({"notes": str(notes), "points": points})}


def trace(notes):
    """How often each stage finished, as "finished NAME", and polled for a signal, "check NAME"."""
    return Counter((notes / "trace").read_text().splitlines())


def predictions(output):
    return pq.read_table(output / "predictions.parquet")


def agreement(one, other):
    return np.mean(predictions(one)["label"].to_numpy() == predictions(other)["label"].to_numpy())
