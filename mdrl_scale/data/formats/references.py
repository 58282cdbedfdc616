"""Read a value that stands for a file: its path, its bytes, or a record with one of those."""

import os
import posixpath
from itertools import product
from pathlib import Path
from typing import Any

from mdrl_scale.backbone.cells import EMPTY, MOST_BYTES, TOO_LARGE, FileSpan, Unreadable
from mdrl_scale.config.addresses import is_address
from mdrl_scale.data.formats.cells import is_nothing
from mdrl_scale.remote.paths import RemotePath

_ADDRESS = Unreadable("a web address, which is never fetched")


class ObjectSpan(FileSpan):
    """An object, or a member of an archive, in the bucket that holds the data."""

    def read(self) -> bytes | Unreadable:
        path = RemotePath.of(self.path)
        if not path.is_file():
            return Unreadable("not found")
        size = path.stat().st_size if self.size is None else self.size
        if size > MOST_BYTES:
            return TOO_LARGE
        with path.open("rb", buffering=0) as file:
            file.seek(self.start)
            return file.read(size)


def is_found(cell: object) -> bool:
    """Tell whether a cell stands for a file that exists."""
    if isinstance(cell, ObjectSpan):
        return RemotePath.of(cell.path).is_file()
    return isinstance(cell, FileSpan) and os.path.isfile(cell.path)


def file_cell(value: Any, folder: Path | None) -> bytes | FileSpan | Unreadable:
    """Return the file's bytes or its place. A path starts at `folder`, or at the working folder."""
    if isinstance(value, dict):
        if "start" in value:  # from `FolderTable`
            return _span(os.fsdecode(value["path"]), value["start"], value["size"], folder)
        value = value.get("bytes") or value.get("path")  # as Hugging Face's data sets have it
    if isinstance(value, bytes | bytearray):
        return TOO_LARGE if len(value) > MOST_BYTES else bytes(value) or EMPTY
    if isinstance(value, FileSpan):
        return value
    if is_nothing(value):
        return EMPTY
    name = str(value).strip()
    if is_address(name):
        return _span(name, 0, None, folder)
    if isinstance(folder, RemotePath):
        return _beside(folder, name)
    spellings = map(os.path.expanduser, dict.fromkeys([name, name.replace("\\", "/")]))
    paths = [os.path.join(*pair) for pair in product([folder or "", ""], spellings)]
    return FileSpan(next(filter(os.path.isfile, paths), paths[0]))


def _span(path: str, start: int, size: int | None, folder: object) -> FileSpan | Unreadable:
    """Return a file's place. A cell may name an address only in the bucket of its own table."""
    if not is_address(path):
        return FileSpan(path, start, size)
    place = RemotePath.of(path)
    is_near = isinstance(folder, RemotePath) and place.anchor == folder.anchor
    return ObjectSpan(path, start, size) if is_near and ".." not in place.parts else _ADDRESS


def _beside(folder: RemotePath, name: str) -> bytes | FileSpan | Unreadable:
    """Return the object that a path in a remote table names, or else the local file."""
    key = posixpath.normpath(posixpath.join("/", folder.key, name.replace("\\", "/")))
    span, local = ObjectSpan(folder.anchor + key), file_cell(name, None)
    return local if os.path.isabs(name) or (is_found(local) and not is_found(span)) else span
