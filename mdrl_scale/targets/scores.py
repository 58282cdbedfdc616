"""Scores by row and class, in memory that does not grow with the number of classes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from mdrl_scale.store import Bundle

KEPT_CLASSES = 16
DENSE_UP_TO = 32


@dataclass(frozen=True)
class Scores:
    """All columns or, with many classes, each row's best ones and the mean of the rest."""

    values: np.ndarray
    classes: int
    codes: np.ndarray | None = None
    rest: np.ndarray | None = None

    @classmethod
    def of(cls, dense: np.ndarray) -> "Scores":
        return cls.from_columns([dense], dense.shape[1])

    @classmethod
    def from_columns(cls, pieces: Iterable[np.ndarray], classes: int) -> "Scores":
        """From blocks of columns, left to right, each dropped once its best are taken."""
        if classes <= DENSE_UP_TO:
            whole = list(pieces)
            return cls(whole[0] if len(whole) == 1 else np.hstack(whole), classes)
        done = 0
        for piece in pieces:
            if done == 0:
                values = np.full((len(piece), KEPT_CLASSES), -np.inf, np.float32)
                codes, total = np.zeros(values.shape, np.int32), np.zeros(len(piece))
            total += piece.sum(axis=1, dtype=np.float64)
            numbers = np.arange(done, done + piece.shape[1], dtype=np.int32)
            contenders = np.flatnonzero(piece.max(axis=1) > values.min(axis=1))
            for rows in np.array_split(contenders, 1 + piece.size // 2**22):
                both = np.hstack([values[rows], piece[rows]])
                best = np.argpartition(-both, KEPT_CLASSES - 1, axis=1)[:, :KEPT_CLASSES]
                named = np.hstack([codes[rows], np.tile(numbers, (len(rows), 1))])
                values[rows] = np.take_along_axis(both, best, axis=1)
                codes[rows] = np.take_along_axis(named, best, axis=1)
            done += piece.shape[1]
        rest = (total - values.sum(axis=1, dtype=np.float64)) / (classes - KEPT_CLASSES)
        return cls(values, classes, codes, rest.astype(np.float32))

    @classmethod
    def from_rows(cls, pieces: Iterable[np.ndarray], classes: int) -> "Scores":
        """From dense blocks of rows, top to bottom."""
        parts = [cls.of(np.empty((0, classes), np.float32)), *map(cls.of, pieces)]
        arrays = zip(*(part.arrays for part in parts), strict=True)
        values, *others = map(np.concatenate, arrays)
        return cls(values, classes, *others)

    @property
    def arrays(self) -> list[np.ndarray]:
        return [array for array in (self.values, self.codes, self.rest) if array is not None]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """Some rows, with a column for every class."""
        if self.codes is None or self.rest is None:
            return self.values[rows]
        dense = np.repeat(self.rest[rows][:, None], self.classes, axis=1)
        np.put_along_axis(dense, self.codes[rows], self.values[rows], axis=1)
        return dense

    def put(self, rows: np.ndarray, dense: np.ndarray) -> None:
        for array, values in zip(self.arrays, Scores.of(dense).arrays, strict=True):
            array[rows] = values

    def best(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best class, and its score."""
        codes, values = self._at(self.values.argmax(axis=1)[:, None])
        return codes[:, 0].astype(np.int32), values[:, 0]

    def top(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best classes in order, and their scores."""
        return self._at(np.argsort(-self.values, axis=1, kind="stable")[:, :count])

    def _at(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes = places if self.codes is None else np.take_along_axis(self.codes, places, 1)
        return codes, np.take_along_axis(self.values, places, 1)

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Scores":
        """The scores after `move` has picked, ordered or sent the rows of each array."""
        values, *others = map(move, self.arrays)
        return Scores(values, self.classes, *others)

    def state(self) -> Bundle:
        return dict(vars(self))
