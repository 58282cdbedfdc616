"""Carry rows that another rank parsed, with all that a fit learns from them, to the first."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np


@dataclass
class Parsed:
    values: np.ndarray  # float32 slots. Until `recode`, a category's code is its place in `words`
    figures: np.ndarray  # four rows: each slot's sum, count of NaN, least and greatest value
    words: dict[str, dict[str, int]]  # by category column: its words as they come, with counts
    exact: dict[str, np.ndarray]  # the columns that may be identifiers, in float64

    def recode(self, slot: int, codes: Sequence[float]) -> None:
        places = np.nan_to_num(self.values[:, slot], nan=-1).astype(np.int64)
        self.values[:, slot] = cells = np.append(codes, np.nan)[places]
        ends = np.fmin.reduce(cells), np.fmax.reduce(cells)
        self.figures[:, slot] = np.nansum(cells), np.isnan(cells).sum(), *ends

    def save(self, file: BinaryIO) -> None:
        self.values = np.ascontiguousarray(self.values)
        file.write(json.dumps([self.words, list(self.exact)]).encode() + b"\n")
        for array in (self.values, self.figures, *self.exact.values()):
            np.save(file, array)

    @classmethod
    def load(cls, file: BinaryIO) -> "Parsed | None":
        """Return the next one that was saved to `file`, or None at its end."""
        if not (line := file.readline()):
            return None
        words, names = json.loads(line)
        values, figures = np.load(file), np.load(file)
        return cls(values, figures, words, {name: np.load(file) for name in names})
