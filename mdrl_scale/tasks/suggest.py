"""`task=suggest`: the first rows to label, before there are any labels."""

from pathlib import Path

import pyarrow as pa

from mdrl_scale.config import Config
from mdrl_scale.data import load_dataset
from mdrl_scale.data.rows import draw_rows
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.catalogue import raw_space
from mdrl_scale.select.review import first_rows_to_label
from mdrl_scale.select.source import Source
from mdrl_scale.tasks.facts import data_facts
from mdrl_scale.tasks.reviewing import POOL_ROWS, as_table, write_review


def run(config: Config, job: Job) -> Outcome:
    with job.clock.measure("read"):
        data = load_dataset(config.data, job, need_labels=False)
    with job.clock.measure("suggest"):
        source, count = Source.of(data, job), config.review.rows
        pool = draw_rows(len(data.y), max(POOL_ROWS, 4 * count), job.seed)
        points = source.scaled(raw_space(config, source))[pool]
        rows = pool[first_rows_to_label(points, data.y[pool] >= 0, count)]
    if job.ranks.first:
        table = as_table(data, rows, rows[:0], pa.nulls(len(rows), pa.string()))
        write_review(Path(config.output), table, job)
    text = [
        f"Fill in `label` for as many of the {len(rows):,} rows as you can, from the top.",
        "Then run again without task=suggest, and name that file in data.labels.",
    ]
    return Outcome({"data": data_facts(data), "files": ["review.csv"], "text": text})
