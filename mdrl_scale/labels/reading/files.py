"""Read labels or truth from a file of their own: an array, a list, or a table joined by id."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.cells import flat, is_text
from mdrl_scale.data.formats.escaping import unescaped
from mdrl_scale.data.formats.files import format_of
from mdrl_scale.data.formats.ids import RowIndex, check_unique, checked_ids, readable_ids
from mdrl_scale.data.formats.names import find_name, first_name
from mdrl_scale.data.formats.rounding import maybe_rounded
from mdrl_scale.data.formats.tables import Table, open_files
from mdrl_scale.errors import InputError
from mdrl_scale.labels.answers import REASONS, rows_at_draw
from mdrl_scale.labels.exports.join import by_content
from mdrl_scale.labels.exports.table import ExportTable, as_export
from mdrl_scale.labels.reading.classes import check_length
from mdrl_scale.labels.reading.kinds import KINDS, read_labels
from mdrl_scale.labels.reading.one_a_line import read_one_a_line
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reading.spellings import class_key
from mdrl_scale.labels.reading.tag_cells import as_json
from mdrl_scale.labels.reviews.following import GONE, Follower, Lines
from mdrl_scale.labels.reviews.kept import author_of
from mdrl_scale.labels.reviews.lines import (
    fingerprint_column,
    is_review,
    shown_fingerprints,
    written_fingerprints,
)
from mdrl_scale.labels.reviews.projects import in_passes, left_out
from mdrl_scale.labels.reviews.sheets import COLUMNS, Sheet, SheetTable, split
from mdrl_scale.text import as_list, folded, listed, printable

USUAL_NAMES = ("label", "labels", "class", "target", "y")
_ID_NAMES = ("id", "row", "index", "node")
_OPEN = -2  # in place of a row that is yet to be found


def column_labels(
    data: Table | ArrayFiles, names: str | list[str], columns: Any, settings: DataSettings
) -> RawLabels:
    """Read the column `names` of `columns`. A list of names is of tags, with cells of yes or no."""
    if isinstance(names, str):
        origin, cells = f"{data.origin}, column {names!r}", columns[names]
    else:
        origin, cells = str(data.origin), {name: columns[name] for name in names}
    facts = {"from_text": data.untyped, "from_table": isinstance(data, Table), "place": data.place}
    return read_labels(cells, origin, settings, **facts)


def _reasons(cells: pa.Array) -> np.ndarray:
    """Read a review's reasons. The column may be the user's own, so other text becomes empty."""
    # A correction by hand settles its row, as the answer to a conflict does.
    meant = {reason: reason for reason in REASONS} | {"correction": "conflict"}
    places = pc.index_in(pc.utf8_trim_whitespace(cells), pa.array([*meant]))
    return np.array([*meant.values(), ""], object)[places.fill_null(len(meant))]


def _holds_reasons(table: Table, name: str) -> bool:
    """Tell the column of a review's reasons from that of a tag which is called so."""
    if folded(name) != "reason":
        return False
    cells = flat(table.read([name])[name])
    return is_text(cells.type) and bool((_reasons(cells) != "").any())


