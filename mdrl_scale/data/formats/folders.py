"""Decide whether `data.path` is a table, or files that are a row each: images or texts."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.documents import are_shards, is_document
from mdrl_scale.data.formats.files import table_files
from mdrl_scale.data.formats.folder_files import ENDINGS, Entry, files_under, loose_entries, members
from mdrl_scale.data.formats.folder_table import FolderTable
from mdrl_scale.data.formats.image_metadata import open_listed
from mdrl_scale.data.formats.names import find_name
from mdrl_scale.data.formats.tables import Table, open_files
from mdrl_scale.errors import InputError
from mdrl_scale.remote.paths import as_path
from mdrl_scale.text import folded

_ARCHIVES = (".tar", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".7z", ".rar")
_ZIPPED_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
_MORE_THAN_FIGURES = 10  # images, from which .txt and .json files beside them are only notes
_OWN_COLUMNS = ("folder", "cls", "split", "image", "text")


def open_folder(
    settings: DataSettings, apart: Iterable[str], hints: Collection[str]
) -> Table | None:
    """Return the images or text files of `data.path` as a table, or None if it is a table itself.

    `apart` names files that are no part of it, and `hints` are the columns that are wanted.
    """
    path = as_path(settings.path or "")
    root, files = files_under(path)
    if not any(file.name.lower().endswith((*ENDINGS, *_ARCHIVES, ".txt")) for file in files):
        return None
    folder = _Folder(path, root, files, list(apart), settings, hints)
    return folder.listed_images() or folder.loose_texts() or folder.images_or_archives()


@dataclass(frozen=True)
class _Folder:
    """The files of `data.path`. Each public method tries one way to read them, or returns None."""

    path: Path
    root: Path
    files: list[Path]
    apart: list[str]
    settings: DataSettings
    hints: Collection[str]

    def listed_images(self) -> Table | None:
        if not (self._tables and self._images and self._is_table(self._tables)):
            return None
        return open_listed(self.root, self._tables, self._images, self.settings, self.hints)

    def loose_texts(self) -> Table | None:
        texts = [entry for entry in self._loose if is_document(entry)]
        kept = set(map(str, table_files([one.path for one in texts], self.root, self.apart)))
        others = [file for file in self._tables if file.suffix.lower() != ".txt"]
        if len(kept) <= 2 * len(self._images):  # they are captions
            return None
        if others and (self._is_table(others) or not (self._asked or len(kept) > len(others))):
            return None
        if are_shards([one for one in texts if one.file in kept], self.settings, self.hints):
            return None
        # A name that starts with _ marks a file that is no shard, but it may well be a text's.
        rows = [one for one in texts if one.file in kept or "/_" in f"/{one.name}"]
        return self._of_texts(rows, self._loose)

    def images_or_archives(self) -> Table | None:
        archives = sorted(file for file in self.files if file.name.lower().endswith(_ARCHIVES))
        if not (self._images or archives) or (self._tables and self._is_table(self._tables)):
            return None
        places = {"loose files": self._loose, "tar files": members(self.files, ".tar")}
        images = {where: _images_of(entries) for where, entries in places.items()}
        if sum(map(len, images.values())) < _MORE_THAN_FIGURES:  # beside more, a zip is their copy
            places["zip files"] = members(self.files, ".zip")
            images["zip files"] = _images_of(places["zip files"])
        chosen = max(images, key=lambda where: len(images[where]))
        rows, archived = images[chosen], places["tar files"] or places.get("zip files", [])
        texts = list(filter(is_document, archived)) if self._asked or not self._tables else []
        if len(texts) > 2 * len(rows) and not are_shards(texts, self.settings, self.hints):
            return self._of_texts(texts, archived)
        least = 1 if self._asked else max(len(self._tables), _MORE_THAN_FIGURES)
        if self._tables and len(rows) < least:
            return None
        if not rows:
            raise InputError(
                f"{archives[0]} is not read as it is. Unpack it, and name the folder or the table "
                "in data.path. Images are also read from a .zip or a plain .tar."
            )
        table = self._of_entries(rows, places[chosen])
        table.notes += [
            f"Left out {len(others):,} images in {where}. A glob can name them."
            for where, others in images.items()
            if others and where != chosen
        ]
        return table

    @cached_property
    def _tables(self) -> list[Path]:
        return table_files(self.files, self.root, self.apart)

    @cached_property
    def _loose(self) -> list[Entry]:
        return loose_entries(self.files, self.root)

    @cached_property
    def _images(self) -> list[Entry]:
        return _images_of(self._loose)

    @property
    def _asked(self) -> list[str]:
        """The wanted columns that a `FolderTable` has."""
        return [hint for hint in self.hints if folded(hint) in _OWN_COLUMNS]

    def _is_table(self, tables: list[Path]) -> bool:
        """Tell whether the tables are the data. They are, unless they lack the wanted columns."""
        notes = all(file.suffix.lower() in (".txt", ".json") for file in tables)  # or captions
        return not (self._asked or notes) or self._has_any(tables[0], self._asked or self.hints)

    def _has_any(self, path: Path, names: Collection[str]) -> bool:
        try:
            own = open_files([path], self.settings, names).names
        except InputError:
            return False
        return any(find_name(name, own) for name in names)

    def _of_texts(self, texts: list[Entry], others: list[Entry]) -> Table:
        table = self._of_entries(texts, others)
        lines = " If each line is one, set data.header=0 data.delimiter=tab." * (not self._asked)
        table.notes.append(f"Read each of the {len(texts):,} .txt files as one text.{lines}")
        return table

    def _of_entries(self, rows: list[Entry], others: list[Entry]) -> Table:
        for entry in others if rows[0].is_zipped and not self._asked else ():
            if entry.name.lower().endswith(_ZIPPED_TABLES):
                kind = "image" if rows[0].is_image else "text"
                raise InputError(
                    f"{entry.file} holds the table {entry.name}, which is not read in an archive. "
                    f"Unpack it, and name the folder in data.path. For the {kind}s alone, set "
                    f"data.{kind}={kind}."
                )
        return FolderTable(self.path, self.root, rows, others, self.settings)


def _images_of(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.is_image]
