"""Tell a row number or an identifier from a whole-number feature.

Files are often sorted by class, so such a column would predict the label and mean nothing.
"""

import re

import numpy as np

_ID_WORDS = {"id", "idx", "index", "uid", "uuid", "key", "pk", "no", "nr", "number", "#"}
_ID_WORDS |= {"row", "rowid", "rownum", "serial", "identifier", "unnamed"}
# A refractive index and a Mach number are measurements, so these need more evidence.
_WEAK_WORDS = {"index", "number", "no", "row"}
_LEAST_ROWS = 8


class WholeNumbers:
    """Follows one column for as long as it holds whole numbers."""

    def __init__(self, name: str, head: np.ndarray) -> None:
        self.name = name
        self.distinct = len(np.unique(head)) / len(head)
        self.whole = True
        self.rows = self.unit_steps = self.falls = 0
        self.low, self.high, self.total = np.inf, -np.inf, 0.0
        self.last = np.empty(0)

    @staticmethod
    def worth_following(head: np.ndarray) -> bool:
        head = head[np.isfinite(head)]
        return len(head) > 1 and not (head % 1).any() and 10 * len(np.unique(head)) > len(head)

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
            self.last = values[-1:].copy()

    def verdict(self, files: int) -> str | None:
        """Why the column is no feature, if it is none. Each file may count from the start."""
        if not self.whole:
            return None
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower()
        words = re.findall(r"[^\W\d_]+|#", spaced) or ["unnamed"] * (not self.name)
        rising = self.falls < files
        named = _ID_WORDS & {*words[-1:], *(words[:1] if words[:1] == ["id"] else ())}
        if self.name.startswith("__index_level_") or (
            named - _WEAK_WORDS
            or (named and self.distinct > 0.9 and (len(words) == 1 or rising or self.low > 9999))
        ):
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