def _followed(
    table: Table,
    given: RawLabels,
    ids: pa.Array,
    draws: list[Any] | None,
    index: RowIndex,
    follower: Follower | None,
    is_forgiving: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the lines that are known by their content, and a mask of those lines."""
    prints = written_fingerprints(table, ids) if follower else []
    if follower and not any(prints) and not follower.has_ids:
        prints = shown_fingerprints(table, ids, follower.content) if is_review(table) else []
        if not any(prints):
            follower.check_numbered(table.origin, rows_at_draw(draws or ()))
    if follower is None or not any(prints):
        return np.zeros(len(ids), np.int64), np.zeros(len(ids), bool)
    answers = [class_key(given.values[n], True) if n >= 0 else None for n in given.index]
    lines = Lines(table.origin, table.place, prints, answers, index.match(ids), is_forgiving)
    rows = follower.rows_of(lines)
    followed = np.array([one is not None for one in prints])
    return np.where(followed, rows, 0), followed


def _rows_by_id(
    table: Table, given: RawLabels, key: str, ids: pa.Array, index: RowIndex, rows: np.ndarray
) -> np.ndarray:
    """Return `rows` with those that are `_OPEN` found. A line with no label may have any id."""
    used = given.filled
    by_id, rows = used[rows[used] == _OPEN], np.where(rows == _OPEN, 0, rows)
    rounded = maybe_rounded({key: ids}, table)[key]
    rows[by_id] = index.find(ids.take(by_id), partial(_place, table, by_id), rounded[by_id])
    check_unique(pa.array(rows[used]), ids.take(used), partial(_place, table, used))
    return rows


def _of_unknown_ids(table: Table, unknown: np.ndarray, index: RowIndex) -> list[tuple[str, str]]:
    if not unknown.any():
        return []
    message = (
        f"Left out {int(unknown.sum()):,} labels whose ids are not in {index.origin}. The first is "
        f"at {table.place(int(unknown.argmax()))}."
    )
    return [(message, "They count again if their rows come back.")]


def _as_texts(table: Table, names: Sequence[str | list[str] | None]) -> list[pa.Array]:
    """Read each column as text. Nested cells, and a list of columns of yes and no, become JSON."""
    cells = table.read(list(dict.fromkeys(name for one in names for name in as_list(one))))

    def text(name: str | list[str] | None) -> pa.Array:
        if name is None:
            return pa.nulls(len(next(iter(cells.values()))), pa.string())
        if isinstance(name, list):
            lines = pa.table({tag: text(tag).fill_null("") for tag in name}).to_pylist()
            return pa.array([json.dumps(one) if any(one.values()) else "" for one in lines])
        if pa.types.is_nested((column := flat(cells[name])).type):
            return as_json(column.to_pylist())
        return readable_ids(column).cast(pa.string())

    return list(map(text, names))


def _place(table: Table, lines: np.ndarray, entry: int) -> str:
    return table.place(int(lines[entry]))


@dataclass(frozen=True)
class _Layout:
    """Which columns of a table of labels hold what."""

    table: Table
    key: str | None
    labels: str | list[str]  # a list has columns of yes and no
    reason: str | None
    draw: str | None


class LabelFile:
    """A file of labels. It is opened before the features, so a wrong name is refused at once."""

    def __init__(
        self,
        shards: list[Path] | SheetTable,
        setting: str,
        settings: DataSettings,
        inputs: Sequence[str] = (),
        name: str | None = None,
    ) -> None:
        """Open the shards, which the user calls `name`. `inputs` name the data's columns."""
        self.paths = paths = shards if isinstance(shards, list) else []
        self.author = author_of(paths[0]) if paths else ""
        self.is_forgiving = False  # lines whose rows are gone are left out, and not refused
        self.warnings: list[tuple[str, str]] = []  # once it is read
        self._setting, self._id = setting, settings.id
        self._settings, self._reading = settings, DataSettings(encoding=settings.encoding)
        single = settings.label if isinstance(settings.label, str) else None
        wanted = ("truth",) * (setting == "data.truth") + (single, *USUAL_NAMES)
        self._wanted = [name for name in wanted if name]
        hints = [*self._wanted, *settings.label_columns, self._id or "id"]
        # An object under one of the wanted names is one cell, unless a key inside it is named.
        whole = [name for name in self._wanted if not (single or "").startswith(f"{name}.")]
        reading = replace(self._reading, label=whole, target="multilabel")
        file = open_files(shards, reading, hints) if isinstance(shards, list) else shards
        is_ours = isinstance(file, Table) and is_review(file)  # whatever columns it shows
        self._file = file if is_ours else as_export(file, settings, inputs, for_labels=True)
        self.names, self.name = self._file.names, name or str(self._file.origin)

    @classmethod
    def of_sheet(
        cls, sheet: Sheet, settings: DataSettings, path: object, where: str
    ) -> "LabelFile":
        """Open one person's answers, of several people's in `path`. `where` is its short name."""
        name = f"{printable(sheet.who)} ({where})"
        file = cls(
            SheetTable(sheet, f"{path}, by {sheet.who!r}"), "data.labels", settings, (), name
        )
        file.author, file.is_forgiving = name, True
        return file

    def parts(self) -> list["LabelFile"]:
        """Return it as files that have one author each, and no row twice. Most are just that.

        A file of `task=answers` is not, nor is the export of a project with several reviews.
        """
        table = self._file
        if isinstance(table, ExportTable) and "undrawn" in table.names and self.sheet:
            return self._parts_of_project(table, self.sheet)
        sheets = split(table) if isinstance(table, Table) else []
        parts = [self.of_sheet(one, self._settings, table.origin, self.name) for one in sheets]
        return parts or [self]

    def _parts_of_project(self, table: ExportTable, sheet: Sheet) -> list["LabelFile"]:
        """Add the blank lines that an export leaves out, and put a row's later answers apart."""

        def part(one: Sheet) -> LabelFile:
            file = self.of_sheet(one, self._settings, table.origin, self.name)
            file.name, file.author = self.name, self.author
            return file

        passes = in_passes(replace(sheet, place=table.place))
        blank = left_out(sheet, table.read(["undrawn"])["undrawn"].to_pylist(), table.origin)
        return [*(map(part, passes) if passes[1:] else [self]), *map(part, blank)]

    @cached_property
    def sheet(self) -> Sheet | None:
        """The file's lines, if they answer a review or correct labels. Plain labels have none."""
        if isinstance(table := self._file, SheetTable):
            return table.sheet
        if not isinstance(table, Table) or not any(_holds_reasons(table, n) for n in self.names):
            return None
        found = self._layout(table, None)
        if not (found.key and found.reason):
            return None
        names = found.key, found.reason, found.labels, found.draw, fingerprint_column(table)
        cells = pa.table(dict(zip(COLUMNS, _as_texts(table, names), strict=True)))
        who = Path(self.author).name
        return Sheet.of_written(who, cells) if table.untyped else Sheet(who, cells)

    @property
    def finds_its_rows(self) -> bool:
        """Whether it knows its rows by their content, wherever they have moved."""
        if self.sheet:
            return any(fingerprint for (*_, fingerprint), _ in self.sheet.lines)
        return isinstance(self._file, ExportTable)

    @property
    def notes(self) -> list[str]:
        """The notes on how an export was read, or on a guessed encoding."""
        return self._file.notes if isinstance(self._file, ExportTable) else self.encoding_notes

    @property
    def encoding_notes(self) -> list[str]:
        return self._file.encoding_notes if isinstance(self._file, Table) else []

    @property
    def beside_ids(self) -> str | None:
        """The name of the other column, if this is a table of the ids and one more."""
        others = [name for name in self.names if folded(name) != folded(self._id or "id")]
        is_pair = isinstance(self._file, Table) and len(self.names) == 2 and len(others) == 1
        return others[0] if is_pair else None

    def ids_in_row_order(self, count: int) -> pa.Array | None:
        """Return the file's ids if it has one for each of `count` rows, to lend to an array."""
        table, name = self._file, find_name(self._id, self.names)
        if not isinstance(table, Table) or name is None:
            return None
        cells = table.read([name])[name]
        if len(cells) != count:
            return None
        ids = checked_ids(cells, table.place, from_text=table.untyped)
        numbers = RowIndex(table.origin, count + 1).match(ids)
        # Row numbers, from 0 or 1, say nothing of order unless they rise.
        return None if (numbers >= 0).all() and (np.diff(numbers) < 0).any() else ids

    def read(self, index: RowIndex, follower: Follower | None = None) -> RawLabels:
        """Read the labels. With a `follower` it is a collective, and answers follow their rows."""
        given = check_length(self.entries(index, follower), index.count, index.origin)
        return replace(given, file=self.name, author=self.author)

    def entries(self, index: RowIndex, follower: Follower | None = None) -> RawLabels:
        """Read the labels as `read` does, but let a file with no ids have any length."""
        if isinstance(self._file, ArrayFiles):
            files = self._file
            vectors = [name for name, shape in files.shapes.items() if np.prod(shape[1:]) == 1]
            name = first_name(self._wanted, files.names)
            name = name or files.only(vectors or list(files.shapes), "labels", "data.label")
            origin = str(files.origin)
            return read_labels(files.values(name), origin, self._settings, place=files.place)
        if isinstance(self._file, ExportTable) and self._file.has_tool_ids:
            return self._export(self._file, index, follower)
        is_list = len(self.names) == 1 and not self._named_columns(self.names)
        if is_list and format_of(self.paths[0]) in ("text", "xlsx"):
            return read_one_a_line(
                self.paths, self._file.origin, index.count, self._wanted, self._settings
            )
        return self._table(self._file, index, follower)

    def _layout(self, table: Table, index: RowIndex | None) -> _Layout:
        """Find the columns of a table of labels. By the `index`, a header may be a first row."""
        # A review's own columns are not to be taken for the data's of the same name.
        reviewed = is_review(table)
        ours = ("reason", "suggested", "draw") if reviewed else ()
        label = first_name([one for one in self._wanted if folded(one) not in ours], table.names)
        several = [] if reviewed else self._named_columns(table.names)
        guessed_header = len(table.names) == 2 and table.untyped and not table.headless
        guessed_header = guessed_header and not (label or several)
        if guessed_header and index and index.has(table.names[:1]):  # the first row
            table = Table(self.paths, replace(self._reading, header=0))
        named = None if folded(self._id or "") in ours else self._id
        key = first_name((named, *_ID_NAMES), table.names)
        rest = [name for name in table.names if name not in (key, label, *several)]
        pair = len(table.names) == 2 and len(rest) + bool(label or several) == 2
        if key is None and rest and (table.names[0] in table.unnamed or pair):
            key = rest.pop(0)
        if KINDS[self._settings.target].has_several and not (label or several) and len(rest) > 1:
            several = [name for name in rest if not _holds_reasons(table, name)]
        if not (label or several) and len(rest) != 1:
            raise InputError(
                f"{self._setting}: which column of {table.origin} holds the labels? It has "
                f"{listed(table.names)}. Name it with data.label, or call it 'label'."
            )
        labels = several or ([label] if label is not None else rest[:1])
        others = [name for name in rest if name not in labels]
        reason = first_name(["reason"], others)
        draw = reason and first_name(["draw (review)", "draw"], others)
        return _Layout(table, key, several or labels[0], reason, draw)

    def _table(self, table: Table, index: RowIndex, follower: Follower | None) -> RawLabels:
        """Read a table of labels, and join it to the rows by content, by id, or else in order."""
        layout, reviewed = self._layout(table, index), is_review(table)
        table, key, reason, draw = layout.table, layout.key, layout.reason, layout.draw
        labels = as_list(layout.labels)
        columns = table.read([name for name in dict.fromkeys([*labels, key, reason, draw]) if name])
        cells = columns
        if table.untyped:
            cells = {name: unescaped(flat(columns[name])) for name in labels}
        given = column_labels(table, layout.labels, cells, self._settings)
        ids = None if key is None else flat(columns[key])
        if not reviewed and (found := by_content(table, given, ids, self._id, index, follower)):
            return found
        if key is None or ids is None:
            return given
        draws = columns[draw].to_pylist() if draw else None
        rows, followed = _followed(table, given, ids, draws, index, follower, self.is_forgiving)
        if self.is_forgiving:
            unknown = ~followed & (index.match(ids) < 0)
            rows, followed = np.where(unknown, GONE, rows), followed | unknown
            self.warnings = _of_unknown_ids(table, unknown & (given.index >= 0), index)
        if (gone := followed & (rows < 0) & (given.index >= 0)).any():
            # Read again without them, so that they bring no class.
            kept = pa.array(np.arange(len(ids)), mask=gone)
            cells = {name: cells[name].take(kept) for name in labels}
            given = column_labels(table, layout.labels, cells, self._settings)
        rows = _rows_by_id(table, given, key, ids, index, np.where(followed, rows, _OPEN))
        if reason is None or not is_text(flat(columns[reason]).type):
            return replace(given, rows=rows, ids=ids)
        reasons = _reasons(flat(columns[reason]))
        blank = np.flatnonzero((given.index < 0) & (reasons != "") & ~followed)
        rows[blank] = index.match(ids.take(blank))
        return replace(given, rows=rows, reasons=reasons, draws=draws, ids=ids)

    def _export(self, table: ExportTable, index: RowIndex, follower: Follower | None) -> RawLabels:
        """Read an export, and join it by `data.id` or by content, never by the tool's own `id`.

        An array has neither, and takes an export of all its rows in order.
        """
        key, several = find_name(self._id, table.names), self._named_columns(table.names)
        columns = table.read([*(several or [table.label]), *filter(None, [key])])
        given = column_labels(table, several or table.label, columns, self._settings)
        ids = None if key is None else flat(columns[key])
        if found := by_content(table, given, ids, self._id, index, follower):
            return found
        if key is None or ids is None:
            is_array = follower and isinstance(follower.content.source, ArrayFiles)
            if is_array and len(given.index) == index.count:
                return given
            raise InputError(
                f"{self._setting}: {table.origin} is an export of {table.tool}, and has neither "
                f"the texts nor all the features of {index.origin}. It has {listed(table.names)}. "
                "Name a column of ids that both have in data.id."
            )
        rows = _rows_by_id(table, given, key, ids, index, np.full(len(ids), _OPEN))
        return replace(given, rows=rows, ids=ids)

    def _named_columns(self, names: list[str]) -> list[str]:
        """Return those of `data.label`'s columns of yes and no that are among the `names`."""
        wanted = self._settings.label if isinstance(self._settings.label, list) else []
        return [name for one in wanted if (name := find_name(one, names))]
