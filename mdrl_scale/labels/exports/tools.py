"""Recognise each labelling tool's export by its columns, and read the votes on its lines."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.files import format_of
from mdrl_scale.data.formats.lists import printed_list, separator_of, split_at
from mdrl_scale.data.formats.names import find_name, first_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError
from mdrl_scale.labels.exports.votes import Vote
from mdrl_scale.labels.reading.kinds import KINDS
from mdrl_scale.labels.reading.spellings import class_key
from mdrl_scale.text import as_list

Question = Callable[[], list[list[Vote]]]  # reads the votes of each line

_ANSWERS = {"accept", "reject", "ignore"}
_OF_PRODIGY = (
    *("answer", "accept", "label", "options", "spans", "tokens", "relations", "score", "priority"),
    *("config", "flagged", "versions", "sessions", "view_id", "default", "cats", "user_input"),
    *("meta.score", "meta.pattern"),
)
_OF_STUDIO = (
    *("annotator", "annotation_id", "created_at", "updated_at", "lead_time", "was_cancelled"),
    *("agreement", "reviews", "comments", "history", "ground_truth", "state"),
)
_CONTENT = ("text", "image")


@dataclass(frozen=True)
class Export:
    """Says how to read the table that one tool exported."""

    tool: str
    label: str  # the column that holds the labels, if the user names no question
    questions: dict[str, Question]  # by the name that `data.label` may give
    bookkeeping: Collection[str]  # the tool's own columns
    keys: Sequence[Any] | None = None  # lines with the same key are one row; None is like no other
    has_tool_ids: bool = True  # or else its `id` may be the user's own, or a row's number
    note: str = ""


def recognised(
    table: Table, settings: DataSettings, inputs: Collection[str], for_labels: bool
) -> Export | None:
    """Return how to read the table, if a tool exported it. `inputs` are known to be no labels."""
    return (
        _studio(table)
        or _flat_studio(table, settings, inputs)
        or _prodigy(table, settings, ("answer" if for_labels else "label") in inputs)
        or _doccano(table, settings, for_labels)
    )


def _studio(table: Table) -> Export | None:
    """Recognise Label Studio's JSON, with a task a line. Its predictions and drafts are ignored."""
    name = next((one for one in ("annotations", "completions") if one in table.names), None)
    if name is None or not any(one.startswith("data.") for one in table.names):
        return None
    cells = [_decoded(cell) or [] for cell in _column(table, name)]
    if not all(_is_annotation(one) for cell in cells for one in as_list(cell)):
        return None
    tasks = [_valid_annotations(as_list(cell)) for cell in cells]
    results = [result for task in tasks for one in task for result in as_list(one["result"])]
    named = dict.fromkeys(result.get("from_name") for result in results if _choices(result))

    def votes(question: str | None) -> list[list[Vote]]:
        if results and not named:
            raise _spans_error(table, name)
        return [[_vote(one, question) for one in task] for task in tasks]

    questions: dict[str, Question] = {one or name: partial(votes, one) for one in named or [None]}
    own = [one for one in table.names if one != "id" and not one.startswith("data.")]
    return Export("Label Studio", name, questions, own)


def _is_annotation(value: Any) -> bool:
    results = as_list(value["result"]) if isinstance(value, dict) and "result" in value else [None]
    return all(isinstance(result, dict) for result in results)


