"""Rotate the points so that a few leading columns, the *head*, hold most of a distance.

Search then measures the head alone, which is a lower bound, and turns to the *tail* only for the
few points that pass. A narrow row's tail is the rest of its rotated columns. Rotating those would
take longer than the search of wide rows, so their tail is the whole row, as it came.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdrl_scale.backend.cpu import aligned
from mdrl_scale.backend.jit import kernel
from mdrl_scale.graph.index.cpu.lanes import GROUP, LANES, multiply
from mdrl_scale.graph.index.cpu.tiles import for_kernels, nearest_in_tiles, to_tiles

_WIDTHS = range(24, 1025)  # narrower rows gain nothing, and wider ones' axes take too long to find
_ROWS, _PAIRS = 4096, 256
_TAIL_SHARE = 0.03  # of the squared distance between neighbours
_NARROW = 128  # beyond so many columns, that share grows with them: a long head costs more
_MOST_TAIL_SHARE = 0.42
_WIDE = 256  # columns, from which only the head is rotated
_COARSE = 32  # of a wide row's head, the columns that choose its region
_ROTATED_AT_ONCE = 64  # rows, which stay in cache while the axes pass
_WORTHWHILE = 0.6  # of the width
_PRECISE = 1e-5  # rotating rounds, so neighbours must be this far apart, as a share of |x|²


@dataclass(frozen=True)
class Rotation:
    head: int
    origin: np.ndarray | None = None
    axes: np.ndarray | None = None  # orthonormal rows; None leaves the points as they are

    def __call__(self, points: np.ndarray, columns: int | None = None) -> np.ndarray:
        """Return each point's head and tail side by side, or only its first `columns`."""
        if self.axes is None:
            return points
        points = for_kernels(points)
        rotated = aligned((len(points), columns or self.width(points.shape[1])))
        space = aligned((_ROTATED_AT_ONCE, points.shape[1])), aligned((GROUP, LANES))
        turned = min(len(self.axes), rotated.shape[1])
        _rotate(self._tiles, for_kernels(np.asarray(self.origin)), points, turned, rotated, *space)
        return rotated

    @property
    def whole_tails(self) -> bool:
        """Whether the tail is the whole original row, and not the rest of the rotated one."""
        return self.axes is not None and len(self.axes) < self.axes.shape[1]

    @property
    def coarse(self) -> int:
        """The number of leading columns by which rows are put in regions."""
        return min(self.head, _COARSE) if self.whole_tails else self.head

    def width(self, given: int) -> int:
        """Return the number of columns that a row of `given` columns has once it is rotated."""
        return given + self.head * self.whole_tails

    @cached_property
    def _tiles(self) -> np.ndarray:
        return to_tiles(np.asarray(self.axes)).values


def fit_rotation(sample: np.ndarray) -> Rotation:
    """Return the rotation to a sample's principal axes, or none if that leaves a long head."""
    width = sample.shape[1]
    if width not in _WIDTHS:
        return Rotation(width)
    origin = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    some = sample[:: -(-len(sample) // _ROWS)] - origin
    axes = np.linalg.eigh((some.T @ some).astype(np.float64))[1].T[::-1].copy()
    queries = sample[:: max(1, len(sample) // _PAIRS)]
    gaps = queries - sample[nearest_in_tiles(queries, to_tiles(sample), 2)[1][:, 1]]
    along = np.square(gaps[gaps.any(axis=1)] @ axes.T)
    squared = along.sum(axis=1)
    largest = np.einsum("ij,ij->i", some, some).max()
    if not len(along) or np.quantile(squared, 0.1) < _PRECISE * largest:
        return Rotation(width)
    held = np.cumsum((along / squared[:, None]).mean(axis=0))
    tail = min(_TAIL_SHARE * max(1, width / _NARROW) ** 1.5, _MOST_TAIL_SHARE)
    head = -(-(int(np.argmax(held >= 1 - tail)) + 1) // 8) * 8
    if head > _WORTHWHILE * width:
        return Rotation(width)
    return Rotation(head, origin, axes[: head if width >= _WIDE else width].astype(np.float32))


@kernel(_nrt=False)
def _rotate(
    axes: np.ndarray,
    origin: np.ndarray,
    points: np.ndarray,
    columns: int,
    rotated: np.ndarray,
    centred: np.ndarray,
    out: np.ndarray,
) -> None:
    """Rotate so many `columns`, and fill the rest of each row with the point itself.

    Unlike BLAS, this rounds a row the same way wherever it is: copies stay copies.
    """
    for first in range(0, len(points), len(centred)):
        last = min(len(centred), len(points) - first) - 1
        for i in range(last + 1):
            point, tail = points[first + i], rotated[first + i, columns:]
            for j in range(len(point)):
                centred[i, j] = point[j] - origin[j]
            for j in range(len(tail)):
                tail[j] = point[j]
        for tile in range(-(-columns // LANES)):
            for at in range(0, last + 1, GROUP):
                group = at, min(at + 1, last), min(at + 2, last), min(at + 3, last)
                multiply(axes, (tile, tile), centred, group, out)
                for g in range(GROUP):
                    row = rotated[first + group[g], tile * LANES : min((tile + 1) * LANES, columns)]
                    for lane in range(len(row)):
                        row[lane] = out[g, lane]
