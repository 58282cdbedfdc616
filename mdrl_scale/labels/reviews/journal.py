"""The answers of a live review: one line of JSON each, only ever appended."""

import json
import logging
import os
import threading
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import filelock

from mdrl_scale.errors import InputError
from mdrl_scale.labels.reviews.kept import REMEMBERED, Record

log = logging.getLogger("mdrl_scale")

_FORMAT = 1  # on every line. A new field that older releases may ignore does not raise it


@dataclass(frozen=True)
class Entry:
    """One answer, skip or undoing. Its cells are spelt as in a file that the page saves."""

    key: str  # made by the client, so that a request which is sent again is stored once
    who: str
    time: str  # ISO 8601, in UTC
    id: str
    reason: str
    label: str | None  # None is a skip, or with `undoes` nothing
    draw: str | None = None
    fingerprint: str | None = None  # if the rows have no ids
    undoes: str | None = None  # the key of the entry that it takes back


class Journal:
    """The live answers about the rows of a folder's last run. One process at a time may hold it."""

    entries: list[Entry]

    def __init__(self, folder: Path) -> None:
        """Open the journal of the run `folder`, or raise `InputError` if another process has."""
        self._turn = threading.Lock()
        with ExitStack() as stack:
            try:
                (folder / REMEMBERED).mkdir(exist_ok=True)
                lock = folder / REMEMBERED / ".live.lock"
                stack.enter_context(filelock.FileLock(lock, timeout=0, thread_local=False))
                self.path = Record.read(folder).journal
                self._file = stack.enter_context(self.path.open("a+b", buffering=0))
                self._end_last_line()
                for parent in self.path.relative_to(folder).parents:
                    _flush_folder(folder / parent)
            except filelock.Timeout:
                raise InputError(
                    f"Another server takes the answers of {folder}. Open its page, or stop it."
                ) from None
            except OSError as error:
                raise InputError(
                    f"Answers cannot be stored in {folder / REMEMBERED}: {error.strerror}. Serve "
                    "a copy of the run folder that you may write to."
                ) from None
            self.entries = read_entries(self.path)
            self._keys = {entry.key for entry in self.entries}
            self._open = stack.pop_all()

    def append(self, entry: Entry) -> bool:
        """Put the entry on disk, and then return. Return False if its key was there already.

        After an `OSError`, such as a full disk, the entry is not stored and may be sent again.
        """
        line = json.dumps({"format": _FORMAT, **asdict(entry)}).encode() + b"\n"
        with self._turn:
            if entry.key in self._keys:
                return False
            size = self._end_last_line()
            try:
                while line:  # a nearly full disk takes a part, and refuses only the next write
                    line = line[self._file.write(line) :]
                os.fsync(self._file.fileno())
            except OSError:
                with suppress(OSError):
                    self._file.truncate(size)
                raise
            self._keys.add(entry.key)
            self.entries.append(entry)
            return True

    def close(self) -> None:
        with self._turn:
            self._open.close()

    def _end_last_line(self) -> int:
        """Drop a line that a crash tore, or end one that an editor left open. Return the size."""
        size = self._file.seek(0, os.SEEK_END)
        if size == 0 or os.pread(self._file.fileno(), 1, size - 1) == b"\n":
            return size
        last = self.path.read_bytes().rpartition(b"\n")[2]
        if _parsed(last, self.path):
            return size + self._file.write(b"\n")
        return self._file.truncate(size - len(last))


def read_entries(path: Path) -> list[Entry]:
    """Return the entries of a journal's file, which a server may be writing to."""
    lines = path.read_bytes().split(b"\n") if path.exists() else []
    entries: dict[str, Entry] = {}
    for number, line in enumerate(lines, start=1):
        if entry := _parsed(line, path):
            entries.setdefault(entry.key, entry)
        elif line.strip() and number < len(lines):  # the last may be half written
            log.warning("Line %d of %s is damaged, so its answer is not used.", number, path)
    return list(entries.values())


def standing(entries: list[Entry]) -> list[Entry]:
    """Return the answers and skips that were neither undone nor replaced, oldest first.

    An entry is replaced by the same person's next one for that row and reason.
    """
    undone: set[str] = set()
    latest: dict[tuple, Entry] = {}
    for entry in reversed(entries):
        if entry.key in undone:
            continue
        if entry.undoes is not None:
            undone.add(entry.undoes)
        else:
            question = entry.id, entry.fingerprint, entry.reason, entry.draw
            latest.setdefault((entry.who, *question), entry)
    return list(reversed(latest.values()))


def _parsed(line: bytes, path: Path) -> Entry | None:
    try:
        cells = json.loads(line)
        if cells["format"] > _FORMAT:
            raise InputError(f"A later release wrote {path}. Upgrade mdrl_scale.")
        return Entry(**{one.name: cells[one.name] for one in fields(Entry) if one.name in cells})
    except InputError:
        raise
    except (ValueError, LookupError, TypeError):
        return None


def _flush_folder(folder: Path) -> None:
    """Put the folder's list of files on disk, so that a new file outlasts a power cut."""
    with suppress(OSError):  # some network file systems refuse, and need no flush
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
