"""Write a labelling job's predictions and scores."""

from pathlib import Path

import pyarrow as pa

from mdrl_scale.config import Config
from mdrl_scale.data.rows import blocks
from mdrl_scale.output.results import write_results
from mdrl_scale.pipeline import Labelling
from mdrl_scale.runtime.job import Job


def write_labels(
    folder: Path, result: Labelling, run_key: str, config: Config, job: Job
) -> list[str]:
    """A collective: write `predictions.*` and `scores.parquet`, and return the files' names."""
    first, stamp = job.ranks.local_rows(len(result.data)).start, {"run_key": run_key}

    def tables(span: slice) -> tuple[pa.Table, pa.Table]:
        ids = result.data.ids_of(slice(first + span.start, first + span.stop))
        found = result.predictions.take(span)
        return found.table(ids), found.score_table(ids).replace_schema_metadata(stamp)

    results = map(tables, blocks(slice(0, len(result.predictions)), 64))
    also_csv = result.data.from_text
    return write_results(folder, results, job.ranks, also_csv=also_csv, parts=config.parts)
