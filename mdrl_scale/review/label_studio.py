"""Write the review as tasks for Label Studio, with the labelling interface that they need."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import pyarrow as pa

from mdrl_scale.data import Dataset
from mdrl_scale.data.formats.escaping import escaped_ids
from mdrl_scale.data.formats.lists import split_tags
from mdrl_scale.labels.exports.review_fields import FIELDS, QUESTION
from mdrl_scale.review.excerpts import Excerpt, Excerpts
from mdrl_scale.review.questions import Question
from mdrl_scale.store import write_json, write_text
from mdrl_scale.text import printable

TASKS, INTERFACE = "label_studio.json", "label_studio.xml"
_SHOWN = "row"  # the table of a task's ordinary columns
_FEW_CLASSES = 10  # more get a search box


@dataclass(frozen=True)
class _Control:
    """How Label Studio asks for one kind of label."""

    tag: str
    options: dict[str, str]
    value: Callable[[Any, list[str]], Any]  # of a suggested label, given the classes' names


_CONTROLS = {
    "multiclass": _Control("Choices", {"choice": "single"}, lambda code, names: [names[code]]),
    "multilabel": _Control(
        "Choices", {"choice": "multiple"}, lambda cell, _: split_tags(cell, ";")
    ),
    "regression": _Control("Number", {"step": "any"}, lambda cell, _: float(cell)),
}


@dataclass(frozen=True)
class StudioProject:
    """The tasks and the labelling interface of a project in Label Studio."""

    tasks: list[dict[str, Any]]
    interface: str

    @classmethod
    def of(
        cls, questions: list[Question], data: Dataset, excerpts: Excerpts, prints: Sequence[str]
    ) -> "StudioProject":
        """Lay out the questions. `prints` are the fingerprints of their rows, if they need any."""
        target = data.labels.target
        control, names = _CONTROLS[target.name], list(map(str, target.classes))
        # The user's names may hold anything, and a key of the interface may not.
        content = [(name, kind) for name, kind in excerpts.columns.items() if kind != "plain"]
        keys = {name: f"{kind}_{place}" for place, (name, kind) in enumerate(content, start=1)}
        subject = next(iter(keys.values()), _SHOWN)
        ids = data.ids_of(np.array([one.row for one in questions], np.int64))
        tasks: list[dict[str, Any]] = []
        for place, (one, name) in enumerate(zip(questions, ids.cast(pa.string()), strict=True)):
            fields = {
                FIELDS["id"]: escaped_ids(pa.array([name]))[0].as_py(),
                FIELDS["reason"]: one.reason,
                FIELDS["draw"]: one.draw or "",
                **({FIELDS["fingerprint"]: prints[place]} if prints else {}),
            }
            shown = _shown(excerpts.of(one.row), excerpts.columns, keys, name.as_py())
            tasks.append(
                {"data": shown | fields, "predictions": _suggestion(one, control, names, subject)}
            )
        _note_undrawn([task["data"] for task in tasks])
        return cls(tasks, _interface(excerpts.columns, keys, subject, control, names))

    def write(self, folder: Path) -> None:
        write_json(folder / TASKS, self.tasks)
        write_text(folder / INTERFACE, self.interface)


def _note_undrawn(tasks: list[dict[str, Any]]) -> None:
    """List in the audit's tasks the other questions, whose rows it was drawn without.

    An export may lack every task that has no answer. The list is long, so only the audit's tasks
    1, 2, 4, 8 and so on hold it.
    """
    keys = [FIELDS[name] for name in ("id", "reason", "fingerprint")]
    audit = [one for one in tasks if one[FIELDS["reason"]] == "audit"]
    others = [one for one in tasks if one[FIELDS["reason"]] not in ("audit", "suspect_label")]
    cell = json.dumps([[one.get(key) for key in keys] for one in others])
    for one in tasks:
        one[FIELDS["undrawn"]] = ""
    for power in range(len(audit).bit_length()):
        audit[2**power - 1][FIELDS["undrawn"]] = cell


def _shown(
    excerpt: Excerpt, columns: dict[str, str], keys: dict[str, str], id: str
) -> dict[str, Any]:
    """Return what a task shows of its row. Pictures are inside it, so it needs no other file."""

    def value(name: str) -> str:
        if columns[name] != "image":
            return excerpt.texts.get(name) or excerpt.cells.get(name) or ""
        picture = excerpt.pictures.get(name)
        return f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}" if picture else ""

    plain = {name: value(name) for name in columns if name not in keys}
    return {key: value(name) for name, key in keys.items()} | {_SHOWN: plain or {"id": id}}


def _suggestion(
    question: Question, control: _Control, names: list[str], subject: str
) -> list[dict[str, Any]]:
    """Return a task's `predictions`. An audit row has none."""
    if question.suggested is None:
        return []
    kind = control.tag.lower()
    value = {kind: control.value(question.suggested, names)}
    result = {"from_name": QUESTION, "to_name": subject, "type": kind, "value": value}
    is_current = question.suggested == question.current and question.confidence is not None
    score = {"score": question.confidence} if is_current else {}
    return [{"model_version": "mdrl-scale", "result": [result], **score}]


def _interface(
    columns: dict[str, str], keys: dict[str, str], subject: str, control: _Control, names: list[str]
) -> str:
    view = Element("View")
    for name, key in keys.items():
        SubElement(view, "Header", value=_literal(name))
        SubElement(view, columns[name].title(), name=key, value=f"${key}")
    SubElement(view, "Table", name=_SHOWN, value=f"${_SHOWN}")
    choices = names if control.tag == "Choices" else []
    if len(choices) > _FEW_CLASSES:
        SubElement(view, "Filter", name="search", toName=QUESTION, minlength="1")
    asking = SubElement(view, control.tag, control.options, name=QUESTION, toName=subject)
    for name in choices:
        alias = {} if _literal(name) == name else {"alias": name}  # an export holds the alias
        SubElement(asking, "Choice", alias, value=_literal(name))
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"


def _literal(text: str) -> str:
    """Spell a text so that Label Studio takes no part of it for a variable, such as `$price`."""
    return printable(text).replace("$", "＄")
