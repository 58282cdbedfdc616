"""Replace each cell by its rank in its column, which no skew or outlier can stretch."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.backend.arrays import Array, as_float32, constant_like
from mdrl_scale.backend.row_runs import map_rows

_SEGMENTS = 16


@dataclass(frozen=True)
class ColumnRanks:
    """Each column's distribution function, in straight lines between some of its quantiles.

    The arrays are (segments, columns). Equal cells get the middle of their ranks, so the two values
    of a yes or no column lie half the range apart, however rare one is.
    """

    starts: np.ndarray
    ends: np.ndarray
    slopes: np.ndarray

    @classmethod
    def fit(cls, sample: np.ndarray) -> "ColumnRanks":
        ordered = np.sort(np.asarray(sample, np.float32).T, axis=1)
        knots = ordered[:, np.linspace(0, len(sample) - 1, _SEGMENTS + 1).round().astype(int)]
        ranks = [
            (np.searchsorted(column, own) + np.searchsorted(column, own, "right")) / 2
            for column, own in zip(ordered, knots, strict=True)
        ]
        rises, runs = np.diff(ranks) / len(sample), np.diff(knots.astype(np.float64))
        slopes = (rises / runs.clip(1e-30)).astype(np.float32)
        return cls(knots[:, :-1].T.copy(), knots[:, 1:].T.copy(), slopes.T.copy())

    def transform(self, block: Array) -> Array:
        """Return each cell's rank, from 0 at its column's least value to 1, on `block`'s device."""
        starts, ends, slopes = (constant_like(one, block) for one in vars(self).values())

        def ranked(run: Array) -> Array:
            segments = zip(starts, ends, slopes, strict=True)
            return sum((run.clip(start, end) - start) * slope for start, end, slope in segments)

        return map_rows(ranked, as_float32(block), block.shape[1])
