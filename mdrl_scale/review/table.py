"""`review.csv`: what to label next, and which labels to check."""

import codecs
import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.config import DataSettings
from mdrl_scale.data import Dataset
from mdrl_scale.data.formats.files import find_name, folded, require_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.label_files import USUAL_NAMES
from mdrl_scale.data.write import write_csv
from mdrl_scale.errors import InputError
from mdrl_scale.review.excerpts import Excerpts
from mdrl_scale.review.questions import Label, Question
from mdrl_scale.runtime.job import Job, log
from mdrl_scale.store import file_key
from mdrl_scale.text import printable

_FIXED = 4  # columns, whose names never change
_TELLING = (*USUAL_NAMES, "truth", "id", "row", "index", "node")  # to the reader of label files
_LONGEST_NAME = 200


def as_table(data: Dataset, questions: list[Question]) -> pa.Table:
    """`label` is left empty for the user's answer."""

    def classes(labels: list[Label | None]) -> pa.Array:
        if data.target != "multiclass":
            return pa.array(labels, pa.string())
        return pa.array(data.classes).take(pa.array(labels, pa.int64()))

    def rounded(values: list[float | None]) -> pa.Array:
        return pa.array([one and float(f"{one:.4g}") for one in values], pa.float64())

    return pa.table(
        {
            "id": data.ids_of(np.array([one.row for one in questions], np.int64)),
            "reason": pa.array([one.reason for one in questions], pa.string()),
            "label": pa.nulls(len(questions), pa.string()),
            "suggested": classes([one.suggested for one in questions]),
            "current": classes([one.current for one in questions]),
            "confidence": rounded([one.confidence for one in questions]),
            "score": rounded([one.score for one in questions]),
            "group": pa.array([one.group for one in questions], pa.int64()),
            "draw": pa.array([one.draw for one in questions], pa.string()),
        }
    )


def with_content(
    table: pa.Table, rows: list[int], excerpts: Excerpts, settings: DataSettings
) -> pa.Table:
    """No added column has a name that would pass for the id or the label, when it is read back."""
    named = [name for name in (*settings.label_columns, settings.id) if name]
    taken = {folded(name) for name in (*named, *_TELLING, *table.column_names[:_FIXED])}

    def free(name: str, mark: str) -> str:
        while folded(name) in taken:
            name = f"{name} ({mark})"
        taken.add(folded(name))
        return name

    own = [free(name, "review") for name in table.column_names[_FIXED:]]
    taken.update(table.column_names)
    table = table.rename_columns(table.column_names[:_FIXED] + own)
    for name, kind in excerpts.columns.items():
        cells = [excerpts.of(row).cells.get(name) for row in rows]
        if (kind != "image" or any(cells)) and not find_name(settings.id, [name]):
            # While the header holds no other delimiter, no cells can make one look likelier.
            plain = printable(re.sub(r"[\s;|]+", " ", name).strip(), _LONGEST_NAME)
            table = table.append_column(free(plain or "column", "data"), pa.array(cells, "str"))
    return table


def needs_mark(encoding: str | None) -> bool:
    """With no byte-order mark, the answers would be read back in the data's encoding."""
    return encoding is not None and not codecs.lookup(encoding).name.startswith("utf-8")


def write_table(
    folder: Path, table: pa.Table, job: Job, encoding: str | None = None
) -> Path | None:
    """An earlier list that the user filled in where it lay is kept. Returns its new path."""
    path, kept = folder / "review.csv", None
    if path.exists() and _has_answers(path):
        kept = path.rename(folder / f"review-answered-{file_key(path)[:6]}.csv")
        job.warn(
            f"review.csv held your answers, so it is now {kept.name}.",
            "Name that file in data.labels from now on.",
        )
    write_csv(path, table, ids=["id"], marked=needs_mark(encoding))
    return kept


def _has_answers(path: Path) -> bool:
    try:
        table = Table([path], DataSettings(), hints=["label"])
        name = require_name("label", table.names, "data.labels", path)
        answers = table.read([name])[name].to_pylist()
    except InputError as error:
        log.debug("%s cannot be read: %s", path, error)
        return len(path.read_bytes().splitlines()) > 1  # it was edited, so it may hold answers
    return any(answer and answer.strip() for answer in answers)
