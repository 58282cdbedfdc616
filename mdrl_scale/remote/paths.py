"""Give an address the methods of a `Path`, so that one reader serves both.

Each object and each folder is looked up once, and is then taken to stay as it was. So a job sees
one state of its data, however often it opens it.
"""

import errno
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import IO, cast

from mdrl_scale.config.addresses import is_address, is_web, public_name
from mdrl_scale.remote import blocks, stores
from mdrl_scale.remote.stores import Info

_objects: dict[str, Info | None] = {}
_folders: dict[tuple[str, bool], list[str]] = {}  # by address, and whether subfolders count


def as_path(name: str | Path) -> Path:
    """Return the path that a setting names. An address gives a `RemotePath` in its place."""
    if not isinstance(name, str):
        return name.expanduser()
    if name not in _objects:  # a listed key may look like a query
        name = public_name(name)
    return cast(Path, RemotePath.of(name)) if is_address(name) else Path(name).expanduser()


def is_remote(path: object) -> bool:
    return isinstance(path, RemotePath)


def look_again() -> None:
    """Forget what was looked up, so that changes since then are seen."""
    _objects.clear()
    _folders.clear()
    stores.disconnect()


@dataclass(frozen=True, order=True)
class RemotePath:
    """The part of `Path` that reads. It prints as its address, and the system cannot open it."""

    anchor: str  # the protocol, and the bucket or the host
    key: str

    @classmethod
    def of(cls, address: str) -> "RemotePath":
        protocol, _, place = address.partition("://")
        bucket, _, key = place.lstrip("/").partition("/")
        return cls(f"{protocol}://{bucket}", key.rstrip("/"))

    def __str__(self) -> str:
        return f"{self.anchor}/{self.key}" if self.key else self.anchor

    def __truediv__(self, name: object) -> "RemotePath":
        return RemotePath(self.anchor, f"{self.key}/{name}" if self.key else str(name))

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.key.split("/")) if self.key else ()

    @property
    def name(self) -> str:
        name = self.key.rpartition("/")[2] or self.anchor.partition("://")[2]
        return name.partition("#")[0] if is_web(self.anchor) else name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.anchor, self.key.rpartition("/")[0])

    def with_name(self, name: str) -> "RemotePath":
        return self.parent / name

    def relative_to(self, folder: "RemotePath") -> PurePosixPath:
        return PurePosixPath(self.key.removeprefix(folder.key).lstrip("/"))

    def resolve(self) -> "RemotePath":
        return self

    absolute = expanduser = resolve

    @cached_property
    def info(self) -> Info | None:
        """The object as it was first seen, or None if there was none."""
        if (address := str(self)) not in _objects:
            is_listed = (str(self.parent), True) in _folders
            info = None if is_listed else stores.describe(address)
            if info and not info.version:
                info = blocks.by_content(address)
            _objects.setdefault(address, info)
        return _objects[address]

    def is_file(self) -> bool:
        return self.info is not None

    def is_dir(self) -> bool:
        return not self.is_file() and bool(self._names(deep=True))

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def stat(self) -> SimpleNamespace:
        info = self._found()
        modified = int(info.modified * 1e9)
        return SimpleNamespace(st_size=info.size, st_mtime_ns=modified, version=info.version)

    def open(self, mode: str = "rb", buffering: int = -1) -> IO[bytes]:
        assert mode == "rb"
        file = blocks.ObjectFile(str(self), self._found())
        return cast(IO[bytes], file if buffering == 0 else io.BufferedReader(file, 1 << 16))

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_text(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self.read_bytes().decode(encoding, errors)

    def glob(self, pattern: str) -> Iterator["RemotePath"]:
        """Yield the objects that match. Unlike a `Path`, it yields no folders."""
        from fsspec.utils import glob_translate

        matches = re.compile(glob_translate(re.sub(r"(?<=[^/])\*\*+|\*\*+(?=[^/])", "*", pattern)))
        names = self._names(deep="/" in pattern or pattern == "**")
        return (self / name for name in names if matches.match(name))

    def rglob(self, pattern: str) -> Iterator["RemotePath"]:
        return self.glob(f"**/{pattern}")

    def _names(self, *, deep: bool) -> list[str]:
        if (str(self), deep) not in _folders:
            found = stores.listing(str(self), deep=deep)
            for name, info in found.items():
                address = str(self / name)
                _objects[address] = _objects.get(address) or info
            _folders[str(self), deep] = sorted(found)
        return _folders[str(self), deep]

    def _found(self) -> Info:
        if self.info is None:
            raise FileNotFoundError(errno.ENOENT, "No such object", str(self))
        return self.info
