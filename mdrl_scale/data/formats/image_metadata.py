"""Read a folder of images with tables that list them, such as Hugging Face's metadata.csv."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path

import pyarrow as pa

from mdrl_scale.backbone.cells import FileSpan
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.cells import flat, is_text, python_values
from mdrl_scale.data.formats.files import natural_order
from mdrl_scale.data.formats.folder_files import ENDINGS, Entry
from mdrl_scale.data.formats.folder_table import FolderTable, Listing, unicode_name
from mdrl_scale.data.formats.names import find_name, weak_columns
from mdrl_scale.data.formats.references import file_cell
from mdrl_scale.data.formats.tables import Table, joined
from mdrl_scale.errors import InputError
from mdrl_scale.text import as_list, folded, listed

_MANY = 0.1  # of the rows: a column that so many lack is not learnt from
_SAMPLE = 200  # rows, and columns


def open_listed(
    root: Path,
    files: list[Path],
    images: list[Entry],
    settings: DataSettings,
    hints: Collection[str],
) -> Table | None:
    """Return the tables `files` with their images, or None if the images add nothing to them."""
    metadata = [file for file in files if file.name.lower().partition(".")[0] == "metadata"]
    paths = sorted(metadata or files, key=natural_order)
    try:
        whole = Table(paths, settings, hints)
        if not (columns := _path_columns(whole, bool(metadata), settings)):
            return None
        tables = [Table([path], settings, hints) for path in paths]
    except InputError:  # the reader of tables will say what is wrong
        return None
    if not all(find_name(name, table.names) for name in columns for table in tables):
        return None
    named = [[file for table in tables for file in _files(table, name)] for name in columns]
    unlisted = _unlisted(images, named)
    if 2 * (len(images) - len(unlisted)) < len(set(named[0])) or not (metadata or unlisted):
        return None
    others = _other_columns(whole.names, columns, settings) + as_list(settings.text)
    if settings.image is None and set(columns) <= set(hints) - {settings.id, settings.group}:
        others = [name for name in others if name in hints]  # a model asks, and reads only these
    if metadata or not (others or columns[1:]):
        return ListedImages(root, whole, tables, columns, named[0], unlisted, settings)
    if settings.image is None:
        return None
    whole.notes.append(_left_out(unlisted, root, paths[0]))
    return whole


class ListedImages(FolderTable):
    """The rows of the tables, and then a row for each image that they do not list."""

    def __init__(
        self,
        root: Path,
        whole: Table,
        tables: list[Table],
        columns: list[str],
        files: list[str | None],
        unlisted: list[Entry],
        settings: DataSettings,
    ) -> None:
        """`tables` are the shards of `whole`, and `files` are those of the first of `columns`."""
        self.metadata, self._columns = whole, columns
        self._id, self._features = settings.id, settings.features
        parts, paths = [_read(table, whole.names) for table in tables], list(whole.paths)
        notes = [note for table in tables for note in table.notes]
        own_id = find_name(settings.id, whole.names)
        if unlisted and columns[1:]:
            notes.append(_left_out(unlisted, root, paths[0]))
        elif unlisted:
            added = [unicode_name(entry.name) for entry in unlisted]
            parts.append(pa.table(dict.fromkeys(filter(None, [*columns, own_id]), added)))
            paths.append(root / "unlisted")  # for its folder, at which these paths start
            files = [*files, *(entry.file for entry in unlisted)]
            notes.append(self._allow_for(len(unlisted), len(files), whole, settings))

        # A table may lack a column, as a test split lacks its labels.
        names = list(dict.fromkeys(name for part in parts for name in part.column_names))
        cells = {name: joined([_column(part, name) for part in parts]) for name in names}
        repeats = own_id == columns[0] and len(cells[columns[0]].unique()) < len(files)
        unnamed = settings.id is None and len(parts) > len(tables)  # numbers would not say which
        if (repeats or unnamed) and len(set(files) - {None}) == len(files):
            self._id = "image_path" if find_name("id", names) else "id"
            within = (Path(os.path.relpath(file or "", str(root))).as_posix() for file in files)
            cells[self._id] = pa.chunked_array([list(map(unicode_name, within))])

        rows, self._parts = pa.table(cells), list[Listing]()
        for path, part, source in zip(paths, parts, [*tables, None], strict=False):
            self._parts.append(_Part(path, rows[: len(part)], source, settings))
            rows = rows[len(part) :]
        self._describe(paths, self._parts[0], list(map(len, parts)), settings)
        self.origin, self.notes, self.unnamed = whole.origin, notes, whole.unnamed
        self.untyped, self.from_text = whole.untyped, whole.from_text

    def complete(self, settings: DataSettings) -> DataSettings:
        """Return the settings with the columns of images named."""
        return replace(settings, id=self._id, image=self._columns, features=self._features)

    def _file(self, number: int) -> Listing:
        return self._parts[number]

    def _allow_for(self, added: int, rows: int, table: Table, settings: DataSettings) -> str:
        """Return the note on the added rows. If they are many, learn from the images alone."""
        note = (
            f"Added {added:,} images that no table lists, as rows with no label. To leave them "
            "out, name just the tables in data.path, and their column of paths in data.image."
        )
        others = _other_columns(table.names, self._columns, settings)
        if not others or settings.features is not None or added < _MANY * rows:
            return note
        self._features = self._columns
        return (
            f"{note} They lack {listed(others)}. To learn from such a column all the same, name "
            f"it in data.features, together with {self._columns[0]!r}."
        )


class _Part(Listing):
    """The rows of one table, or else the unlisted images."""

    def __init__(
        self, path: Path, rows: pa.Table, source: Table | None, settings: DataSettings
    ) -> None:
        super().__init__(path, rows, settings)
        self._source = source

    def _place(self, row: int) -> str:
        return self._source.place(row) if self._source else f"{self.path.parent}, an unlisted image"


def _path_columns(table: Table, is_metadata: bool, settings: DataSettings) -> list[str]:
    """Return the columns of images' paths that the settings allow to be learnt from."""

    def found(*wanted: object) -> set[str | None]:
        return {find_name(name, table.names) for one in wanted for name in as_list(one)}

    named = found(settings.image)
    kept = (found(settings.features) or {*table.names}) - found(
        settings.ignore, settings.categorical
    )
    names = [name for name in table.names if name in (named or kept)][:_SAMPLE]
    first = next(table.batches(names, names)).table if names else {}
    columns = [name for name in names if _holds_paths(flat(first[name][:_SAMPLE]))]
    if named:
        in_order = [find_name(name, columns) or "" for name in as_list(settings.image)]
        return in_order if all(in_order) else []
    return [name for name in columns if not is_metadata or folded(name).endswith("file_name")]


