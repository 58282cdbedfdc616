"""The page on which a person answers the questions: `review.html`, or the server's live one."""

import base64
import csv
import hashlib
import io
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data import Dataset
from mdrl_scale.labels.labels import Labels
from mdrl_scale.output.tables import write_rows
from mdrl_scale.report.next_step import labels_setting
from mdrl_scale.review.cell_text import MOST_CELL, cut
from mdrl_scale.review.excerpts import Excerpts
from mdrl_scale.review.questions import Question
from mdrl_scale.store import content_key
from mdrl_scale.store.atomic import plain, write_text
from mdrl_scale.text import printable

_TEMPLATES = Path(__file__).with_name("templates")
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
        asked, labels = np.array([one.row for one in questions], np.int64), data.labels
        ids = data.ids_of(asked)
        cells, reasons = as_cells(ids, are_ids=True), [one.reason for one in questions]
        columns, seen = in_order(excerpts.columns, telling), list(picture_sides(questions))
        return cls(
            {
                # Under it the browser keeps the answers, which no other pass may inherit.
                "key": content_key(data.key, labels.values, labels.target.classes, cells, reasons),
                **layout(data, labels, columns, excerpts.left_out),
                "questions": [
                    {**shown_question(one, name), "cell": cell}
                    for one, name, cell in zip(questions, ids.to_pylist(), cells, strict=True)
                ],
                "fingerprints": prints,
                "unknown": unknown_labels(labels.take(np.array(seen, np.int64)), seen),
                **shown_rows(excerpts, columns, set(asked.tolist())),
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
        name = self.answers_file
        saving = {
            "file": name,
            "setting": shlex.quote(labels_setting([*earlier, name])),
            "marked": marked,
        }
        script = _sources("basics.js") + 'const page = JSON.parse($("data").textContent);\n'
        script += _review_script("in_browser.js")
        write_text(path, _document(script, _sources("page.css"), plain(self.content | saving)))


def live_page() -> str:
    """Return the page that a server gives to anyone. It fetches all that it shows."""
    script = _sources("basics.js", "standing.js", "connection.js")
    script += f"connect().then((page) => {{\n{_review_script('on_server.js')}}});\n"
    return _document(script, _sources("page.css", "live.css"), None)


def in_order(columns: Mapping[str, str], telling: Sequence[str]) -> dict[str, str]:
    """Return the columns and their kinds, with the most `telling` of the plain ones first."""
    return {name: "plain" for name in telling if columns.get(name) == "plain"} | dict(columns)


def layout(
    data: Dataset, labels: Labels, columns: Mapping[str, str], left_out: int
) -> dict[str, Any]:
    """Return what the page needs whatever the question. The classes are those of `labels`."""
    return {
        "target": labels.target.name,
        "classes": _classes(data, labels),
        "listed": data.class_list is not None,
        "columns": [
            {"name": printable(name, _NAME_CHARACTERS), "kind": kind}
            for name, kind in columns.items()
        ],
        "label": data.label_name and printable(data.label_name, _NAME_CHARACTERS),
        "range": labels.target.display.value_range(labels),
        "leftOut": left_out,
    }


def _review_script(keeper: str) -> str:
    """Join the scripts that both pages have, around the one that keeps the answers."""
    first = "answers.js", "drawing.js", "rows.js", "choices.js", "search.js"
    return _sources(*first, keeper, "input.js")


def _sources(*names: str) -> str:
    return "".join((_TEMPLATES / name).read_text("utf-8") + "\n" for name in names)


def _document(script: str, style: str, content: dict[str, Any] | None) -> str:
    """Return the HTML, in which no other script or style may run. With no content, it is live."""
    import jinja2

    script, is_live = f'"use strict";\n{script}', content is None
    policy = (
        f"default-src 'none'; script-src '{_hash(script)}'; style-src '{_hash(style)}'; "
        "img-src data:; base-uri 'none'; form-action 'none'" + "; connect-src 'self'" * is_live
    )
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True)
    return templates.get_template("page.html").render(
        content=content, is_live=is_live, script=script, style=style, policy=policy
    )


def _classes(data: Dataset, labels: Labels) -> list[dict[str, Any]]:
    """Return each class's spellings, its description, and whether it lags behind with no label."""
    names = labels.target.classes
    descriptions = data.class_list.descriptions if data.class_list else []
    described = dict(zip(map(str, data.labels.target.classes), descriptions, strict=False))
    lacking = (labels.target.display.tally(labels) == 0) & labels.labelled.any()
    return [
        {
            "name": printable(name),
            "cell": cell,
            "tag": str(name),
            "description": printable(
                " ".join(described.get(str(name), "").split()), _EXAMPLE_CHARACTERS
            ),
            "lacksLabels": bool(lacking[code]),
        }
        for code, (name, cell) in enumerate(zip(names, as_cells(pa.array(names)), strict=True))
    ]


def shown_question(question: Question, id: object) -> dict[str, Any]:
    """Return what the page says of a question, whose row has that `id`."""
    likeliest = [(code, round(float(share), 3)) for code, share in question.likeliest]
    said = [
        (printable(one.who, _NAME_CHARACTERS), printable(one.text, MOST_CELL), one.label)
        for one in question.said
    ]
    entries = vars(question) | {"likeliest": likeliest, "said": said or None}
    entries["id"] = printable(id, _NAME_CHARACTERS)
    return {name: value for name, value in entries.items() if value is not None}


def unknown_labels(labels: Labels, rows: Sequence[Any]) -> dict[Any, list[int]]:
    """List, for each of the `rows` of `labels` that is partly labelled, what is not known of it."""
    known = labels.known
    partly = np.flatnonzero(known.any(axis=1) & ~known.all(axis=1)).tolist()
    return {rows[place]: np.flatnonzero(~known[place]).tolist() for place in partly}


def shown_rows(excerpts: Excerpts, columns: Mapping[str, str], asked: set[int]) -> dict[str, Any]:
    """Return each row's value in each column. For an image that is its place in `pictures`."""
    pictures: dict[bytes, int] = {}

    def value(row: int, name: str, kind: str) -> str | int | None:
        if kind == "image":
            picture = excerpts.rows[row].pictures[name]
            return None if picture is None else pictures.setdefault(picture, len(pictures))
        text = excerpts.rows[row].texts.get(name) or excerpts.rows[row].cells[name]
        return text if row in asked or text is None else cut(text, _EXAMPLE_CHARACTERS)

    rows = {row: [value(row, *column) for column in columns.items()] for row in excerpts.rows}
    return {"rows": rows, "pictures": [base64.b64encode(one).decode() for one in pictures]}


def as_cells(values: pa.Array, are_ids: bool = False) -> list[str]:
    """Return the values as the writer of `review.csv` spells them, so that the two agree."""
    file = io.BytesIO()
    write_rows(file, pa.table({"value": values}), header=False, ids=["value"] * are_ids)
    return ["".join(row) for row in csv.reader(io.StringIO(file.getvalue().decode(), newline=""))]


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
