"""Small labelling tasks, and the pipeline run on them in this process."""

import csv

import numpy as np
import pyarrow.parquet as pq

from mdrl_scale.config import Config
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.tasks import run_task

QUICK = {"embed": {"name": "identity"}, "effort": "fast"}
BRIEF_TRAINING = {"name": "mdrl", "steps": 15, "hidden": [16], "width": 4}


def clusters(sizes=(100, 100, 100), apart=4.0, per_class=5, width=5, seed=0):
    """Features, labels with -1 for hidden, and the truth. Class c sits along axis c."""
    random = np.random.default_rng(seed)
    truth = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = random.normal(size=(len(truth), width)) + apart * np.eye(width)[truth]
    return X.astype(np.float32), hide_labels(truth, per_class=per_class, seed=seed), truth


def multiclass(y, classes=None):
    return Labels.of(np.asarray(y), np.arange(classes or max(y) + 1))


def saved(folder, **arrays):
    """`data` settings for arrays named path, labels and truth."""
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return {name: str(folder / f"{name}.npy") for name in arrays}


def task(output, ranks=None, **settings):
    config = Config.from_dict({**QUICK, "output": str(output), **settings})
    place = {} if ranks is None else {"ranks": ranks}
    return run_task(config, Job(seed=config.seed, cache=output / "stages", **place)).metrics


def predictions(output):
    table = pq.read_table(output / "predictions.parquet")
    return {name: table[name].to_numpy() for name in table.column_names}


def review(output, *reasons):
    """The lines of review.csv: all, or those with one of `reasons`."""
    with (output / "review.csv").open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if not reasons or row["reason"] in reasons]


def answered(path, rows, truth, skip=()):
    """Write the true labels of lines of a review, but for the places in `skip`."""
    labels = ("" if n in skip else truth[int(row["id"])] for n, row in enumerate(rows))
    lines = (
        f"{r['id']},{r['reason']},{label},{r['draw']}\n"
        for r, label in zip(rows, labels, strict=True)
    )
    path.write_text("id,reason,label,draw\n" + "".join(lines))
    return str(path)
