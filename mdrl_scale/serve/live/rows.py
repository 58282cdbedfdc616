"""The rows that a live review may show, read once from the run's data."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config import Config
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reviews.fingerprinting import take_fingerprints
from mdrl_scale.labels.reviews.fingerprints import Fingerprint
from mdrl_scale.labels.reviews.following import GONE, Follower, Lines
from mdrl_scale.labels.reviews.row_content import RowContent
from mdrl_scale.load import load_dataset
from mdrl_scale.load.remembered import Memory
from mdrl_scale.model import Model
from mdrl_scale.review import page
from mdrl_scale.review.excerpts import hold_excerpts, open_source
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from mdrl_scale.serve.live.tickets import Asked


class Outdated(InputError):
    """The review cannot be had until the job has run again."""


class ShownRows:
    """The ids, fingerprints and content of some rows. No question needs the data to be read."""

    layout: dict[str, Any]  # what the page needs whatever the question

    def __init__(
        self, rows: np.ndarray, earlier: Sequence[Asked], config: Config, model: Model, job: Job
    ) -> None:
        """Read the `rows`, and those of `earlier` questions. `config` has the run's settings."""
        settings, labels = config.data, model.examples.labels
        # As in a run, a remembered file may name the label's column, lend ids or add nodes.
        data = load_dataset(settings, job, need_labels=False, memory=Memory.of(config, job))
        if data.key != model.about["data_key"]:
            raise Outdated(
                f"{settings.path or settings.edges} has changed since the run. Run task=label on "
                "the run's folder again, and the review can be served."
            )
        data = replace(data, featuriser=model.featuriser)  # which knows how images are read
        self._index, self._follower = RowIndex("the data", len(data), data.ids), None
        if data.ids is None and settings.path is not None:
            source = open_source(data, settings, job)
            content = RowContent(source, data.featuriser, data.content, len(data), settings, job)
            self._follower = Follower(content, data.key, has_ids=False)
        self._found: dict[tuple[str, str | None], int] = {}
        rows = np.setdiff1d(np.append(rows, [*map(self.row_of, earlier)]), [GONE]).astype(np.int64)

        ids = data.ids_of(rows)
        prints: list[str | None] = [None] * len(rows)
        if self._follower:
            prints = [one.as_cell() for one in take_fingerprints(content, data.key, rows)]
        names = list(zip(page.as_cells(ids, are_ids=True), prints, strict=True))
        self._names = dict(zip(rows.tolist(), names, strict=True))
        self._ids = dict(zip(rows.tolist(), ids.to_pylist(), strict=True))
        self._found |= {name: row for row, name in self._names.items()}

        telling = _telling_columns(Path(config.output))
        self._read = hold_excerpts(rows, data, settings, job, telling)
        empty = self._read({})
        self._columns = page.in_order(empty.columns, telling)
        labelled = self._index.match(pa.array(model.examples.ids, pa.string())).tolist()
        self.layout = page.layout(data, labels, self._columns, empty.left_out)
        self.layout["unknown"] = page.unknown_labels(labels, labelled)

    def __contains__(self, row: int) -> bool:
        return row in self._names

    def asked(self, question: Question) -> Asked:
        id, fingerprint = self._names[question.row]
        return Asked(id, question.reason, question.draw, fingerprint)

    def row_of(self, asked: Asked) -> int:
        """Return the question's row, or `GONE`. It may be from before the rows changed."""
        name = asked.id, asked.fingerprint
        if name not in self._found:
            self._found[name] = self._search(asked)
        return self._found[name]

    def shown(self, question: Question, asked: Asked) -> dict[str, Any]:
        """Return a question as the page reads it, with the content of its rows."""
        sides = {row: side for row, side in page.picture_sides([question]).items() if row in self}
        content = page.shown_rows(self._read(sides), self._columns, {question.row})
        id = self._ids.get(question.row, asked.id)
        return {**page.shown_question(question, id), "content": content}

    def _search(self, asked: Asked) -> int:
        named = self._index.match(pa.array([asked.id]))
        if self._follower is None or asked.fingerprint is None:
            return int(named[0])
        lines = Lines("a question", str, [Fingerprint.from_cell(asked.fingerprint)], [""], named)
        try:
            return int(self._follower.rows_of(lines)[0])
        except InputError:  # it was deleted or edited, or is one of several copies
            return GONE


def _telling_columns(folder: Path) -> list[str]:
    """Return the columns that the run's model uses most, if its metrics can be read."""
    try:
        importance = json.loads((folder / "metrics.json").read_bytes())["column_importance"]
        return [one["column"] for one in importance or []]
    except (OSError, ValueError, LookupError):
        return []
