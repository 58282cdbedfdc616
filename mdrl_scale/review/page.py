"""`review.html`: one file, with its own script, on which a person answers the questions."""

import base64
import csv
import hashlib
import io
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data import Dataset
from mdrl_scale.output.tables import write_rows
from mdrl_scale.report.next_step import labels_setting
from mdrl_scale.review.cell_text import MOST_CELL, cut
from mdrl_scale.review.excerpts import Excerpts
from mdrl_scale.review.questions import Question
from mdrl_scale.store import content_key
from mdrl_scale.store.atomic import plain, write_text
from mdrl_scale.text import printable

_TEMPLATES = Path(__file__).with_name("templates")
# They become one script, in this order, and share its names.
_SCRIPTS = "answers", "saving", "drawing", "rows", "choices", "search", "input"
_SIDE, _SIDE_OF_MANY, _EXAMPLE_SIDE = 384, 256, 128  # pixels
_MANY = 400  # questions
_EXAMPLE_CHARACTERS, _NAME_CHARACTERS = 400, 200


def picture_sides(questions: list[Question]) -> dict[int, int]:
    """Return the rows that the page shows, each with the longest side of its pictures."""
    side = _SIDE if len(questions) <= _MANY else _SIDE_OF_MANY
    examples = {int(row): _EXAMPLE_SIDE for one in questions for row, _ in one.examples}
    return examples | {int(one.row): side for one in questions}


@dataclass(frozen=True)
class Page:
    """What the page's script reads. A `cell` is an id or a label as `review.csv` writes it."""

    content: dict[str, Any]

    @classmethod
    def of(
        cls,
        questions: list[Question],
        data: Dataset,
        excerpts: Excerpts,
        prints: list[str],
        telling: Sequence[str],
    ) -> "Page":
        """Lay out the questions. `prints` are the fingerprints of their rows, if they need any."""
        first = {name: "plain" for name in telling if excerpts.columns.get(name) == "plain"}
        excerpts = replace(excerpts, columns=first | excerpts.columns)
        asked = np.array([one.row for one in questions], np.int64)
        labels, target = data.labels, data.labels.target
        ids = data.ids_of(asked)
        cells = _cells(ids, are_ids=True)
        reasons = [one.reason for one in questions]
        return cls(
            {
                # Under it the browser keeps the answers, which no other pass may inherit.
                "key": content_key(data.key, labels.values, target.classes, cells, reasons),
                "target": target.name,
                "classes": _classes(data),
                "listed": data.class_list is not None,
                "questions": [
                    {"id": printable(name, _NAME_CHARACTERS), "cell": cell, **_known(one)}
                    for one, name, cell in zip(questions, ids.to_pylist(), cells, strict=True)
                ],
                "columns": [
                    {"name": printable(name, _NAME_CHARACTERS), "kind": kind}
                    for name, kind in excerpts.columns.items()
                ],
                "label": data.label_name and printable(data.label_name, _NAME_CHARACTERS),
                "range": target.display.value_range(labels),
                "fingerprints": prints,
                "unknown": _unknown_labels(data, list(picture_sides(questions))),
                "leftOut": excerpts.left_out,
                **_rows(excerpts, set(asked.tolist())),
            }
        )

    @property
    def answers_file(self) -> str:
        """The name under which the page saves its answers."""
        return f"answers-{self.content['key'][:6]}.csv"

    def write(self, path: Path, earlier: list[str], marked: bool) -> None:
        """Write the page. `earlier` are the files of labels so far.

        `marked` asks for a byte-order mark in the answers.
        """
        import jinja2

        template, style = _template("page.html"), _template("page.css")
        script = "\n".join(_template(f"{name}.js") for name in _SCRIPTS)
        name = self.answers_file
        saving = {
            "file": name,
            "setting": shlex.quote(labels_setting([*earlier, name])),
            "marked": marked,
        }
        page = jinja2.Template(template, autoescape=True).render(
            content=plain(self.content | saving),
            script=script,
            style=style,
            script_hash=_hash(script),
            style_hash=_hash(style),
        )
        write_text(path, page)


def _template(name: str) -> str:
    return (_TEMPLATES / name).read_text("utf-8")


def _classes(data: Dataset) -> list[dict[str, Any]]:
    """Return each class's spellings, its description, and whether it lags behind with no label."""
    labels, names = data.labels, data.labels.target.classes
    descriptions = data.class_list.descriptions if data.class_list else [""] * len(names)
    lacking = (labels.target.display.tally(labels) == 0) & labels.labelled.any()
    return [
        {
            "name": printable(name),
            "cell": cell,
            "tag": str(name),
            "description": printable(" ".join(descriptions[code].split()), _EXAMPLE_CHARACTERS),
            "lacksLabels": bool(lacking[code]),
        }
        for code, (name, cell) in enumerate(zip(names, _cells(pa.array(names)), strict=True))
    ]


def _known(question: Question) -> dict[str, Any]:
    likeliest = [(code, round(float(share), 3)) for code, share in question.likeliest]
    said = [
        (printable(one.who, _NAME_CHARACTERS), printable(one.text, MOST_CELL), one.label)
        for one in question.said
    ]
    entries = vars(question) | {"likeliest": likeliest, "said": said or None}
    return {name: value for name, value in entries.items() if value is not None}


def _unknown_labels(data: Dataset, rows: list[int]) -> dict[int, list[int]]:
    """List, for each of the rows that is partly labelled, the labels that are not known of it."""
    known = data.labels.take(np.array(rows, np.int64)).known
    partly = np.flatnonzero(known.any(axis=1) & ~known.all(axis=1))
    return {rows[place]: np.flatnonzero(~known[place]).tolist() for place in partly}


def _rows(excerpts: Excerpts, asked: set[int]) -> dict[str, Any]:
    """Return each row's value in each column. For an image that is its place in `pictures`."""
    pictures: dict[bytes, int] = {}

    def value(row: int, name: str, kind: str) -> str | int | None:
        if kind == "image":
            picture = excerpts.rows[row].pictures[name]
            return None if picture is None else pictures.setdefault(picture, len(pictures))
        text = excerpts.rows[row].texts.get(name) or excerpts.rows[row].cells[name]
        return text if row in asked or text is None else cut(text, _EXAMPLE_CHARACTERS)

    columns = excerpts.columns.items()
    rows = {row: [value(row, name, kind) for name, kind in columns] for row in excerpts.rows}
    return {"rows": rows, "pictures": [base64.b64encode(one).decode() for one in pictures]}


def _cells(values: pa.Array, are_ids: bool = False) -> list[str]:
    """Return the values as the writer of `review.csv` spells them, so that the two agree."""
    file = io.BytesIO()
    write_rows(file, pa.table({"value": values}), header=False, ids=["value"] * are_ids)
    return ["".join(row) for row in csv.reader(io.StringIO(file.getvalue().decode(), newline=""))]


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
