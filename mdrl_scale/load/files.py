"""Open the files that the settings name, and read the ids, labels and groups of their rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import rounding
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.files import find_files, root_of
from mdrl_scale.data.formats.folder_table import FolderTable
from mdrl_scale.data.formats.folders import open_folder
from mdrl_scale.data.formats.ids import RowIndex, checked_ids
from mdrl_scale.data.formats.image_metadata import ListedImages
from mdrl_scale.data.formats.kept import kept_names
from mdrl_scale.data.formats.names import find_name, require_name, require_names, weak_columns
from mdrl_scale.data.formats.partitions import partition_columns
from mdrl_scale.data.formats.tables import Table, open_files
from mdrl_scale.errors import InputError
from mdrl_scale.labels.exports.table import ExportTable, as_export
from mdrl_scale.labels.reading.classes import check_length
from mdrl_scale.labels.reading.files import USUAL_NAMES, LabelFile, column_labels
from mdrl_scale.labels.reading.groups import group_codes
from mdrl_scale.labels.reading.list_files import read_list
from mdrl_scale.labels.reading.listed import Listed
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reviews.following import Follower
from mdrl_scale.load.features import Reserved
from mdrl_scale.load.remembered import Memory
from mdrl_scale.remote.paths import as_path
from mdrl_scale.text import as_list, folded, listed


@dataclass(frozen=True)
class OpenFiles:
    """The files of a job. All are opened first, so that a wrong name is refused at once.

    The methods take the `cells` of the reserved columns, which are read with the features.
    """

    data: Table | ArrayFiles
    settings: DataSettings  # with the columns named that the data's format leaves no doubt of
    columns: dict[str, str]  # the reserved ones, by their role: label, id, truth, group or weak
    labels: list[LabelFile]
    truth_file: LabelFile | None
    edges: list[Path] | None
    or_numbers: bool  # as in `RowIndex`
    class_list: Listed | None

    @classmethod
    def of(cls, settings: DataSettings, need_labels: bool, memory: Memory) -> "OpenFiles":
        class_list = read_list(settings.classes, settings)
        hints = [*filter(None, [*settings.label_columns, settings.id])]
        data = open_data(replace(settings, labels=memory.names), hints)
        # Answers that number a table's rows still hold once an image that it lacks is added.
        or_numbers = isinstance(data, ListedImages) and settings.id is None
        settings = _completed(settings, data)
        kept_names(settings, data)  # refuses a wrong name before the slow work
        wanted = {**_label_columns(settings), "id": settings.id, "truth": settings.truth}
        found = {role: find_name(name, data.names) for role, name in wanted.items()}
        columns = {role: name for role, name in found.items() if name}
        if settings.group is not None:
            columns["group"] = _group_column(settings, data, columns)
        columns |= {f"weak[{name}]": name for name in _weak_columns(settings, data, columns)}
        labels = memory.open(settings, data.names)
        has_others = bool(class_list or settings.weak or memory.has_any)
        _check_columns(settings, data, columns, labels, need_labels and not has_others)
        truth = None if "truth" in columns else _open_truth(settings, data)
        edges = find_files(settings.edges, "data.edges") if settings.edges else None
        return cls(data, settings, columns, labels, truth, edges, or_numbers, class_list)

    def index(self, cells: Reserved, count: int) -> tuple[RowIndex, list[str]]:
        """Return the index of the `count` rows, and a note if a file of labels lent its ids."""
        ids, notes = None, []
        if "id" in self.columns:
            ids = read_ids(cells[self.columns["id"]], count, self.data)
        elif self.settings.id is not None and self.labels:
            ids = self.labels[0].ids_in_row_order(count)
            if ids is not None:
                notes.append(f"Took the ids of the rows, in order, from {self.labels[0].name}.")
        return RowIndex(self.data.origin, count, ids, self.or_numbers), notes

    def id_warnings(self, index: RowIndex) -> list[tuple[str, str]]:
        """Warn of ids that look rounded. They are unique, so every row can still be named."""
        if index.ids is None or "id" not in self.columns:
            return []
        table = self.data if isinstance(self.data, Table) else None
        row = rounding.first_rounded(index.ids, self.columns["id"], table, self.settings.sheet)
        if row is None:
            return []
        message = (
            f"{self.data.place(row)}: the id {index.ids[row].as_py()!r} may have been rounded, and "
            f"the results may then not match your other records. {rounding.CAUSE}"
        )
        return [(message, rounding.WAY_OUT)]

    def own_labels(self, cells: Reserved, index: RowIndex) -> Iterator[RawLabels]:
        """Yield the labels in the data's own columns, if it has any."""
        if names := [name for role, name in self.columns.items() if role.startswith("label")]:
            yield self._column(self.columns.get("label") or names, cells, index)

    def weak_labels(self, cells: Reserved, index: RowIndex) -> Iterator[tuple[str, RawLabels]]:
        """Yield each column of weak labels with its name, one at a time to save memory."""
        for role, name in self.columns.items():
            if role.startswith("weak"):
                yield name, self._column(name, cells, index)

    def truth(self, cells: Reserved, index: RowIndex, follower: Follower) -> RawLabels | None:
        """A collective: return the true labels, from their column or their file."""
        if "truth" in self.columns:
            return self._column(self.columns["truth"], cells, index)
        return self.truth_file.read(index, follower) if self.truth_file else None

    def groups(self, cells: Reserved, index: RowIndex) -> np.ndarray | None:
        if "group" not in self.columns:
            return None
        return group_codes(cells[self.columns["group"]], index.count, "data.group", index.origin)

    @property
    def label_notes(self) -> list[str]:
        """The notes on how the files of labels and of the truth were read, once they are."""
        notes = [note for file in self.labels for note in file.notes]
        return notes + (self.truth_file.encoding_notes if self.truth_file else [])

    def _column(self, names: str | list[str], cells: Reserved, index: RowIndex) -> RawLabels:
        given = column_labels(self.data, names, cells, self.settings)
        return check_length(given, index.count, index.origin)


