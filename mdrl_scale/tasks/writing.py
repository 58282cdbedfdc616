"""Stream every rank's results to the first, which writes them in input order."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import blocks
from mdrl_scale.data.write import write_batches, write_predictions
from mdrl_scale.pipeline import Labelling
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.finalise import SOURCES
from mdrl_scale.targets import Scores, Target

T = TypeVar("T")


def write_labels(
    folder: Path, data: Dataset, result: Labelling, run_key: str, job: Job
) -> list[str]:
    """A collective: `predictions.*`, and the scores behind them in `scores.parquet`."""
    target = result.target

    def predictions() -> Iterator[pa.Table]:
        columns = [*target.decide(result.predictions), result.sources]
        for span, (values, confidence, sources) in in_order(columns, len(target), job):
            yield prediction_table(data.ids_of(span), target, values, confidence, sources)

    def scores() -> Iterator[pa.Table]:
        for span, (values, *others) in in_order(result.predictions.arrays, len(target), job):
            table = score_table(data.ids_of(span), target, Scores(values, target.width, *others))
            yield table.replace_schema_metadata({"run_key": run_key})

    on_first_rank(partial(write_predictions, folder, also_csv=data.from_text), predictions(), job)
    on_first_rank(partial(write_batches, folder / "scores.parquet"), scores(), job)
    return result_files(data.from_text)


def result_files(also_csv: bool) -> list[str]:
    return ["predictions.parquet", *["predictions.csv"] * also_csv, "scores.parquet"]


def score_table(ids: pa.Array, target: Target, scores: Scores) -> pa.Table:
    return pa.table({"id": ids, **target.score_columns(scores)})


def prediction_table(
    ids: pa.Array, target: Target, values: np.ndarray, confidence: np.ndarray, sources: np.ndarray
) -> pa.Table:
    source = pa.array(SOURCES).take(sources)
    return pa.table({"id": ids, **target.columns(values, confidence), "source": source})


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
