"""Scores by row and class, in memory that does not grow with the number of classes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mdrl_scale.backend.arrays import (
    Array,
    as_float32,
    constant_like,
    is_tensor,
    namespace,
    to_device,
    to_host,
)
from mdrl_scale.backend.precision import full_precision
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.data.rows import blocks
from mdrl_scale.store import Bundle

KEPT_CLASSES = 16
DENSE_UP_TO = 32


@dataclass(frozen=True)
class Scores:
    """A table of scores. With many classes, a row keeps only its best and the mean of the rest.

    The scores of tags and numbers are kept `whole`, since any number of them may be high.
    """

    values: np.ndarray
    classes: int  # the number of columns of the full table
    codes: np.ndarray | None = None  # the class of each kept value; None if all are kept
    rest: np.ndarray | None = None  # each row's mean over the other classes

    @classmethod
    def dense(cls, array: np.ndarray) -> "Scores":
        """Wrap an array that has all columns, with no copy."""
        return cls(array, array.shape[1])

    @classmethod
    def of(cls, dense: Array, whole: bool = False) -> "Scores":
        """Bring dense scores to the host. A tensor's best are picked while it is on the GPU."""
        classes = dense.shape[1]
        if whole or classes <= DENSE_UP_TO or not is_tensor(dense):
            return cls.from_columns([to_host(dense)], classes, whole)
        values, codes = dense.float().topk(KEPT_CLASSES, dim=1)
        rest = _mean_of_rest(dense.sum(1, dtype=namespace(dense).float64), values, classes)
        return cls(to_host(values), classes, to_host(codes.int()), to_host(rest))

    @classmethod
    def from_columns(
        cls, pieces: Iterable[np.ndarray], classes: int, whole: bool = False
    ) -> "Scores":
        """Join blocks of columns, left to right. Each is dropped once its best are taken."""
        if whole or classes <= DENSE_UP_TO:
            parts = list(pieces)
            return cls(parts[0] if len(parts) == 1 else np.hstack(parts), classes)
        from mdrl_scale.targets.keep_best import keep_best  # numba is slow to import

        done = 0
        for piece in pieces:
            if done == 0:
                values = np.full((len(piece), KEPT_CLASSES), -np.inf, np.float32)
                codes, total = np.zeros(values.shape, np.int32), np.zeros(len(piece))
            keep_best(np.require(piece, np.float32, ["C", "W", "E"]), done, values, codes, total)
            done += piece.shape[1]
        return cls(values, classes, codes, _mean_of_rest(total, values, classes))

    @classmethod
    def from_rows(cls, pieces: Iterable[Array], classes: int, whole: bool = False) -> "Scores":
        """Join dense blocks of rows, top to bottom."""
        parts = [cls.of(one, whole) for one in chain([np.empty((0, classes), np.float32)], pieces)]
        arrays = zip(*(part.arrays for part in parts), strict=True)
        values, *others = map(np.concatenate, arrays)
        return cls(values, classes, *others)

    @property
    def arrays(self) -> list[np.ndarray]:
        return [array for array in (self.values, self.codes, self.rest) if array is not None]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """Return some rows, with a column for every class."""
        return self.on_device(rows, "cpu")

    def on_device(self, rows: slice | np.ndarray, device: str) -> Array:
        """Return `self[rows]` on a device, to which only the kept columns are sent."""
        values, *others = (to_device(array[rows], device) for array in self.arrays)
        if not others:
            return values
        (codes, rest), xp = others, namespace(values)
        dense = xp.empty((len(rest), self.classes), dtype=rest.dtype, device=rest.device)
        dense[:] = rest[:, None]
        dense[xp.arange(len(rest), device=rest.device)[:, None], codes] = values
        return dense

    @full_precision()
    def weighted_sums(self, rows: Array, weights: Array) -> Array:
        """Return Σ_j weights[:, j] · self[rows[:, j]], on the device of `weights`."""
        values, *others = (constant_like(array, weights) for array in self.arrays)
        xp, device = namespace(weights), weights.device
        if not others:
            return (weights[:, None] @ values[rows])[:, 0]
        codes, rest = others
        total = xp.empty((len(rows), self.classes), dtype=xp.float32, device=device)
        total[:] = (weights * rest[rows]).sum(1)[:, None]
        each = xp.arange(len(rows), device=device)[:, None]
        for weight, one in zip(weights.T, rows.T, strict=True):
            total[each, codes[one]] += weight[:, None] * (values[one] - rest[one][:, None])
        return total

    def moments(self, cells: np.ndarray) -> np.ndarray:
        """Return three lines: by column, the count of `cells`, their sum, and their sum of squares.

        The mask `cells` has one column, or if all scores are kept perhaps one for each.
        """
        sums = np.zeros((3, self.classes))
        for span in blocks(slice(0, len(self)), 8 * self.values.shape[1]):
            rows = span.start + np.flatnonzero(cells[span].any(axis=1))
            sums[0] += cells[rows].sum(axis=0)
            for power in 1, 2:
                values = self.values[rows].astype(np.float64) ** power
                if self.codes is None or self.rest is None:
                    sums[power] += (values * cells[rows]).sum(axis=0)
                else:
                    rest = self.rest[rows, None].astype(np.float64) ** power
                    codes, excess = self.codes[rows].ravel(), (values - rest).ravel()
                    sums[power] += rest.sum() + np.bincount(codes, excess, self.classes)
        return sums

    def highest(self) -> np.ndarray:
        """Return a bound on each column's scores, which is their highest if all are kept."""
        if self.codes is None or self.rest is None:
            return self.values.max(axis=0, initial=0)
        highest = np.full(self.classes, self.rest.max(initial=0))
        np.maximum.at(highest, self.codes.ravel(), self.values.ravel())
        return highest

    def put(self, rows: np.ndarray, dense: Array) -> None:
        """Overwrite the scores of some rows, in place."""
        for array, values in zip(
            self.arrays, Scores.of(dense, self.codes is None).arrays, strict=True
        ):
            array[rows] = values

    def rewrite(self, rows: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> None:
        """Pass the scores of some rows through `change`, in place and a block at a time."""
        for span in blocks(slice(0, len(rows)), 4 * self.classes):
            self.put(rows[span], change(self[rows[span]]))

    def best(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's best class and its score. `weights` favour some classes."""
        weighted = self.values
        if weights is not None:
            weighted = (
                weighted * weights.astype(np.float32)[... if self.codes is None else self.codes]
            )
        codes, values = self._at(weighted.argmax(axis=1)[:, None])
        return codes[:, 0].astype(np.int32), values[:, 0]

    def top(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's best classes in order, and their scores."""
        return self._at(np.argsort(-self.values, axis=1, kind="stable")[:, :count])

    def pairs(self, count: int) -> list[list[tuple[int, float]]]:
        """Return `top` as plain lists of (class, score)."""
        codes, values = (array.tolist() for array in self.top(count))
        return [list(zip(*row, strict=True)) for row in zip(codes, values, strict=True)]

    def _at(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes = places if self.codes is None else np.take_along_axis(self.codes, places, 1)
        return codes, np.take_along_axis(self.values, places, 1)

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Scores":
        """Return the scores after `move` has picked, ordered or sent the rows of each array."""
        values, *others = map(move, self.arrays)
        return Scores(values, self.classes, *others)

    def gather(self, rows: np.ndarray, total: int, ranks: Ranks) -> "Scores":
        """A collective: return these of all `total` rows, from each rank's local ones."""
        return self.moved(lambda array: ranks.take(array, rows, total))

    def state(self) -> Bundle:
        return dict(vars(self))


def _mean_of_rest(total: Array, kept: Array, classes: int) -> Array:
    rest = total - kept.sum(1, dtype=namespace(kept).float64)
    return as_float32(rest / (classes - KEPT_CLASSES))
