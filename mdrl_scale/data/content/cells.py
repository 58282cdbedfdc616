"""From the values of a text or image column, as users store them, to a backbone's cells."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from mdrl_scale.backbone.cells import EMPTY, MOST_BYTES, TOO_LARGE, Cell, FileSpan, Unreadable
from mdrl_scale.config.backbone import Kind
from mdrl_scale.data.formats.cells import is_text

# What R, pandas and databases write for nothing. "None" and "?" may be what someone typed.
_NOTHING = {"", "NA", "NaN", "nan", "<NA>", "NULL", "null", r"\N"}


def as_cells(values: pa.Array | np.ndarray, kind: Kind, folder: Path | None = None) -> list[Cell]:
    """A relative path is looked for in `folder`, and then in the working folder."""
    if isinstance(values, np.ndarray):
        items = values.tolist()
    elif is_text(values.type):  # a file's text need not be valid UTF-8
        raw = values.cast(pa.large_binary()).to_pylist()
        items = [item.decode(errors="replace") if item else None for item in raw]
    else:
        items = values.to_pylist()
    return [_text(item) if kind == "text" else _image(item, folder) for item in items]


def cell_hash(cell: Cell) -> int:
    """Equal for copies, wherever they are stored."""
    cell = cell.read() if isinstance(cell, FileSpan) else cell
    if not isinstance(cell, str | bytes | Unreadable):
        from mdrl_scale.backbone.pictures import pixel_bytes

        cell = pixel_bytes(cell)
    if isinstance(cell, Unreadable):
        return xxhash.xxh3_64_intdigest(cell.reason.encode(), seed=1)
    return xxhash.xxh3_64_intdigest(cell.encode() if isinstance(cell, str) else cell)


def _text(value: Any) -> Cell:
    if isinstance(value, Unreadable):
        return value
    if isinstance(value, list | tuple | np.ndarray):  # sentences or tokens
        value = " ".join(str(item) for item in value if item is not None)
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    text = "" if value is None else str(value).strip()
    if text in _NOTHING:
        return EMPTY
    text = text.encode(errors="replace").decode()  # a tokeniser refuses half a surrogate pair
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n"))


def _image(value: Any, folder: Path | None) -> Cell:
    if isinstance(value, dict):
        if "start" in value:  # from `FolderTable`
            return FileSpan(os.fsdecode(value["path"]), value["start"], value["size"])
        value = value.get("bytes") or value.get("path")  # as Hugging Face's data sets have it
    if isinstance(value, bytes | bytearray):
        return TOO_LARGE if len(value) > MOST_BYTES else bytes(value) or EMPTY
    if isinstance(value, np.ndarray):
        return _from_pixels(value)
    if isinstance(value, FileSpan | Unreadable) or hasattr(value, "getexif"):  # or Pillow's
        return value
    name = "" if value is None else str(value).strip()
    if name in _NOTHING:
        return EMPTY
    if name.startswith(("http://", "https://", "s3://", "gs://")):
        return Unreadable("a web address, which is never fetched")
    return FileSpan(_found(name, [folder or "", ""]))


def _found(name: str, folders: Sequence[Path | str]) -> str:
    spellings = dict.fromkeys([name, name.replace("\\", "/")])
    paths = [os.path.join(one, os.path.expanduser(way)) for one in folders for way in spellings]
    return next(filter(os.path.isfile, paths), paths[0])


def _from_pixels(pixels: np.ndarray) -> Cell:
    """Return the array as height × width × channels, at its own depth."""
    if pixels.ndim == 3 and pixels.shape[2] > 4:  # channels first, as torch has them
        pixels = np.moveaxis(pixels, 0, 2)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    has_shape = pixels.ndim == 3 and pixels.shape[2] <= 4 and pixels.size
    if not has_shape or pixels.dtype.kind not in "biuf":
        return Unreadable("not an array of numbers, as height × width with up to four channels")
    return pixels
