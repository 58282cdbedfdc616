"""Read a value that stands for a file: its path, its bytes, or a record with one of those."""

import os
from itertools import product
from pathlib import Path
from typing import Any

from mdrl_scale.backbone.cells import EMPTY, MOST_BYTES, TOO_LARGE, FileSpan, Unreadable
from mdrl_scale.data.formats.cells import is_nothing


def file_cell(value: Any, folder: Path | None) -> bytes | FileSpan | Unreadable:
    """Return the file's bytes or its place. A path starts at `folder`, or at the working folder."""
    if isinstance(value, dict):
        if "start" in value:  # from `FolderTable`
            return FileSpan(os.fsdecode(value["path"]), value["start"], value["size"])
        value = value.get("bytes") or value.get("path")  # as Hugging Face's data sets have it
    if isinstance(value, bytes | bytearray):
        return TOO_LARGE if len(value) > MOST_BYTES else bytes(value) or EMPTY
    if isinstance(value, FileSpan):
        return value
    if is_nothing(value):
        return EMPTY
    name = str(value).strip()
    if name.startswith(("http://", "https://", "s3://", "gs://")):
        return Unreadable("a web address, which is never fetched")
    spellings = map(os.path.expanduser, dict.fromkeys([name, name.replace("\\", "/")]))
    paths = [os.path.join(*pair) for pair in product([folder or "", ""], spellings)]
    return FileSpan(next(filter(os.path.isfile, paths), paths[0]))
