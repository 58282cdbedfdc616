"""The one thing that later stages ask of features: some rows, as dense float32."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

BLOCK_BYTES = 1 << 25


class Rows(Protocol):
    """A float32 numpy matrix is one. Others read, encode or transform rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray:
        """A run of rows, or rows by number in any order, with repeats. Do not write to them."""


def blocks(span: slice, width: int) -> Iterator[slice]:
    """Cut a run of rows into pieces of about `BLOCK_BYTES`."""
    step = max(1, BLOCK_BYTES // (4 * max(width, 1)))
    for start in range(span.start, span.stop, step):
        yield slice(start, min(start + step, span.stop))


def stored_width(rows: Rows) -> int:
    """The values that a row holds: for a sparse matrix, its mean count of non-zeros."""
    return rows.nnz // max(rows.shape[0], 1) + 1 if hasattr(rows, "nnz") else rows.shape[1]


def draw_rows(rows: int, count: int, seed: int | Sequence[int]) -> np.ndarray:
    """At most `count` row numbers, drawn at random, in order. The same on every rank."""
    if rows <= count:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))


def draw_among(rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """As `draw_rows`, from the given row numbers."""
    return rows[draw_rows(len(rows), count, seed)]
