"""List and read the files of a folder, a tar or a zip."""

import os
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mdrl_scale.backbone.cells import MOST_BYTES
from mdrl_scale.config.addresses import is_address
from mdrl_scale.data.formats.files import expand_glob, natural_order, reading
from mdrl_scale.errors import InputError
from mdrl_scale.remote.downloads import MARKER
from mdrl_scale.remote.paths import as_path, is_remote

ENDINGS = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".ppm", ".pgm"),
    *(".avif", ".heic", ".heif"),  # the last two are listed only to be named as unreadable
)
_UTF8_NAME = 0x800  # a zip member's flag


class Entry(NamedTuple):
    """A file, or a member of an archive."""

    name: str  # its path within the folder or the archive
    file: str
    start: int = 0  # in a tar, its first byte; in a zip, its number among the members
    size: int | None = None  # None for a loose file

    @property
    def path(self) -> Path:
        return as_path(self.file) if is_address(self.file) else Path(self.file)

    @property
    def is_image(self) -> bool:
        return self.name.lower().endswith(ENDINGS)

    @property
    def is_zipped(self) -> bool:
        return self.size is not None and self.file.lower().endswith(".zip")


def files_under(path: Path) -> tuple[Path, list[Path]]:
    """Return the files of a folder or a glob, and the folder from which their names start."""
    if path.is_file():
        return path.parent, [path]
    if path.is_dir():
        return path, _objects(path) if is_remote(path) else list(_walk(path))
    return expand_glob(path)


def loose_entries(files: Iterable[Path], root: Path) -> list[Entry]:
    return _in_order(Entry(file.relative_to(root).as_posix(), str(file)) for file in files)


def members(files: Iterable[Path], ending: str) -> list[Entry]:
    """Return the members of those files that are archives with this ending, .tar or .zip."""
    archives = sorted((file for file in files if file.suffix.lower() == ending), key=natural_order)
    of_archive = _zip_members if ending == ".zip" else _tar_members
    return [
        entry
        for archive in archives
        for entry in _in_order(of_archive(archive))
        if not any(map(_hidden, entry.name.split("/")))
    ]


class Reader(ExitStack):
    """Reads entries, and keeps each zip open, as its list of members is slow to read."""

    def __init__(self) -> None:
        super().__init__()
        self._zip = cache(self._open_zip)

    def read(self, entry: Entry, most: int = MOST_BYTES + 1) -> bytes:
        """Return the entry's bytes, up to `most`."""
        with reading(path := entry.path):
            most = min(most, path.stat().st_size if entry.size is None else entry.size)
            if not entry.is_zipped:
                with path.open("rb") as file:
                    file.seek(entry.start)
                    return file.read(most)
            archive = self._zip(path)
            try:
                with archive.open(archive.infolist()[entry.start]) as member:
                    return member.read(most)
            except RuntimeError:
                raise InputError(
                    f"{entry.file} has a password, or is compressed in a way that is not read. "
                    "Unpack it, and name the folder in data.path."
                ) from None

    def _open_zip(self, path: Path) -> zipfile.ZipFile:
        return self.enter_context(zipfile.ZipFile(self.enter_context(path.open("rb"))))


def _in_order(entries: Iterable[Entry]) -> list[Entry]:
    """Sort entries by name. Of two with one name the later counts, as it does on unpacking."""
    by_name = {entry.name: entry for entry in entries}
    return [by_name[name] for name in sorted(by_name, key=natural_order)]


def _walk(root: Path) -> Iterator[Path]:
    """Yield the visible files. Links are followed, as classes are often put together from links."""
    seen = {os.path.realpath(root)}
    for folder, inner, names in os.walk(root, followlinks=True):
        if MARKER in names and Path(folder) != root:
            inner.clear()
            continue
        real = {name: os.path.realpath(os.path.join(folder, name)) for name in sorted(inner)}
        inner[:] = [name for name in real if not _hidden(name) and real[name] not in seen]
        seen.update(real.values())
        yield from (Path(folder, name) for name in names if not _hidden(name))


def _objects(root: Path) -> list[Path]:
    """Return the objects under an address that `_walk` would yield in a folder."""
    files = list(root.rglob("*"))
    runs = tuple(f"{one.parent}/" for one in files if one.name == MARKER and one.parent != root)
    shown = (one for one in files if not any(map(_hidden, one.relative_to(root).parts)))
    return [one for one in shown if not str(one).startswith(runs)]


def _hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "lost+found", "@eaDir")


def _tar_members(path: Path) -> Iterable[Entry]:
    found: dict[str, Entry] = {}
    with (
        reading(path, tarfile.TarError),
        path.open("rb") as file,
        tarfile.open(fileobj=file, mode="r:") as archive,
    ):
        for member in archive:
            name = _within(member.name)
            if member.islnk() and (first := found.get(_within(member.linkname))):
                found[name] = first._replace(name=name)  # tar stores a copy as a link
            elif member.isfile():
                found[name] = Entry(name, str(path), member.offset_data, member.size)
    return found.values()


def _zip_members(path: Path) -> Iterator[Entry]:
    with (
        reading(path, NotImplementedError),
        path.open("rb") as file,
        zipfile.ZipFile(file) as archive,
    ):
        for number, member in enumerate(archive.infolist()):
            name = _within(_zip_name(member).replace("\\", "/"))
            if not name.endswith("/"):
                yield Entry(name, str(path), number, member.file_size)


def _zip_name(member: zipfile.ZipInfo) -> str:
    """Return a member's name. macOS and Linux write UTF-8 without the flag that says so."""
    try:
        flagged = member.flag_bits & _UTF8_NAME
        return member.filename if flagged else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _within(name: str) -> str:
    return name.removeprefix("./").lstrip("/")
