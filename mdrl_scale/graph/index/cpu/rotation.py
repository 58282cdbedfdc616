"""Rotate the points so that a few leading columns, the *head*, hold nearly all of a distance.

Search then measures the head alone, which is a lower bound, and adds the *tail* only for the
few points that pass. No neighbour is lost by it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.graph.index.cpu.lanes import GROUP, LANES, multiply
from mdrl_scale.graph.index.cpu.tiles import for_kernels, nearest_in_tiles, to_tiles

_WIDTHS = range(24, 1025)  # narrower rows gain nothing, and wider ones cost too much to rotate
_ROWS, _PAIRS = 4096, 256
_TAIL_SHARE = 0.03  # of the squared distance between neighbours
_NARROW = 128  # beyond so many columns, that share grows with them: a long head costs more
_ROTATED_AT_ONCE = 64  # rows, which stay in cache while the axes pass
_WORTHWHILE = 0.6  # of the width
_PRECISE = 1e-5  # rotating rounds, so neighbours must be this far apart, as a share of |x|²


@dataclass(frozen=True)
class Rotation:
    head: int
    origin: np.ndarray | None = None
    axes: np.ndarray | None = None  # orthonormal rows; None leaves the points as they are

    def __call__(self, points: np.ndarray, columns: int | None = None) -> np.ndarray:
        if self.axes is None:
            return points
        rotated = np.empty((len(points), columns or len(self.axes)), np.float32)
        out = np.empty((GROUP, LANES), np.float32)
        _rotate(self._tiles, for_kernels(points - self.origin), rotated, out)
        return rotated

    @cached_property
    def _tiles(self) -> np.ndarray:
        return to_tiles(np.asarray(self.axes)).values


def fit_rotation(sample: np.ndarray) -> Rotation:
    """The principal axes of a sample, if they leave a short head."""
    width = sample.shape[1]
    if width not in _WIDTHS:
        return Rotation(width)
    origin = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    some = (sample[:: max(1, len(sample) // _ROWS)] - origin).astype(np.float64)
    axes = np.linalg.eigh(some.T @ some)[1].T[::-1]
    queries = sample[:: max(1, len(sample) // _PAIRS)]
    gaps = queries - sample[nearest_in_tiles(queries, to_tiles(sample), 2)[1][:, 1]]
    along = np.square(gaps[gaps.any(axis=1)] @ axes.T)
    squared = along.sum(axis=1)
    if not len(along) or np.quantile(squared, 0.1) < _PRECISE * np.square(some).sum(axis=1).max():
        return Rotation(width)
    held = np.cumsum((along / squared[:, None]).mean(axis=0))
    tail = _TAIL_SHARE * max(1, width / _NARROW)
    head = -(-(int(np.argmax(held >= 1 - tail)) + 1) // 8) * 8
    if head > _WORTHWHILE * width:
        return Rotation(width)
    return Rotation(head, origin, axes.astype(np.float32))


@kernel(_nrt=False)
def _rotate(axes: np.ndarray, points: np.ndarray, rotated: np.ndarray, out: np.ndarray) -> None:
    """Unlike BLAS, this rounds a row the same way wherever it is: copies stay copies."""
    last = len(points) - 1
    for first in range(0, len(points), _ROTATED_AT_ONCE):
        for tile in range(-(-rotated.shape[1] // LANES)):
            for at in range(first, min(first + _ROTATED_AT_ONCE, len(points)), GROUP):
                group = at, min(at + 1, last), min(at + 2, last), min(at + 3, last)
                multiply(axes, (tile, tile), points, group, out)
                for g in range(GROUP):
                    row = rotated[group[g], tile * LANES : (tile + 1) * LANES]
                    for lane in range(len(row)):
                        row[lane] = out[g, lane]
