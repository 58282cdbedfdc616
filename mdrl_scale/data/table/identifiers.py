"""Tell a row number or an identifier from a whole-number feature.

Files are often sorted by class, so such a column would predict the label and mean nothing.
"""

import re
from collections import Counter

import numpy as np

FEW_VALUES = 12  # no more than these make a category, whatever its name
_ID_WORDS = {"id", "idx", "uid", "uuid", "pk", "rowid", "rownum", "identifier", "unnamed"}
# A refractive index and a Mach number are measurements, so these need more evidence.
_WEAK_WORDS = {"index", "number", "no", "nr", "row", "key", "serial", "#"}
_LEAST_ROWS = 8


def named_as_id(name: str) -> bool:
    words = _words(name)
    return name.startswith("__index_level_") or words[-1] in _ID_WORDS or words[0] == "id"


def mostly_distinct(counts: Counter[str]) -> bool:
    return len(counts) > max(counts.total() // 2, FEW_VALUES)


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+|#", spaced) or ["" if name else "unnamed"]


class WholeNumbers:
    """Follows one column for as long as it holds whole numbers."""

    def __init__(self, name: str, head: np.ndarray) -> None:
        self.name = name
        self.distinct = len(np.unique(head)) / len(head)
        self.seen = np.empty(0)  # a few of its values
        self.whole = True
        self.rows = self.unit_steps = self.falls = 0
        self.low, self.high, self.total = np.inf, -np.inf, 0.0
        self.last = np.empty(0)

    @staticmethod
    def worth_following(name: str, head: np.ndarray) -> bool:
        head = head[np.isfinite(head)]
        varied = named_as_id(name) or len(np.unique(head)) > 0.9 * len(head)
        return len(head) > 1 and varied and not (head % 1).any()

    def add(self, values: np.ndarray) -> None:
        values = values[np.isfinite(values)]
        self.whole = self.whole and bool((values == np.floor(values)).all())
        if self.whole and len(values):
            steps = np.diff(values, prepend=self.last)
            self.unit_steps += int((np.abs(steps) == 1).sum())
            self.falls += int((steps <= 0).sum())
            self.rows += len(values)
            self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
            self.total += float(values.sum())
            if len(self.seen) <= FEW_VALUES:
                self.seen = np.union1d(self.seen, values)
            self.last = values[-1:].copy()

    def reason_to_drop(self, files: int) -> str | None:
        """Return why the column is no feature, or None. Each file may count from the start."""
        if not self.whole:
            return None
        if named_as_id(self.name) and (len(self.seen) > FEW_VALUES or self.distinct > 0.5):
            return "an identifier"
        words, rising = _words(self.name), self.falls < files
        serial = len(words) == 1 or rising or self.low > 9999
        if words[-1] in _WEAK_WORDS and self.distinct > 0.9 and serial:
            return "an identifier"
        if self.rows < _LEAST_ROWS:
            return None
        if rising and self.unit_steps >= 0.9 * (self.rows - files):
            return "a row number"
        each_once = self.distinct == 1 and self.high - self.low + 1 == self.rows
        if each_once and np.isclose(self.total, self.rows * (self.low + self.high) / 2, 1e-12):
            return "a row number"
        return None

    def suspicious(self) -> bool:
        return self.whole and self.rows >= 50 and self.falls == 0
