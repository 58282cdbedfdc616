"""`review.csv`: what to label next, and which labels to check."""

import codecs
from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.data import Dataset, read_table
from mdrl_scale.data.write import write_csv
from mdrl_scale.errors import InputError
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job, log
from mdrl_scale.store import file_key


def as_table(data: Dataset, questions: list[Question]) -> pa.Table:
    """`label` is left empty for the user's answer."""
    suggested = pa.array([one.suggested for one in questions], pa.int64())
    return pa.table(
        {
            "id": data.ids_of(np.array([one.row for one in questions], np.int64)),
            "reason": pa.array([one.reason for one in questions], pa.string()),
            "label": pa.nulls(len(questions), pa.string()),
            "suggested": pa.array(data.classes).take(suggested),
        }
    )


def write_table(folder: Path, table: pa.Table, job: Job, encoding: str | None = None) -> None:
    """An earlier list that the user filled in where it lay is kept under another name."""
    path = folder / "review.csv"
    if path.exists() and _has_answers(path):
        kept = path.rename(folder / f"review-answered-{file_key(path)[:6]}.csv")
        job.warn(
            f"review.csv held your answers, so it is now {kept.name}.",
            "Name that file in data.labels from now on.",
        )
    # With no mark, the answers would be read back in the data's encoding.
    other = encoding is not None and not codecs.lookup(encoding).name.startswith("utf-8")
    write_csv(path, table, ids=["id"], marked=other)


def _has_answers(path: Path) -> bool:
    try:
        answers = read_table(path)["label"].to_pylist()
    except (InputError, KeyError) as error:
        log.debug("%s cannot be read: %s", path, error)
        return len(path.read_bytes().splitlines()) > 1  # it was edited, so it may hold answers
    return any(answer not in (None, "") for answer in answers)
