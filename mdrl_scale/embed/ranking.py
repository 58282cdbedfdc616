"""Triplets for labels that are alike by degrees: a positive's is the nearer to the anchor's."""

from collections.abc import Callable

import numpy as np

# From row numbers (..., n), how unlike the labels of each two of them are: (..., n, n)
Gaps = Callable[[np.ndarray], np.ndarray]

_SHARES = np.array([0.06, 0.12, 0.25, 0.5])  # of a batch that are an anchor's positives


def alike_rows(gaps: np.ndarray) -> np.ndarray:
    """A mask of each anchor's positives, and of itself. All other rows are its negatives.

    The anchors draw the line at different ranks in turn, so that the whole order is learnt. Rows
    that tie are never parted.
    """
    size = gaps.shape[-1]
    ranks = np.minimum(np.resize(np.ceil(_SHARES * size).astype(int) + 1, size), size - 1)
    ascending = np.sort(gaps, axis=-1)
    line, least = ascending[..., np.arange(size), ranks][..., None], ascending[..., :1]
    return (gaps < line) | (gaps == least) | np.eye(size, dtype=bool)
