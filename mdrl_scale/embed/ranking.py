"""Triplets for tags and numbers: a positive's label is nearer the anchor's than a negative's."""

from collections.abc import Callable

import numpy as np

# From row numbers (..., n), how unlike the labels of each two of them are: (..., n, n)
Gaps = Callable[[np.ndarray], np.ndarray]

_SHARES = np.array([0.06, 0.12, 0.25, 0.5])  # of a batch that are an anchor's positives


def triplet_labels(rows: np.ndarray, y: np.ndarray, gaps: Gaps | None) -> np.ndarray:
    """Return what `triplet_loss` takes for a batch: its classes, or each anchor's positives."""
    return y[rows] if gaps is None else alike_rows(gaps(rows))


def alike_rows(gaps: np.ndarray) -> np.ndarray:
    """Return a mask of each anchor's positives and itself. All other rows are its negatives.

    The anchors draw the line at different ranks in turn, so that the whole order is learnt. Rows
    that tie are never parted.
    """
    size = gaps.shape[-1]
    ranks = np.minimum(np.resize(np.ceil(_SHARES * size).astype(int) + 1, size), size - 1)
    ascending = np.sort(gaps, axis=-1)
    line, least = ascending[..., np.arange(size), ranks][..., None], ascending[..., :1]
    return (gaps < line) | (gaps == least) | np.eye(size, dtype=bool)
