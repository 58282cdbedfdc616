"""The tables of a job's results, and the means to write every rank's rows in input order."""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from mdrl_scale.data.rows import blocks
from mdrl_scale.output.results import write_results
from mdrl_scale.pipeline import Labelling
from mdrl_scale.runtime.job import Job

T = TypeVar("T")


def write_labels(
    folder: Path, result: Labelling, run_key: str, job: Job, parts: bool = False
) -> list[str]:
    """A collective: `predictions.*`, and the scores behind them in `scores.parquet`."""
    first = job.ranks.local_rows(len(result.data)).start

    def tables(span: slice) -> tuple[pa.Table, pa.Table]:
        ids = result.data.ids_of(slice(first + span.start, first + span.stop))
        found = result.predictions.take(span)
        return found.table(ids), found.score_table(ids).replace_schema_metadata(
            {"run_key": run_key}
        )

    results = map(tables, blocks(slice(0, len(result.predictions)), 64))
    return write_results(folder, results, job.ranks, also_csv=result.data.from_text, parts=parts)


def in_order(
    local_arrays: list[np.ndarray], rows: int, job: Job
) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """A collective: runs of all rows, each with those rows of the arrays (empty past rank 0)."""
    width = max(64, *(int(np.prod(array.shape[1:])) for array in local_arrays))
    for span in blocks(slice(0, rows), width):
        wanted = span if job.ranks.first else slice(0, 0)
        numbers = np.arange(wanted.start, wanted.stop)
        yield wanted, [job.ranks.take(array, numbers, rows) for array in local_arrays]


def on_first_rank(write: Callable[[Iterator[T]], None], stream: Iterator[T], job: Job) -> None:
    """The other ranks run through the stream too, since it is made of collectives."""
    if job.ranks.first:
        write(stream)
    else:
        deque(stream, maxlen=0)
