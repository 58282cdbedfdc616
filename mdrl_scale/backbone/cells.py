"""What a backbone is given for a row, and what stands in for a row that it cannot read."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

# What a modality reads from a value, or `Unreadable`. A text is a string. An image is its file's
# bytes, a `FileSpan`, an array of pixels or Pillow's object.
Cell = Any

MOST_BYTES = 1 << 28
# The length of the vector of a text that was read in part, by which its features tell of that.
PART_READ = 0.999


@dataclass(frozen=True)
class Unreadable:
    """Stands for a cell that cannot be used."""

    reason: str  # completes "It is ..."


EMPTY = Unreadable("empty")
TOO_LARGE = Unreadable("too large")
ONLY_MARKUP = Unreadable("only markup")
UNKNOWN_SCRIPT = Unreadable("in letters that the backbone does not know")
TOO_LONG = Unreadable("longer than backbone.max_tokens")  # its start is read all the same
OUT_OF_REACH = "not found", "not readable"  # how the reasons of `FileSpan.read` start


@dataclass(frozen=True)
class FileSpan:
    """A file, or a member of an archive."""

    path: str
    start: int = 0
    size: int | None = None

    def read(self) -> bytes | Unreadable:
        try:
            if not os.path.isfile(self.path):  # a pipe or a device might never end
                return Unreadable("not found")
            size = os.path.getsize(self.path) if self.size is None else self.size
            if size > MOST_BYTES:
                return TOO_LARGE
            with open(self.path, "rb") as file:
                file.seek(self.start)
                return file.read(size)
        except OSError as error:
            return Unreadable(f"not readable ({error.strerror})")


def stand_in(width: int) -> np.ndarray:
    """Return the unit vector of an unreadable cell. No backbone gives it, so it marks such rows."""
    signs = np.ones(width, np.float32)
    signs[1::2] = -1
    return signs / np.float32(np.sqrt(width))
