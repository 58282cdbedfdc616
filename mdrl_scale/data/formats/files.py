"""Find the files that a setting names, tell their formats, and match the names of columns."""

import difflib
import glob
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from mdrl_scale.errors import InputError
from mdrl_scale.remote.paths import as_path, is_remote

ARRAY_FORMATS = ("npy", "npz", "safetensors", "fvecs", "fbin")
_FORMATS = {
    **{name: name for name in ARRAY_FORMATS},
    **dict.fromkeys(("csv", "tsv", "tab", "txt"), "text"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "json"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("arrow", "feather", "ipc", "arrows"), "arrow"),
    **dict.fromkeys(("xlsx", "xlsm"), "xlsx"),
}
_PICKLES = ("pkl", "pickle", "pt", "pth", "joblib")
_CHECKSUMS = ("crc", "md5", "sha1", "sha256", "sha512")
_SIGNATURES = {b"PAR1": "parquet", b"ARROW1": "arrow", b"\x93NUMPY": "npy"}
READABLE = "CSV, TSV, xlsx, JSON Lines, Parquet, Arrow, .npy, .npz, safetensors, .fvecs or .fbin"


class LineError(InputError):
    """A line of a file is at fault.

    Its `args` are the origin, the line and the fault, so that a line that was counted within a
    chunk can be renumbered.
    """

    def __str__(self) -> str:
        return "{}, line {}: {}".format(*self.args)


def find_files(pattern: str, setting: str, apart: Iterable[str] = ()) -> list[Path]:
    """Return the file, or the shards of the folder or glob, without the files named in `apart`."""
    path = as_path(pattern)
    if path.is_file():
        return [path]
    others = _resolved(apart)
    if path.is_dir():
        root, matched = path, [file for file in path.rglob("*") if ending(file) in _FORMATS]
    else:
        root, matched = expand_glob(path)
    matched = [file for file in matched if file.is_file() and file.resolve() not in others]
    found = _shards(matched, root)
    if not found and not path.is_dir():
        found = matched  # the glob asks for just such files, as _part*.csv does
    if not found and path.is_dir():
        raise InputError(
            f"{setting}: the folder {path} holds no image, and no {READABLE} file. If each of its "
            "files is a text to be labelled, end their names in .txt."
        )
    if not found:
        beside = [file.name for file in path.parent.glob("*")]
        close = difflib.get_close_matches(path.name, beside, n=1)
        hint = f" Did you mean {path.parent / close[0]}?" if close else ""
        raise InputError(f"{setting}: there is no file {path}.{hint}")
    found.sort(key=natural_order)
    first = format_of(found[0])
    for file in found:
        # An object is left to the rank that reads it, unless its name or its size raises a doubt.
        is_alike = is_remote(file) and file.stat().st_size and ending(file) == ending(found[0])
        if not is_alike and format_of(file) != first:
            raise InputError(
                f"{setting}: {found[0]} and {file} have different formats. Name the shards with "
                f"a glob, such as {found[0].parent / ('*' + found[0].suffix)}."
            )
    return found


def expand_glob(pattern: Path) -> tuple[Path, list[Path]]:
    """Return the folder above the pattern's first wildcard, and the paths that match."""
    root = root_of(pattern)
    if is_remote(root):
        return root, list(root.glob(pattern.relative_to(root).as_posix()))
    return root, [Path(name) for name in glob.glob(str(pattern), recursive=True)]


def root_of(path: Path) -> Path:
    """Return the folder itself, that of a file, or the one above a glob's first wildcard."""
    if path.exists():
        return path if path.is_dir() else path.parent
    while any(map(glob.has_magic, path.parts)):
        path = path.parent
    return path


def origin_of(shards: Sequence[Path]) -> Path | str:
    """Name the files of one table or array, for a message."""
    return shards[0] if len(shards) == 1 else f"{shards[0]} and its fellow shards"


def table_files(files: list[Path], root: Path, apart: Iterable[str]) -> list[Path]:
    """Return those of the `files` that could be shards of a table or an array."""
    others = _resolved(apart)
    known = [file for file in files if ending(file) in _FORMATS and file.resolve() not in others]
    return _shards(known, root)


def _resolved(patterns: Iterable[str]) -> set[Path]:
    paths = list(map(as_path, patterns))
    globs = [path for path in paths if glob.has_magic(str(path))]
    return {one.resolve() for one in chain(paths, *(expand_glob(path)[1] for path in globs))}


def _shards(files: list[Path], root: Path) -> list[Path]:
    """Drop the markers, checksums, hidden files, notes and metadata that lie beside shards."""
    shown = [
        file
        for file in files
        if ending(file) not in _CHECKSUMS
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(root).parts)
    ]
    known = [file for file in shown if ending(file) in _FORMATS]
    return [file for file in known if ending(file) not in ("txt", "json")] or known or shown


def format_of(path: Path) -> str:
    """Return the file's format, from its first bytes and its name, or refuse the file."""
    with reading(path), path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InputError(f"{path} is empty.")
    if ending(path) in _PICKLES or (re.match(rb"\x80[\x02-\x05]", start) and ending(path) == "npy"):
        raise InputError(
            f"{path} is a pickle, which could run code and is never opened. Save it as {READABLE}."
        )
    if ending(path) == "zip":
        raise InputError(
            f"{path} is not read as it is. Unpack it, and name the file that it holds."
        )
    if ending(path) in ("xls", "ods", "h5", "hdf5", "mat", "bz2", "xz", "zst"):
        raise InputError(f"{path} has a format that is not read. Save it as {READABLE}.")
    for signature, name in _SIGNATURES.items():
        if start.startswith(signature) and _FORMATS.get(ending(path)) != "text":
            return name
    return _FORMATS.get(ending(path), "text")


@contextmanager
def reading(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Turn a reader's complaint about a file into a message that names it."""
    complaints: tuple[type[Exception], ...] = (OSError, ValueError, EOFError, zlib.error)
    complaints += (zipfile.BadZipFile, *also)
    try:
        yield
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"{path} cannot be read: permission denied.") from None
    except complaints as error:
        raise InputError(
            f"{path} is truncated, damaged or not in the format of its name ({error}). "
            "Save or copy it again."
        ) from None


def ending(path: Path) -> str:
    """Return the last part of a file's name, in lower case and before any .gz."""
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def natural_order(path: Path | str) -> tuple[list[Any], str]:
    """Return a sort key under which part-2 comes before part-10."""
    pieces = re.split(r"([0-9]+)", str(path).casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], str(path)
