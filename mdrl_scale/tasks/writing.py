"""Stream every rank's results to the first, which writes them in input order."""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import blocks
from mdrl_scale.data.write import Predictions, write_predictions
from mdrl_scale.pipeline import Labelling
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import atomic_file

T = TypeVar("T")

LIKELIEST = 3


def write_labels(
    folder: Path, data: Dataset, result: Labelling, run_key: str, job: Job
) -> list[str]:
    """A collective: `predictions.*`, and each row's likeliest classes in `scores.parquet`."""
    rows, names = len(data.y), pa.array(data.classes)

    def predictions() -> Iterator[Predictions]:
        columns = [*result.probabilities.best(), result.sources]
        for span, (codes, confidence, sources) in in_order(columns, rows, job):
            yield ids_of(data, span), codes, confidence, sources, {}

    def scores() -> Iterator[pa.Table]:
        for span, (values, *others) in in_order(result.probabilities.arrays, rows, job):
            places = np.argsort(-values, axis=1, kind="stable")[:, :LIKELIEST]
            codes = np.take_along_axis(others[0], places, 1) if others else places
            columns = {"id": ids_of(data, span)}
            for rank, probabilities in enumerate(np.take_along_axis(values, places, 1).T, start=1):
                columns[f"label_{rank}"] = names.take(codes[:, rank - 1].copy())
                columns[f"probability_{rank}"] = pa.array(probabilities.copy())
            yield pa.table(columns, metadata={"run_key": run_key})

    on_first_rank(
        lambda batches: write_predictions(folder, batches, data.classes, also_csv=data.from_text),
        predictions(),
        job,
    )
    on_first_rank(lambda tables: _write_tables(folder / "scores.parquet", tables), scores(), job)
    return ["predictions.parquet", *["predictions.csv"] * data.from_text, "scores.parquet"]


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


def ids_of(data: Dataset, rows: slice | np.ndarray) -> pa.Array:
    numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    return pa.array(numbers, pa.int64()) if data.ids is None else data.ids.take(numbers)


def _write_tables(path: Path, tables: Iterator[pa.Table]) -> None:
    first = next(tables)
    labels = [name for name in first.column_names if name.startswith("label")]
    with (
        atomic_file(path) as partial,
        pyarrow.parquet.ParquetWriter(partial, first.schema, use_dictionary=labels) as writer,
    ):
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
