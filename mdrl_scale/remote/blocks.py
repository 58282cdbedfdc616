"""Read one version of an object in blocks, which are fetched on first use and kept on disk.

A block's file is named by a hash of the address and the version. So no key can lead out of the
cache, and a changed object never meets the blocks of its earlier self.
"""

import io
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import filelock
import xxhash

from mdrl_scale.config.addresses import with_secrets
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.remote import stores
from mdrl_scale.remote.stores import Info
from mdrl_scale.store import atomic_file, content_key
from mdrl_scale.store.user_cache import user_cache

BLOCK_BYTES = 1 << 22
LIMIT_VARIABLE, _LIMIT_GB = "MDRL_SCALE_OBJECTS_GB", 20
_HASHED = "content-"  # starts the version of an object that has no tag of its own


def changed(address: str) -> MDRLError:
    return MDRLError(
        f"{address} changed while the job ran. Run the same command again, once nothing writes "
        "there."
    )


class ObjectFile(io.RawIOBase):
    """An object as a file that can seek. It gives the bytes of `info`'s version, or an error."""

    def __init__(self, address: str, info: Info) -> None:
        self._address, self._info, self._position = address, info, 0
        self._blocks = _Blocks(address, info)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._info.size)[whence]
        if position < 0:
            raise OSError("it is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(self._info.size - self._position, 0)]
        done = 0
        while done < len(view):
            number, start = divmod(self._position + done, BLOCK_BYTES)
            piece = view[done : done + BLOCK_BYTES - start]
            if not self._blocks.read(number, start, piece):
                with self._blocks.turn(number):
                    if not self._blocks.read(number, start, piece):
                        block = _fetch(self._address, self._info, number)
                        piece[:] = block[start : start + len(piece)]
            done += len(piece)
        self._position += done
        return done

    def readall(self) -> bytes:
        return self.read(max(self._info.size - self._position, 0)) or b""


def by_content(address: str) -> Info:
    """Fetch all of an object whose server gives no version, and make one from its bytes."""
    return _fetch_whole(address)[0]


def _fetch_whole(address: str) -> tuple[Info, bytes]:
    try:
        data = stores.content(address)
    except FileNotFoundError:
        raise changed(address) from None
    info = Info(len(data), _HASHED + xxhash.xxh3_128_hexdigest(data), 0)
    _Blocks(address, info).keep(0, data)
    return info, data


@lru_cache(8)  # for when the disk takes no more
def _fetch(address: str, info: Info, number: int) -> bytes:
    start = number * BLOCK_BYTES
    stop = min(start + BLOCK_BYTES, info.size)
    if info.version.startswith(_HASHED):
        now, data = _fetch_whole(address)
        if now != info:
            raise changed(address)
        return data[start:stop]

    def check() -> None:
        now = stores.describe(address)
        if now is None or (now.size, now.version) != (info.size, info.version):
            raise changed(address)

    def get(system: Any, path: str) -> bytes:
        try:
            data = system.cat_file(path, start=start, end=stop)
        finally:  # afterwards, so that it covers the bytes that came
            check()
        if len(data) not in (stop - start, info.size):
            raise OSError(f"{len(data):,} of {stop - start:,} bytes came")
        return data

    try:
        data = stores.call(address, get)
    except FileNotFoundError:
        raise changed(address) from None
    is_whole = len(data) == info.size  # as from a web server that ignores ranges
    _Blocks(address, info).keep(0 if is_whole else number, data)
    return data[start:stop] if is_whole else data


class _Blocks:
    """The blocks of one version of an object that are on disk. Any may vanish at any time."""

    _lock = threading.Lock()
    _until_trim = 0  # bytes that this process may yet add before it looks at the cache's size

    def __init__(self, address: str, info: Info) -> None:
        query = with_secrets(address).partition("?")[2]  # which may choose the file
        self._key = content_key(address, query, info.size, info.version)
        self._folder: Path | None = None
        with suppress(OSError):
            self._folder = user_cache("objects")

    def read(self, number: int, start: int, into: memoryview) -> bool:
        """Fill `into` from a block, and say whether the block was there."""
        if self._folder is None:
            return False
        try:
            with open(f"{self._folder}/{self._key}-{number}", "rb", buffering=0) as file:
                os.utime(file.fileno())  # the longest unused go first
                file.seek(start)
                return file.readinto(into) == len(into)
        except OSError:
            return False

    @contextmanager
    def turn(self, number: int) -> Iterator[None]:
        """Wait while another process fetches this block, so that ranks fetch it only once."""
        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):  # not every disk has locks
                name = content_key(self._key, number)[:2]  # so that there are few files
                stack.enter_context(filelock.FileLock(user_cache("locks") / name))
            yield

    def keep(self, first: int, data: bytes) -> None:
        """Store consecutive blocks, if there is room."""
        if self._folder is None:
            return
        with suppress(OSError):
            self._make_room(self._folder, len(data))
            for number, start in enumerate(range(0, len(data), BLOCK_BYTES), first):
                with atomic_file(self._folder / f"{self._key}-{number}") as partial:
                    partial.write_bytes(memoryview(data)[start : start + BLOCK_BYTES])

    @classmethod
    def _make_room(cls, folder: Path, size: int) -> None:
        with cls._lock:
            if cls._until_trim < size:
                cls._until_trim = _trim(folder, size)
            cls._until_trim -= size


def _trim(folder: Path, needed: int) -> int:
    """Delete the longest unused blocks, and return how many bytes may be added until next time."""
    files = []
    for entry in os.scandir(folder):
        with suppress(OSError):  # another process has deleted it
            files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    used = sum(size for _, size, _ in files)
    limit = min(_limit(), (used + shutil.disk_usage(folder).free) // 2)
    room = max(limit // 10, needed)
    for _, size, path in sorted(files):
        if used + room <= limit:
            break
        Path(path).unlink(missing_ok=True)
        used -= size
    return room


def _limit() -> int:
    given = os.environ.get(LIMIT_VARIABLE) or _LIMIT_GB
    try:
        return int(float(given) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(f"{LIMIT_VARIABLE} must be a number of GB, not {given!r}.") from None
