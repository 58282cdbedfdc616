"""Present a labelling tool's export as a table with a row and a settled label for each example."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.names import find_name, first_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.formats.typed import TypedFile
from mdrl_scale.errors import InputError
from mdrl_scale.labels.exports.review_fields import FIELDS, QUESTION
from mdrl_scale.labels.exports.tools import Export, recognised
from mdrl_scale.labels.exports.votes import Vote
from mdrl_scale.labels.reading.kinds import KINDS
from mdrl_scale.text import as_list, listed

_NAMING = ("id", "truth", "group", "weak", "text", "image", "features", "ignore", "categorical")


class ExportTable(Table):
    """An export with the user's own columns and the labels, and none of the tool's bookkeeping."""

    def __init__(
        self, table: Table, file: "_Examples", settings: DataSettings, export: Export
    ) -> None:
        self._describe(table.paths, file, [1], settings)
        self.untyped, self.from_text = table.untyped, table.from_text
        self.tool, self.has_tool_ids, self.label = export.tool, export.has_tool_ids, file.label
        self.variant = f"{export.tool} {settings.target} {settings.unlabelled}"

    def complete(self, settings: DataSettings) -> DataSettings:
        """Return the settings with the labels and the text named, where the user named none."""
        text = first_name(["text", "data.text"], self.names)
        has_image = first_name(["image", "data.image"], self.names)
        is_free = text and not has_image and not first_name(_named_columns(settings), [text])
        if is_free and not (settings.text or settings.image or settings.features):
            settings = replace(settings, text=text)
        return replace(settings, label=settings.label or self.label)


def as_export(
    table: Table | ArrayFiles,
    settings: DataSettings,
    inputs: Collection[str],
    *,
    for_labels: bool = False,
) -> Table | ArrayFiles:
    """Return an `ExportTable` if a labelling tool wrote the table, and otherwise the table.

    `inputs` name columns that are wanted, and hold no labels. A file that is read `for_labels`
    gives its annotations even if `data.label` names a column of the data.
    """
    if not isinstance(table, Table):
        return table
    if for_labels and (answers := _as_answers(table, settings)):
        return answers
    wanted = [*inputs, *_named_columns(settings)]
    wanted = [name for name in wanted if name not in settings.label_columns]
    if not (export := recognised(table, settings, wanted, for_labels)):
        return table
    # As `text`, Label Studio's column has the name that new rows from elsewhere are likely to have.
    file = _Examples(table, export, settings, [*wanted, "text"], for_labels)
    return ExportTable(table, file, settings, export)


def _as_answers(table: Table, settings: DataSettings) -> ExportTable | None:
    """Return Label Studio's export of a review's tasks, as a file that the review page saved."""
    found = {name: first_name([key, f"data.{key}"], table.names) for name, key in FIELDS.items()}
    if not (found["id"] and found["reason"] and found["draw"]):
        return None
    settings = replace(settings, label=QUESTION)
    if not (export := recognised(table, settings, (), for_labels=True)):
        raise InputError(
            f"{table.origin} holds tasks for Label Studio, and no answers. Import it there, label "
            "the tasks, and name the project's export in data.labels."
        )
    # An export names the question only if some task has an answer to it.
    asked = export.questions.get(QUESTION) or (lambda: [[] for _ in range(table.count())])
    export = replace(export, label="label", questions={"label": asked}, has_tool_ids=False)
    file = _Examples(table, export, replace(settings, label=None), [], for_labels=True)
    file.rename({name: stored for name, stored in found.items() if stored})
    answers = ExportTable(table, file, settings, export)
    answers.untyped = True  # its ids and labels are spelt as in review.csv
    return answers


def _named_columns(settings: DataSettings) -> list[str]:
    return [name for key in _NAMING for name in as_list(getattr(settings, key))]


class _Examples(TypedFile):
    """A reader of each example's first line. Its cells stream, and only the labels are held."""

    def __init__(
        self,
        table: Table,
        export: Export,
        settings: DataSettings,
        wanted: list[str],
        for_labels: bool,
    ) -> None:
        super().__init__(table.paths[0], settings)
        self._table, self._export, self.parsed_bytes = table, export, table.parsed_bytes
        self.notes = table.notes
        # Each of a list of columns is one question, with one answer a row.
        self._kind = KINDS["multiclass" if isinstance(settings.label, list) else settings.target]
        firsts: dict[object, int] = {}
        keys = enumerate(export.keys or [None] * table.count())
        lines = [line if key is None else firsts.setdefault(key, line) for line, key in keys]
        self._lines, self._row_of = np.unique(lines, return_inverse=True)
        self._rows = len(self._lines)

        offered = [*export.questions, export.label]
        named = [name for one in settings.label_columns if (name := find_name(one, offered))]
        is_default = not named and (for_labels or not settings.label)
        self.label = named[0] if named else export.label
        self._labels: dict[str, pa.Array | None] = dict.fromkeys(
            [self.label] if is_default else named
        )
        self._columns = _own_columns(table.names, export, wanted, self._labels)
        self.names = [*self._columns, *self._labels]
        # A review leaves out columns with no name. It must not show this one, which would be
        # read back in place of the answers.
        self.unnamed = table.unnamed | {self.label} if is_default else table.unnamed
        self.notes.append(f"Read {table.origin} as an export of {export.tool}.{export.note}")

    def rename(self, columns: dict[str, str]) -> None:
        """Keep only these columns, under their keys, and put the labels after the first two."""
        self._columns, self.unnamed, names = columns, frozenset(), [*columns]
        self.names = [*names[:2], *self._labels, *names[2:]]

    def _place(self, row: int) -> str:
        return self._table.place(int(self._lines[row]))

    def _tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        labels = {name: self._settled(name) for name in columns if name in self._labels}
        stored = [self._columns[name] for name in columns if name not in labels]
        if not stored:
            yield pa.table(labels)
            return
        first = 0
        for places, batch in self._table.pick(stored, self._lines):
            kept, span = batch.table.take(places), slice(first, first + len(places))
            first = span.stop
            cells = {name: kept[self._columns[name]] for name in columns if name not in labels}
            cells |= {name: column[span] for name, column in labels.items()}
            yield pa.table(cells).select(columns)

    def _settled(self, name: str) -> pa.Array:
        """Return a question's labels. They are read on demand, as new rows need none."""
        if (cells := self._labels[name]) is not None:
            return cells
        questions, origin = self._export.questions, self._table.origin
        if name not in questions and len(questions) != 1:
            raise InputError(
                f"Which column of {origin} holds the labels? It has "
                f"{listed([*questions] or [*self._columns])}. Name it with data.label."
            )
        rows: list[list[Vote]] = [[] for _ in self._lines]
        read = questions.get(name) or next(iter(questions.values()))
        for row, votes in zip(self._row_of, read(), strict=True):
            rows[row] += votes
        texts, doubts = self._kind.settle(rows, self._place)
        if doubts:
            self.notes.append(
                f"The answers in {origin} disagree on {doubts:,} rows, and what they leave open "
                f"is predicted.{self._kind.advice_on_doubts}"
            )
        self._labels[name] = cells = pa.array(texts, pa.string())
        return cells


def _own_columns(
    names: list[str], export: Export, wanted: list[str], labels: Collection[str]
) -> dict[str, str]:
    """Map the names of the user's columns to those in the file. `text` may name `data.text`."""
    asked = {find_name(name, names) for name in wanted}
    kept = [name for name in names if name in asked or name not in export.bookkeeping]
    short = {
        stored: name
        for name in wanted
        for outer in ("data", "meta")
        if (stored := find_name(f"{outer}.{name}", kept)) and stored not in asked
        if outer == "data" or not find_name(name, kept)
    }
    # The user's own id outranks the task's, which has the same name.
    kept = [name for name in kept if not find_name(name, list(short.values()))]
    return {short.get(name, name): name for name in kept if name not in labels}
