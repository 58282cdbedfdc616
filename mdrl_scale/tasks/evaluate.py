"""`task=evaluate`: hide labels, and see how the result improves with their number."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.errors import InputError
from mdrl_scale.labels.answers import Answers
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.splits import keep_labels
from mdrl_scale.load.reading import read_rows
from mdrl_scale.load.remembered import Memory
from mdrl_scale.metrics.facts import data_facts
from mdrl_scale.output.tables import write_csv
from mdrl_scale.pipeline import label_rows
from mdrl_scale.report.learning_curve import write_learning_curve
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.wording import WORDING
from mdrl_scale.runtime.job import Job, Watcher
from mdrl_scale.store import Bundle, content_key


def run(config: Config, job: Job) -> Outcome:
    data = read_rows(config, job, memory=Memory.of(config, job))
    if not data.labels.labelled.any():
        raise InputError(
            "task=evaluate hides true labels to score with, and there are none. Give them in "
            "data.label or data.labels. To score class names or weak labels alone, run "
            "task=label with data.truth."
        )
    data = embed_content(data, config, job)
    # With no file of the user's, the demo's true labels are the full set.
    is_demo = config.data.path is None and config.data.edges is None
    full = data.labels
    if is_demo and data.truth is not None:
        full = full.with_values(data.truth)
    measures, words = full.target.measures, WORDING[full.target.name]
    strata, quotas = measures.quotas(full, sorted(set(config.evaluate.labels_per_class)))
    points, rows = [], []
    draws, measure = config.evaluate.draws, measures.name
    with job.watcher.progress("evaluate", len(quotas) * draws) as advance:
        for count, quota in quotas.items():
            scores = []
            for draw in range(draws):
                shown = full.hide(keep_labels(strata, quota, config.seed + draw) < 0)
                shown = replace(shown.with_values(shown.values), groups=data.labels.groups)
                partly = replace(data, labels=shown.refitted(), truth=None, answers=Answers())
                scores.append(_score(partly, full, config, job))
                advance(1)
            sizes = {"labels_per_class": count, "labels": int(shown.labelled.sum())}
            points.append({**sizes, words.draws: scores})
            spread = {"spread": np.std(scores), "lowest": min(scores), "highest": max(scores)}
            rows.append({**sizes, measure: np.mean(scores), **spread})
    if job.ranks.first:
        write_csv(Path(config.output, "evaluation.csv"), pa.Table.from_pylist(rows))
        write_learning_curve(Path(config.output, "evaluation.png"), points, words)
    size = partial(full.target.display.draw_size.format, measure=words.name)
    text = [size(**row) + f"{row[measure]:.1%} ± {row['spread']:.1%}" for row in rows]
    files = ["evaluation.csv", "evaluation.png"]
    return Outcome({"data": data_facts(data), "evaluation": points, "files": files, "text": text})


def _score(data: Dataset, full: Labels, config: Config, job: Job) -> float:
    """Run one draw. Only its figure is stored, so that a study resumes without filling the disk."""

    def compute(job: Job) -> Bundle:
        quiet = replace(job, cache=None, scratch=None, watcher=Watcher())
        result = label_rows(data, config, quiet)
        shown, scores = result.labels, result.predictions.scores
        return {"score": shown.target.measures.of_draw(shown, full, scores, job)}

    edges = None if data.edges is None else content_key(data.edges.indices, data.edges.data)
    settings = replace(config, output="", cache=None, evaluate=Config().evaluate)
    key = data.stage_key, data.labels.values, full.values, edges, settings.to_key()
    hints = data.votes and data.votes.key, data.class_list and vars(data.class_list)
    return float(job.stage("evaluate", ("score", key, *filter(None, hints)), compute)["score"])