def open_data(settings: DataSettings, hints: list[str]) -> Table | ArrayFiles:
    """Open `data.path`. `hints` are names that its header may hold."""
    others = [*as_list(settings.labels), *as_list(settings.truth), *as_list(settings.edges)]
    hints = [*hints, *as_list(settings.text), *as_list(settings.image), *as_list(settings.group)]
    others += [settings.classes] if isinstance(settings.classes, str) else []
    hints += as_list(settings.weak)
    if folder := open_folder(settings, others, hints):
        return folder
    paths = find_files(settings.path or "", "data.path", apart=others)
    named = settings.features, settings.categorical, settings.keep, settings.truth
    wanted = [*hints, *(name for names in named for name in as_list(names))]
    partitions = partition_columns(paths, root_of(as_path(settings.path or "")), wanted)
    return as_export(open_files(paths, settings, hints, partitions), settings, hints)


def _completed(settings: DataSettings, data: Table | ArrayFiles) -> DataSettings:
    """Return the settings with the columns named that the data's format leaves no doubt of."""
    if isinstance(data, FolderTable | ExportTable):
        return data.complete(settings)
    if isinstance(data, Table) and data.is_fasttext:
        return replace(settings, label=settings.label or "label", text=settings.text or "text")
    return settings


def read_ids(cells: Any, count: int, data: Table | ArrayFiles) -> pa.Array:
    if isinstance(cells, np.ndarray):
        cells = pa.array(np.char.decode(cells) if cells.dtype.kind == "S" else cells)
    if len(cells) != count:
        raise InputError(f"data.id: {data.origin} has {len(cells):,} ids for {count:,} rows.")
    return checked_ids(cells, data.place, from_text=data.untyped)