def _valid_annotations(annotations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the annotations not skipped or rejected. A ground truth outranks the rest."""
    kept = [one for one in annotations if not (one.get("was_cancelled") or one.get("skipped"))]
    kept = [one for one in kept if one.get("last_action") != "rejected"]  # by a reviewer
    return [one for one in kept if one.get("ground_truth")] or kept


def _vote(annotation: dict[str, Any], question: str | None) -> Vote:
    results = [one for one in as_list(annotation["result"]) if one.get("from_name") == question]
    return Vote(tuple(dict.fromkeys(_choices(results))))


def _choices(value: Any) -> list[str]:
    """Return what a result of Label Studio says of the whole row, and not of a span or a box."""
    if isinstance(value, list):
        return [name for item in value for name in _choices(item)]
    if not isinstance(value, dict):
        return [] if value is None or not str(value).strip() else [str(value)]
    if value.get("start") is not None or value.get("x") is not None:
        return []
    paths = ["/".join(map(str, as_list(path))) for path in as_list(value.get("taxonomy"))]
    return _choices([*(value.get(key) for key in ("value", "choices", "rating", "number")), paths])


def _flat_studio(table: Table, settings: DataSettings, inputs: Collection[str]) -> Export | None:
    """Recognise Label Studio's JSON-MIN or CSV: a line an annotation, and a column a question."""
    if not {"annotator", "annotation_id", "id"} <= {*table.names}:
        return None
    own = [name for name in table.names if name.partition(".")[0] in _OF_STUDIO]
    # Several choices are an object, which the reader of JSON spreads into one more column.
    parts: dict[str, list[str]] = {}
    for name in table.names:
        if name not in (*own, "id"):
            parts.setdefault(name.removesuffix(".choices"), []).append(name)
    is_cancelled = [str(cell).lower() == "true" for cell in _column(table, "was_cancelled")]
    is_annotated = [not _is_empty(cell) for cell in _column(table, "annotation_id")]

    def cells(question: str) -> list[list[Any]]:
        columns = (_column(table, name) for name in parts[question])
        lines = zip(*columns, strict=True)
        return [[_decoded(cell) for cell in line if not _is_empty(cell)] for line in lines]

    def votes(question: str) -> list[list[Vote]]:
        chosen = [tuple(dict.fromkeys(_choices(line))) for line in cells(question)]
        if not any(chosen) and any(cells(question)):
            raise _spans_error(table, question)
        lines = zip(chosen, is_annotated, is_cancelled, strict=True)
        return [[Vote(own)] if (own or done) and not skip else [] for own, done, skip in lines]

    # Nothing marks a question's column, but only annotated lines have a cell in it.
    others = [name for name in parts if not find_name(name, [*inputs, *_CONTENT])]
    named = [found for one in settings.label_columns if (found := find_name(one, list(parts)))]
    if not all(is_annotated):
        open_lines = [line for line, done in enumerate(is_annotated) if not done]
        filled = {name: cells(name) for name in others}
        others = [name for name in others if not any(filled[name][n] for n in open_lines)]
    elif len(others) > 1 or named:
        others = [name for name in others if name in ("label", "choice") or len(parts[name]) > 1]
    questions: dict[str, Question] = {name: partial(votes, name) for name in (*others, *named)}
    own += [column for name in questions for column in parts[name]]
    return Export("Label Studio", "annotations", questions, own, _column(table, "id"))


def _prodigy(table: Table, settings: DataSettings, is_feature: bool) -> Export | None:
    """Recognise Prodigy's lines, each with a `label` to accept or reject, or `options` to tick.

    `is_feature` says that a column which would be Prodigy's is known to be a feature of the data.
    """
    names = {*table.names}
    if "answer" in names and "cats" in settings.label_columns:
        _refuse_rejected(table)
    if "answer" not in names or names.isdisjoint(["label", "accept"]):
        return None
    is_hashed, named = "_input_hash" in names, first_name(settings.label_columns, table.names)
    if not is_hashed and (named not in (None, "label", "accept") or is_feature):
        return None  # the answers are not about the labels, so it is a plain table
    answers = [class_key(str(cell), True) if cell else None for cell in _column(table, "answer")]
    odd = [line for line, answer in enumerate(answers) if answer and answer not in _ANSWERS]
    if 2 * len(odd) >= sum(map(bool, answers)):
        return None
    own = [name for name in table.names if name[:1] == "_" or _is_under(name, _OF_PRODIGY)]

    def votes() -> list[list[Vote]]:
        if odd:
            raise InputError(
                f"{table.place(odd[0])}: the answer {answers[odd[0]]!r} is none of Prodigy's. "
                "Write accept, reject or ignore."
            )
        columns = (_column(table, name) for name in ("label", "accept", "options"))
        return [_prodigy_votes(*line) for line in zip(answers, *columns, strict=True)]

    def verdicts() -> list[list[Vote]]:
        return [[Vote((str(one),))] if one and one != "ignore" else [] for one in answers]

    users = [name for name in table.names if name not in own]
    subject = ["_input_hash", find_name(settings.id, users) or ""] if is_hashed else users
    lines = zip(answers, *(_column(table, name) for name in subject), strict=True)
    keys = [
        str(line) if answer and not all(map(_is_empty, line)) else None for answer, *line in lines
    ]
    questions: dict[str, Question] = {"label": votes, "accept": votes}
    if named == "answer":
        # The answer is then the class, of the pair of a text and a label.
        own, questions = [name for name in own if name != "label"], {"answer": verdicts}
        pairs = zip(keys, _column(table, "label"), strict=True)
        keys = [key and f"{key} {label}" for key, label in pairs]
    return Export("Prodigy", "label", questions, own, keys)


def _refuse_rejected(table: Table) -> None:
    """Refuse a rejected object of several labels, as it does not say which of them is wrong."""
    for line, answer in enumerate(_column(table, "answer")):
        if answer in ("reject", "ignore"):
            raise InputError(
                f"{table.place(line)}: the answer is {answer!r}, so its `cats` are no labels. "
                "Remove `cats` and `answer` from the lines that were not accepted."
            )


def _prodigy_votes(answer: str | None, label: Any, ticked: Any, options: Any) -> list[Vote]:
    """Return the vote of one of Prodigy's lines. Rejecting a list of options says nothing."""
    options = as_list(_decoded(options))
    if options or not _is_empty(ticked):
        chosen = _listed(ticked) or ()
        offered = tuple(str(one.get("id")) for one in options if isinstance(one, dict))
        return [Vote(chosen, (*offered, *chosen) if offered else None)] * (answer == "accept")
    if _is_empty(label) or answer not in ("accept", "reject"):
        return []
    return [Vote((str(label),) * (answer == "accept"), (str(label),))]


def _doccano(table: Table, settings: DataSettings, for_labels: bool) -> Export | None:
    """Recognise doccano's `label`: a list, or `a#b` in CSV, and empty for an unlabelled row."""
    names = {*table.names}
    if "label" not in names or names.isdisjoint(["text", "data", "filename"]):
        return None
    is_marked = {"id", "Comments"} <= names
    if not is_marked and format_of(table.paths[0]) != "json":
        return None
    first = next(table.batches(["label"], ["label"])).table["label"][0].as_py()
    if not (isinstance(_decoded(first), list) or (is_marked and table.untyped)):
        return None
    cells = [cell if table.untyped else _decoded(cell) for cell in _column(table, "label")]
    if not is_marked and not all(isinstance(cell, list) for cell in cells):
        return None  # null marks the unlabelled rows, so an empty list is an answer
    has_several = KINDS[settings.target].has_several
    if has_several and not _are_doccanos(cells, is_marked, for_labels):
        return None

    def votes() -> list[list[Vote]]:
        tags = [split_at(cell, "#") if table.untyped else as_list(cell) for cell in cells]
        if any(isinstance(tag, list | dict) for own in tags for tag in own):
            raise _spans_error(table, "label")
        counts = settings.unlabelled == ""
        return [[Vote(tuple(dict.fromkeys(map(str, own))))] * bool(own or counts) for own in tags]

    note = " If an empty list means that no label applies, set data.unlabelled=\"''\"."
    note = note if has_several and settings.unlabelled != "" else ""
    own = ["label", "Comments"]
    return Export("doccano", "label", {"label": votes}, own, has_tool_ids=is_marked, note=note)


def _are_doccanos(cells: list[Any], is_marked: bool, for_labels: bool) -> bool:
    """Tell doccano's tags from a plain table's, in which `[]` says that no label applies."""
    if is_marked:
        texts = [cell for cell in cells if isinstance(cell, str) and cell.strip()]
        is_parted = separator_of(texts) == "#"
        return is_parted or not any(set(text) & set(";|,[") for text in texts)
    # As a plain table it would have no row left to label, and most of its rows would have no tag.
    are_names = all(isinstance(tag, str) for cell in cells for tag in cell)
    return are_names and not for_labels and 2 * cells.count([]) > len(cells)


def _spans_error(table: Table, name: str) -> InputError:
    return InputError(
        f"{table.origin}, column {name!r}: it marks spans, boxes or free text, and a label must be "
        "of the whole row. Export a project that asks for choices."
    )


def _column(table: Table, name: str) -> list[Any]:
    """Return a column's cells, or None for each line if the table lacks the column."""
    if name not in table.names:
        return [None] * table.count()
    return [cell for batch in table.batches([name], [name]) for cell in batch.table[0].to_pylist()]


def _decoded(cell: Any) -> Any:
    """Return the list or object that a cell holds as JSON, or else the cell."""
    if not isinstance(cell, str) or cell.lstrip()[:1] not in ("[", "{"):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return cell


def _listed(cell: Any) -> tuple[str, ...] | None:
    items = printed_list(cell) if isinstance(cell, str) else cell
    return None if items is None else tuple(dict.fromkeys(map(str, as_list(items))))


def _is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _is_under(name: str, outer: Collection[str]) -> bool:
    return any(name == one or name.startswith(f"{one}.") for one in outer)
