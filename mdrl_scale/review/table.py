"""`review.csv`: what to label next, and which labels to check."""

import codecs
from pathlib import Path

import numpy as np
import pyarrow as pa

from mdrl_scale.config import DataSettings
from mdrl_scale.data import Dataset
from mdrl_scale.data.formats.names import find_name
from mdrl_scale.labels.reading.files import USUAL_NAMES
from mdrl_scale.labels.reviews.kept import REVIEW, keep_answers
from mdrl_scale.labels.reviews.lines import FINGERPRINT, heading
from mdrl_scale.output.tables import write_csv
from mdrl_scale.review.cell_text import MOST_TEXT
from mdrl_scale.review.excerpts import Excerpts
from mdrl_scale.review.questions import Question, Said
from mdrl_scale.runtime.job import Job
from mdrl_scale.text import folded, printable

_SAID = "said"
_FIXED = 4  # columns, whose names never change
# The reader of label files gives these names a meaning.
_RESERVED = (*USUAL_NAMES, "truth", "id", "row", "index", "node")
_LONGEST_NAME = 200


def as_table(data: Dataset, questions: list[Question]) -> pa.Table:
    """Return the questions as a table, with `label` left empty for the user's answer."""
    label_column = data.labels.target.display.review_column

    def rounded(values: list[float | None]) -> pa.Array:
        return pa.array([one and float(f"{one:.4g}") for one in values], pa.float64())

    return pa.table(
        {
            "id": data.ids_of(np.array([one.row for one in questions], np.int64)),
            "reason": pa.array([one.reason for one in questions], pa.string()),
            "label": pa.nulls(len(questions), pa.string()),
            "suggested": label_column([one.suggested for one in questions]),
            "current": label_column([one.current for one in questions]),
            "confidence": rounded([one.confidence for one in questions]),
            "score": rounded([one.score for one in questions]),
            "group": pa.array([one.group for one in questions], pa.int64()),
            "draw": pa.array([one.draw for one in questions], pa.string()),
        }
    )


def with_content(
    table: pa.Table,
    questions: list[Question],
    excerpts: Excerpts,
    prints: list[str],
    settings: DataSettings,
) -> pa.Table:
    """Add the rows' content, under names that will not be read back as the id or the label.

    What was said of the rows comes last, if anything was.
    """
    named = [name for name in (*settings.label_columns, settings.id) if name]
    taken = {folded(name) for name in (*named, *_RESERVED, *table.column_names[:_FIXED])}

    def free(name: str, mark: str) -> str:
        while folded(name) in taken:
            name = f"{name} ({mark})"
        taken.add(folded(name))
        return name

    own = [free(name, "review") for name in table.column_names[_FIXED:]]
    last = free(FINGERPRINT, "review") if prints else None
    taken.update([*table.column_names, *[FINGERPRINT] * bool(prints)])
    table = table.rename_columns(table.column_names[:_FIXED] + own)
    for name, kind in excerpts.columns.items():
        cells = [excerpts.of(one.row).cells.get(name) for one in questions]
        if (kind != "image" or any(cells)) and not find_name(settings.id, [name]):
            # While the header holds no other delimiter, no cells can make one look likelier.
            plain = printable(heading(name), _LONGEST_NAME)
            table = table.append_column(free(plain or "column", "data"), pa.array(cells, "str"))
    if last:
        table = table.append_column(last, pa.array(prints))
    if any(one.said for one in questions):
        said = pa.array([_as_cell(one.said) for one in questions], pa.string())
        table = table.append_column(free(_SAID, "review"), said)
    return table


def _as_cell(said: list[Said]) -> str | None:
    return printable(" | ".join(f"{one.who}: {one.text}" for one in said), MOST_TEXT) or None


def needs_mark(encoding: str | None) -> bool:
    """Tell whether the answers need a byte-order mark, lest they be read in the data's encoding."""
    return encoding is not None and not codecs.lookup(encoding).name.startswith("utf-8")


def write_table(
    folder: Path, table: pa.Table, job: Job, settings: DataSettings | None = None
) -> None:
    """Write `review.csv`. An earlier one that the user filled in where it lay is kept."""
    settings = settings or DataSettings()
    if kept := keep_answers(folder, settings):
        job.warn(
            f"review.csv held your answers, so it is now {kept.name}.",
            "Name that file in data.labels from now on.",
        )
    write_csv(folder / REVIEW, table, ids=["id"], marked=needs_mark(settings.encoding))
