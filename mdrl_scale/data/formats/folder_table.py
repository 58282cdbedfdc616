"""Present images or text files as a table, with a row for each file."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from mdrl_scale.config.backbone import Kind
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.class_folders import cls_files, read_cls, split_and_class
from mdrl_scale.data.formats.decoding import decode_document
from mdrl_scale.data.formats.folder_files import Entry, Reader
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.formats.typed import TypedFile
from mdrl_scale.errors import InputError
from mdrl_scale.text import folded, listed

_SPAN = pa.struct({"path": pa.binary(), "start": pa.int64(), "size": pa.int64()})
_UNZIPPED = pa.struct({"bytes": pa.large_binary(), "path": pa.string()})
_JOIN_IMAGES = " To join the two, give a table with a column of paths, and name that in data.image."
_BATCH_ROWS = 1 << 16
_READ_ROWS, _READ_BYTES = 1 << 12, 1 << 26  # of a batch that holds the files' content


class FolderTable(Table):
    """A table of files: id, folder, and image or text. Some layouts add split, cls and sample."""

    kind: Kind = "image"
    metadata: Table | None = None  # the table that lists the images, if one does

    def __init__(
        self, path: Path, root: Path, rows: list[Entry], others: list[Entry], settings: DataSettings
    ) -> None:
        """Make a row of each of `rows`. `others` are further files, and names start at `root`."""
        self.kind = "image" if rows[0].is_image else "text"
        columns, notes = _columns(path, root, rows, others, settings)
        self._describe([path], _Files(path, columns, rows, self.kind, settings), [1], settings)
        self.notes += notes

    def complete(self, settings: DataSettings) -> DataSettings:
        """Return the settings under which the content is all that is learnt from.

        The folder would give the class away.
        """
        for name in ("text", "features", "categorical"):
            if getattr(settings, name) not in (None, self.kind):
                raise InputError(
                    f"data.{name} is for a table, and {self.origin} holds {self.kind}s. Leave it "
                    f"out.{_JOIN_IMAGES if self.kind == 'image' else ''}"
                )
        text, image = ("text", None) if self.kind == "text" else (None, "image")
        return replace(settings, id=self.names[0], text=text, image=image, features=[self.kind])


class Listing(TypedFile):
    """A reader of rows that are already in memory."""

    from_text = True  # so that the predictions come as a CSV too

    def __init__(self, path: Path, table: pa.Table, settings: DataSettings) -> None:
        super().__init__(path, settings)
        self.names, self.parsed_bytes, self._table = table.column_names, 0, table
        self._rows = len(table)

    def _place(self, row: int) -> str:
        return f"{self.path}, {self._table[0][row]}"

    def _tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        for start in range(0, len(self._table), _BATCH_ROWS):
            yield self._table.select(columns).slice(start, _BATCH_ROWS)


class _Files(Listing):
    """A listing with one more column, which says where each image is or else is read on demand."""

    def __init__(
        self, path: Path, table: pa.Table, entries: list[Entry], kind: Kind, settings: DataSettings
    ) -> None:
        if kind == "image" and not entries[0].is_zipped:
            spans = [(os.fsencode(one.file), one.start, one.size) for one in entries]
            table, entries = table.append_column(kind, pa.array(spans, _SPAN)), []
        super().__init__(path, table, settings)
        self._unread, self._kind, self._encoding = entries, kind, settings.encoding
        self.names = list(dict.fromkeys([*self.names, kind]))

    def _tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return self._tables_around(columns, slice(0, self._rows))[1]

    def _tables_around(self, columns: Sequence[str], span: slice) -> tuple[int, Iterator[pa.Table]]:
        if self._unread and self._kind in columns:
            return span.start, (table.select(columns) for table in self._with_content(span))
        return 0, super()._tables(columns)

    def _with_content(self, span: slice) -> Iterator[pa.Table]:
        with Reader() as reader:
            first, held, size = span.start, [], 0
            for row in range(span.start, span.stop):
                held.append(reader.read(self._unread[row]))
                size += len(held[-1])
                if len(held) == _READ_ROWS or size >= _READ_BYTES or row + 1 == span.stop:
                    cells = self._cells(held, first)
                    yield self._table[first : row + 1].append_column(self._kind, cells)
                    first, held, size = row + 1, [], 0

    def _cells(self, files: list[bytes], first: int) -> pa.Array:
        if self._kind == "image":
            return pa.array([(data, None) for data in files], _UNZIPPED)
        texts = [
            decode_document(data, self._place(row), self._encoding, self.notes)
            for row, data in enumerate(files, first)
        ]
        return pa.array(texts, pa.string())


def unicode_name(name: str) -> str:
    """Return a file's name as valid Unicode, which on disk it need not be."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _columns(
    path: Path, root: Path, rows: list[Entry], others: list[Entry], settings: DataSettings
) -> tuple[pa.Table, list[str]]:
    """Return all columns but the content, and notes on how they were read."""

    def in_archive(entry: Entry) -> str:
        archive = "" if entry.size is None else f"{entry.path.relative_to(root).as_posix()}/"
        return unicode_name(archive + entry.name)

    named = [entry._replace(name=unicode_name(entry.name)) for entry in rows]
    ids = [entry.name for entry in named]
    if len(set(ids)) < len(ids):  # each shard counts from 0
        ids = [unicode_name(f"{entry.path.name}/{entry.name}") for entry in rows]
    if len(set(ids)) < len(ids):  # and so do the shards of each split
        ids = list(map(in_archive, rows))
    splits, folders = split_and_class(named, settings.unlabelled)
    columns: dict[str, Sequence[str | None]] = {settings.id or "id": ids, "folder": folders}
    notes: list[str] = []
    if splits and (names := sorted(set(filter(None, splits)))):
        columns["split"] = splits
        if "folder" in map(folded, settings.label_columns):
            if not any(folders):
                raise InputError(
                    f"{path} has the splits {listed(names)}, with no class folders in them. Give a "
                    "file of ids and labels with data.labels=FILE in place of data.label. If those "
                    "are the classes, set data.label=split."
                )
            notes.append(
                f"Took {listed(names)} for splits, and the folders in them for classes. "
                "data.unlabelled can name a split whose classes are not to be used."
            )
    if any(files := cls_files(rows, others)):
        columns["cls"] = read_cls(files, settings.encoding, notes)
        if len(set(filter(None, files))) < sum(map(bool, files)):
            columns["sample"] = [
                in_archive(file) if file else name for file, name in zip(files, ids, strict=True)
            ]
            notes.append(
                "Some .cls files serve several files, and each of those is a row. "
                "data.group=sample keeps them together when accuracy is estimated."
            )
    return pa.table({name: pa.array(cells, pa.string()) for name, cells in columns.items()}), notes
