"""The one thing that later stages ask of features: some rows, as dense float32."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

BLOCK_BYTES = 1 << 25


class Rows(Protocol):
    """A float32 matrix, or an object that reads or computes the rows of one on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray:
        """Return a run of rows, or rows by number in any order. Do not write to them."""


def blocks(span: slice, width: int) -> Iterator[slice]:
    """Cut a run of rows into pieces of about `BLOCK_BYTES`."""
    step = max(1, BLOCK_BYTES // (4 * max(width, 1)))
    for start in range(span.start, span.stop, step):
        yield slice(start, min(start + step, span.stop))


def stored_width(rows: Rows) -> int:
    """Return how many values a row holds, which for a sparse matrix is its mean of non-zeros."""
    return rows.nnz // max(rows.shape[0], 1) + 1 if hasattr(rows, "nnz") else rows.shape[1]


def draw_rows(rows: int, count: int, seed: int | Sequence[int]) -> np.ndarray:
    """Draw at most `count` row numbers at random, and sort them. Every rank gets the same."""
    if rows <= count:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))


def draw_among(rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Draw as `draw_rows` does, from the given row numbers."""
    return rows[draw_rows(len(rows), count, seed)]


def in_span(rows: np.ndarray, span: slice | range) -> np.ndarray:
    """Return a mask of the row numbers that lie in the span."""
    return (rows >= span.start) & (rows < span.stop)