def _holds_paths(cells: pa.Array) -> bool:
    names = cells.cast(pa.large_binary()).drop_null().to_pylist() if is_text(cells.type) else []
    return any(os.fsdecode(name).strip().lower().endswith(ENDINGS) for name in names)


def _other_columns(names: list[str], columns: list[str], settings: DataSettings) -> list[str]:
    """Return the columns that would be ordinary features."""
    roles = *settings.label_columns, settings.id, settings.truth, settings.group
    given = [*columns, *roles, *as_list(settings.ignore), *as_list(settings.text)]
    given += weak_columns(settings, names)
    taken = {find_name(name, names) for name in given}
    wanted = [find_name(name, names) for name in as_list(settings.features)] or names
    return [name for name in names if name in wanted and name not in taken]


def _files(table: Table, column: str) -> list[str | None]:
    (names,) = table.read([find_name(column, table.names) or ""]).values()
    cells = (file_cell(name, table.paths[0].parent) for name in python_values(flat(names)))
    return [cell.path if isinstance(cell, FileSpan) else None for cell in cells]


def _unlisted(images: list[Entry], named: list[list[str | None]]) -> list[Entry]:
    real_folder = cache(os.path.realpath)

    def key(file: str) -> tuple[str, str]:
        return real_folder(os.path.dirname(file)), os.path.basename(file)

    known = {key(file) for column in named for file in column if file}
    return [entry for entry in images if key(entry.file) not in known]


def _left_out(unlisted: list[Entry], root: Path, table: Path) -> str:
    return (
        f"Left out {len(unlisted):,} images in {root} that no table lists, such as "
        f"{unlisted[0].name!r}. To label them, give each a row in {table}."
    )


def _read(table: Table, usual: list[str]) -> pa.Table:
    """Return the whole table, with its columns spelt as in `usual`."""
    columns = table.read(table.names)
    return pa.table({find_name(name, usual) or name: cells for name, cells in columns.items()})


def _column(table: pa.Table, name: str) -> pa.Array | pa.ChunkedArray:
    return table[name] if name in table.column_names else pa.nulls(len(table))
