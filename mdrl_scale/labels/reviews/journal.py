"""The answers of a live review: one line of JSON each, only ever appended."""

from dataclasses import dataclass
from pathlib import Path

ANSWERS = "answers"  # the folder, in a run folder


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
    """The live answers of one run folder. Only one process may hold it open to write."""

    entries: list[Entry]

    def __init__(self, folder: Path) -> None:
        """Open the journal of the run `folder`, or raise `InputError` if another process has."""
        raise NotImplementedError

    def append(self, entry: Entry) -> bool:
        """Put the entry on disk, and then return. Return False if its key was there already."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


def standing(entries: list[Entry]) -> list[Entry]:
    """Return the answers and skips that were neither undone nor replaced, oldest first."""
    raise NotImplementedError
