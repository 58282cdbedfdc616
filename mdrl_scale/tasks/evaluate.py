"""`task=evaluate`: hide labels, and see how accuracy grows with their number."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.answers import Answers
from mdrl_scale.data.splits import keep_labels
from mdrl_scale.data.write import write_csv
from mdrl_scale.errors import InputError
from mdrl_scale.pipeline import label_rows
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.page import write_learning_curve
from mdrl_scale.runtime.job import Job, Watcher
from mdrl_scale.store import Bundle, content_key
from mdrl_scale.targets import target_of
from mdrl_scale.tasks.facts import data_facts
from mdrl_scale.tasks.reading import read_data


def run(config: Config, job: Job) -> Outcome:
    data = read_data(config, job)
    # With no file of the user's, the demo's true labels are the full set.
    known = data.truth if config.data.path is None and data.truth is not None else data.y
    sizes = target_of(replace(data, y=known)).counts
    commonest = int(sizes.max())
    counts = sorted({n for n in config.evaluate.labels_per_class if n <= commonest / 2})
    if not counts:
        raise InputError(
            f"No class has more than {commonest} labels, and half are kept to score with. Lower "
            "evaluate.labels_per_class, or give a fully labelled set."
        )
    points, draws = [], config.evaluate.draws
    with job.watcher.progress("evaluate", len(counts) * draws) as advance:
        for count in counts:
            # No more than half of a class is shown, so that it can be scored.
            accuracies, quota = [], np.clip(sizes // 2, 1, count)
            for draw in range(draws):
                shown = keep_labels(known, quota, config.seed + draw)
                accuracies.append(
                    _score(
                        replace(data, y=shown, truth=None, answers=Answers()), known, config, job
                    )
                )
                advance(1)
            labels = int(quota.sum())
            points.append({"labels_per_class": count, "labels": labels, "accuracies": accuracies})
    rows = [_row(point) for point in points]
    if job.ranks.first:
        write_csv(Path(config.output, "evaluation.csv"), pa.Table.from_pylist(rows))
        write_learning_curve(Path(config.output, "evaluation.png"), points)
    text = [
        "{labels_per_class:>6,} a class ({labels:,} labels): {accuracy:.1%} ± {spread:.1%}".format(
            **r
        )
        for r in rows
    ]
    files = ["evaluation.csv", "evaluation.png"]
    return Outcome({"data": data_facts(data), "evaluation": points, "files": files, "text": text})


def _score(data: Dataset, known: np.ndarray, config: Config, job: Job) -> float:
    """Only the figure is stored, so that a stopped study resumes without filling the disk."""

    def compute(job: Job) -> Bundle:
        quiet = replace(job, cache=None, scratch=None, watcher=Watcher())
        result, full = label_rows(data, config, quiet), target_of(replace(data, y=known))
        codes, local = result.target.decide(result.predictions)[0], job.ranks.local_rows(len(known))
        hidden = np.flatnonzero(full.take(local).labelled & ~result.target.take(local).labelled)
        answers = known[local][hidden]
        # Each class counts by its share of the full set, however many of its labels were shown.
        weights = (full.counts / np.maximum(full.counts - result.target.counts, 1))[answers]
        right, total = job.ranks.sum([weights @ (codes[hidden] == answers), weights.sum()])
        return {"accuracy": float(right / total)}

    edges = None if data.edges is None else content_key(data.edges.indices, data.edges.data)
    settings = replace(config, output="", cache=None, evaluate=Config().evaluate)
    key = data.stage_key, data.y, known, edges, settings.to_key()
    return job.stage("evaluate", key, compute)["accuracy"]


def _row(point: Bundle) -> Bundle:
    accuracies = np.array(point["accuracies"])
    return {
        "labels_per_class": point["labels_per_class"],
        "labels": point["labels"],
        "accuracy": float(accuracies.mean()),
        "spread": float(accuracies.std()),
        "lowest": float(accuracies.min()),
        "highest": float(accuracies.max()),
    }
