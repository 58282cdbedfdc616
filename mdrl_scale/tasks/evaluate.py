"""`task=evaluate`: hide labels, and see how the result improves with their number."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.errors import InputError
from mdrl_scale.labels.answers import Answers
from mdrl_scale.labels.splits import keep_labels
from mdrl_scale.output.tables import write_csv
from mdrl_scale.pipeline import label_rows
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.page import write_learning_curve
from mdrl_scale.report.words import NAMES
from mdrl_scale.runtime.job import Job, Watcher
from mdrl_scale.store import Bundle, content_key
from mdrl_scale.targets import Regression, Target, target_of
from mdrl_scale.targets.columnwise import Columnwise
from mdrl_scale.tasks.facts import data_facts
from mdrl_scale.tasks.reading import read_data

_RANGES = 10  # a regression draws as many labels as so many classes would
_FEWEST_DRAWN = 10
_PLURALS = {"accuracy": "accuracies"}


def run(config: Config, job: Job) -> Outcome:
    data = read_data(config, job)
    # With no file of the user's, the demo's true labels are the full set.
    is_demo = config.data.path is None and config.data.edges is None
    known = data.truth if is_demo and data.truth is not None else data.y
    full = target_of(replace(data, y=known))
    groups, quotas = _quotas(full, sorted(set(config.evaluate.labels_per_class)))
    points, draws, measure = [], config.evaluate.draws, full.measure
    with job.watcher.progress("evaluate", len(quotas) * draws) as advance:
        for count, quota in quotas.items():
            scores = []
            for draw in range(draws):
                shown = full.hide(keep_labels(groups, quota, config.seed + draw) < 0).values
                partly = replace(data, y=shown, truth=None, answers=Answers())
                scores.append(_score(partly, known, config, job))
                advance(1)
            sizes = {"labels_per_class": count, "labels": int(quota.sum())}
            points.append({**sizes, _PLURALS.get(measure, measure): scores})
    rows = [_row(point, measure) for point in points]
    if job.ranks.first:
        write_csv(Path(config.output, "evaluation.csv"), pa.Table.from_pylist(rows))
        write_learning_curve(Path(config.output, "evaluation.png"), points, measure)
    line = "{labels_per_class:>6,} a class ({labels:,} labels): "
    line = line if full.has_classes else "{labels:>6,} labels: " + f"{NAMES[measure]} "
    text = [line.format(**row) + f"{row[measure]:.1%} ± {row['spread']:.1%}" for row in rows]
    files = ["evaluation.csv", "evaluation.png"]
    return Outcome({"data": data_facts(data), "evaluation": points, "files": files, "text": text})


def _quotas(full: Target, counts: list[int]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The groups to draw from and, for each count, how many rows of each. Half are kept to score.

    With no classes, the rows are drawn at random: the count for each label, or ten times it.
    """
    if full.has_classes:
        most, groups = int(full.counts.max()), full.groups
        quotas = {n: np.clip(full.counts // 2, 1, n) for n in counts if n <= most / 2}
        fault = f"No class has more than {most} labels, and half are kept to score with. Lower"
    else:
        most, groups = int(full.labelled.sum()), np.where(full.labelled, 0, -1)
        each = _RANGES if isinstance(full, Regression) else full.width
        quotas = {n: np.array([n * each]) for n in counts if _FEWEST_DRAWN <= n * each <= most / 2}
        fault = (
            f"A draw takes {each} times the count, and must have from {_FEWEST_DRAWN} rows to half "
            f"of the {most:,} labelled ones. Change"
        )
    if not quotas:
        raise InputError(f"{fault} evaluate.labels_per_class, or give a fully labelled set.")
    return groups, quotas


def _score(data: Dataset, known: np.ndarray, config: Config, job: Job) -> float:
    """Only the figure is stored, so that a stopped study resumes without filling the disk."""

    def compute(job: Job) -> Bundle:
        quiet = replace(job, cache=None, scratch=None, watcher=Watcher())
        result, full = label_rows(data, config, quiet), target_of(replace(data, y=known))
        if isinstance(result.target, Columnwise):
            return {"accuracy": result.target.against(known, result.predictions, job)[full.measure]}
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


def _row(point: Bundle, measure: str) -> Bundle:
    accuracies = np.array(point[_PLURALS.get(measure, measure)])
    return {
        "labels_per_class": point["labels_per_class"],
        "labels": point["labels"],
        measure: float(accuracies.mean()),
        "spread": float(accuracies.std()),
        "lowest": float(accuracies.min()),
        "highest": float(accuracies.max()),
    }