def _group_column(settings: DataSettings, data: Table | ArrayFiles, columns: dict[str, str]) -> str:
    if not data.names:
        raise InputError(
            f"data.group names a column, and {data.origin} is a plain array. Save the features "
            "and the groups together, as a table or as two arrays of an .npz."
        )
    name = require_name(settings.group or "", data.names, "data.group", data.origin)
    labels = [columns.get(key) for key in _label_columns(settings)]
    if name in (*labels, *(find_name(text, data.names) for text in as_list(settings.text))):
        raise InputError(
            f"data.group: the column {name!r} is also named in data.label or data.text. Name the "
            "column that says whose row it is, such as a customer's number."
        )
    return name


def _weak_columns(
    settings: DataSettings, data: Table | ArrayFiles, columns: dict[str, str]
) -> list[str]:
    """Return the columns of `data.weak`. `columns` are those that have other roles."""
    if not settings.weak:
        return []
    if not data.names:
        raise InputError(
            f"data.weak names columns, and {data.origin} is a plain array. Save the features and "
            "the weak labels together, as a table or as arrays of an .npz."
        )
    matched = require_names(as_list(settings.weak), data.names, "data.weak", data.origin)
    names = weak_columns(settings, data.names)
    content = [*as_list(settings.text), *as_list(settings.image)]
    taken = [name for role, name in columns.items() if role != "truth"]
    taken += filter(None, (find_name(name, data.names) for name in content))
    if twice := [name for name in names if name in taken] if names else matched:
        raise InputError(
            f"data.weak: the column {twice[0]!r} is also named in another setting, such as "
            "data.label. Name it once."
        )
    return names


def _label_columns(settings: DataSettings) -> dict[str, str | None]:
    """Return the one column of labels, or each of the yes/no columns, under a role of its own."""
    if isinstance(settings.label, list):
        return {f"label[{place}]": name for place, name in enumerate(settings.label)}
    return {"label": settings.label}


def _check_columns(
    settings: DataSettings,
    data: Table | ArrayFiles,
    columns: dict[str, str],
    files: list[LabelFile],
    need_labels: bool,
) -> None:
    """Refuse a `data.label` or a `data.id` that no file has, and a lack of labels."""
    elsewhere = [name for file in files for name in file.names]
    for setting, wanted in {**_label_columns(settings), "id": settings.id}.items():
        # The ids of a table are never only in its label file: they would be taken for row numbers.
        may_be_elsewhere = setting != "id" or not isinstance(data, Table)
        found = may_be_elsewhere and any(find_name(wanted, file.names) for file in files)
        if wanted is not None and setting not in columns and not found:
            if setting == "label" and wanted.startswith("["):
                raise InputError(
                    f"data.label={wanted} names several columns. If each says yes or no to one "
                    "label, set data.target=multilabel. Otherwise name a single column."
                )
            if not data.names and not files:
                raise InputError(
                    f"data.{setting} names a column, and {data.origin} is a plain array. Give a "
                    "file of labels with data.labels=FILE."
                )
            require_name(wanted, data.names or elsewhere, f"data.{setting}", data.origin)
            raise InputError(f"data.{setting}: {data.origin} has no column {wanted!r}.")
    if need_labels and not files and not columns.keys() & _label_columns(settings):
        likely = next((name for name in data.names if folded(name) in USUAL_NAMES), "NAME")
        has = f" {data.origin} has {listed(data.names)}." if data.names else ""
        raise InputError(
            f"There are no labels. Name their column with data.label={likely}, or their file "
            "with data.labels=FILE; task=suggest picks the first rows to label. To start without "
            f"any, list the classes in data.classes, or name weak labels in data.weak.{has}"
        )


def _open_truth(settings: DataSettings, data: Table | ArrayFiles) -> LabelFile | None:
    if settings.truth is None:
        return None
    try:
        paths = find_files(settings.truth, "data.truth")
    except InputError as error:
        has = f" Nor is it a column of {data.origin}, which has {listed(data.names)}."
        raise InputError(f"{error}{has if data.names else ''}") from None
    return LabelFile(paths, "data.truth", settings, data.names)
