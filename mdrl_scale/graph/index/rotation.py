"""Turn the points so that a few leading columns, the *head*, hold nearly all of a distance.

Search then measures the head alone, which is a lower bound, and adds the *tail* only for the
few points that pass. No neighbour is lost by it.
"""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.graph.index.lanes import GROUP, LANES, multiply
from mdrl_scale.graph.index.tiles import for_kernels, nearest_in_tiles, to_tiles

_WIDTHS = range(24, 513)  # narrower rows gain nothing, and wider ones cost too much to turn
_ROWS, _PAIRS = 4096, 256
_TAIL_SHARE = 0.03  # of the squared distance between neighbours
_WORTHWHILE = 0.6  # of the width
_PRECISE = 1e-5  # turning rounds, so neighbours must be this far apart, as a share of |x|²


@dataclass(frozen=True)
class Rotation:
    head: int
    origin: np.ndarray | None = None
    axes: np.ndarray | None = None  # orthonormal rows; None leaves the points as they are

    def __call__(self, points: np.ndarray, columns: int | None = None) -> np.ndarray:
        if self.axes is None:
            return points
        axes = self.axes[:columns]
        turned = np.empty((len(points), len(axes)), np.float32)
        out = np.empty((GROUP, LANES), np.float32)
        _turn(to_tiles(axes).values, for_kernels(points - self.origin), turned, out)
        return turned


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
    head = -(-(int(np.argmax(held >= 1 - _TAIL_SHARE)) + 1) // 8) * 8
    if head > _WORTHWHILE * width:
        return Rotation(width)
    return Rotation(head, origin, axes.astype(np.float32))


@kernel(_nrt=False)
def _turn(axes: np.ndarray, points: np.ndarray, turned: np.ndarray, out: np.ndarray) -> None:
    """Unlike BLAS, this rounds a row the same way wherever it is: copies stay copies."""
    last = len(points) - 1
    for at in range(0, len(points), GROUP):
        group = at, min(at + 1, last), min(at + 2, last), min(at + 3, last)
        for tile in range(len(axes)):
            multiply(axes, (tile, tile), points, group, out)
            for g in range(GROUP):
                row = turned[group[g], tile * LANES : (tile + 1) * LANES]
                for lane in range(len(row)):
                    row[lane] = out[g, lane]
