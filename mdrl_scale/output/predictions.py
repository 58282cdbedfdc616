"""Write a labelling job's predictions and scores."""

from pathlib import Path

import pyarrow as pa

from mdrl_scale.config import Config
from mdrl_scale.data.formats.kept import KeptColumns
from mdrl_scale.data.rows import blocks
from mdrl_scale.output.results import write_results
from mdrl_scale.pipeline import Labelling
from mdrl_scale.runtime.job import Job


def write_labels(
    folder: Path, result: Labelling, run_key: str, config: Config, job: Job
) -> list[str]:
    """A collective: write `predictions.*` and `scores.parquet`, and return the files' names."""
    data, stamp = result.data, {"run_key": run_key}
    first = job.ranks.local_rows(len(data)).start
    kept = KeptColumns.open(data.table or data.arrays, config.data, first, job.ranks)

    def tables(span: slice) -> tuple[pa.Table, pa.Table]:
        ids = data.ids_of(slice(first + span.start, first + span.stop))
        found = result.predictions.take(span)
        return kept.beside(found.table(ids)), found.score_table(ids).replace_schema_metadata(stamp)

    results = map(tables, blocks(slice(0, len(result.predictions)), 64))
    return write_results(folder, results, job.ranks, also_csv=data.from_text, parts=config.parts)
