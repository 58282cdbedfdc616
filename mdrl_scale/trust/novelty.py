"""Measure how novel a row is: how far from the rows of the run, and from their labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import (
    Array,
    as_float32,
    constant_like,
    derived,
    namespace,
    placed_like,
    squared_lengths,
    to_device,
)
from mdrl_scale.backend.precision import full_precision
from mdrl_scale.backend.row_runs import blas_threads_for, map_rows
from mdrl_scale.data.rows import blocks, draw_rows, stored_width
from mdrl_scale.embed.scaling import Scaling
from mdrl_scale.graph.reference import Reference
from mdrl_scale.graph.searcher import exact_nearest
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_MARGIN = 1.5  # times the gap that all but a thousandth of the run's own rows keep
USUAL_SHARE = 0.99  # of the run's own rows keep the usual gap
_CELLS, _CELLS_A_ROW = 128, 3
_PLAIN_FIELDS = "radius", "usual_gap", "scores", "cut", "columns"


@dataclass(frozen=True)
class Novelty:
    """A sample of the run's rows, that other rows are compared with.

    It works on scaled features, because a network may fold an outlier into a familiar class.
    """

    scaling: Scaling
    reference: Reference
    radius: float  # beyond which a row is far
    usual_gap: float  # the distance to the nearest reference row that most rows keep
    scores: np.ndarray | None = None  # the novelty of each reference row
    cut: float = 1.0  # a row of more novelty is unknown
    columns: np.ndarray | None = None  # the features that it reads, if some were tuned on labels

    @classmethod
    def of(cls, scaling: Scaling, points: np.ndarray, job: Job) -> "Novelty":
        """Fit to distinct rows, as `place` returns them."""
        probes = points[:: 1 + len(points) // 3000]
        gaps = np.sqrt(exact_nearest(probes, points, min(2, len(points)), job)[0][:, -1])
        usual, rare = np.quantile(gaps, [USUAL_SHARE, 0.999]).tolist()
        # On a grid all gaps are equal, and rounding must not tell them apart.
        return cls(scaling, Reference(points), max(_MARGIN * rare, 1e-3), max(1.001 * usual, 1e-3))

    def points(self, block: Any, job: Job) -> Array:
        """Return the rows in the space of the reference, on the job's device."""
        block = to_device(block, job.device)
        block = block if self.columns is None else block[:, constant_like(self.columns, block)]
        return to_device(place(self.scaling, block), job.device)

    def measure(self, block: Any, job: Job) -> tuple[Array, Array]:
        """Return each row's novelty and whether it is far, on the device of `block`.

        Up to 1, novelty is that of a close reference row (`label_mass.novelty_scores`). Above,
        it is the distance to the nearest, in usual gaps.
        """
        gaps, ids = self._near(self.points(block, job), job)
        ratios = as_float32(gaps / self.usual_gap)
        if self.scores is not None:
            ratios = namespace(ids).where(ratios > 1, ratios, constant_like(self.scores, ids)[ids])
        return placed_like(ratios, block), placed_like(gaps > self.radius, block)

    def _near(self, points: Array, job: Job) -> tuple[Array, Array]:
        """Return each point's distance to a close reference row, and that row's number.

        A point looks only in the cell of its nearest centre, and searches all the reference rows
        if it finds none there within the usual gap.
        """
        xp, (centres, cells) = namespace(points), self._cells
        own = _nearest(constant_like(centres, points), points)
        order, sizes = xp.argsort(own), xp.bincount(own, minlength=len(cells)).tolist()
        ids = xp.zeros(len(points), dtype=xp.int64, device=points.device)
        with blas_threads_for(0):
            for (members, cell), size, stop in zip(cells, sizes, accumulate(sizes), strict=True):
                if size and len(cell):
                    rows = order[stop - size : stop]
                    places = _nearest(constant_like(cell, points), points[rows])
                    ids[rows] = constant_like(members, points)[places]
        gaps = xp.sqrt(squared_lengths(points - constant_like(self.reference.points, points)[ids]))
        doubtful = ~(gaps <= self.usual_gap)
        if len(rest := points[doubtful]):
            distances, nearest = self.reference.nearest(rest, 1, job)
            gaps[doubtful], ids[doubtful] = distances[:, 0], nearest[:, 0]
        return gaps, ids

    @cached_property
    def _cells(self) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        """The centres, and each one's cell: the reference rows that have it among their nearest."""
        points = self.reference.points
        centres = points[draw_rows(len(points), _CELLS, 0)]
        own = exact_nearest(points, centres, min(_CELLS_A_ROW, len(centres)), Job())[1]
        members = (np.flatnonzero((own == number).any(axis=1)) for number in range(len(centres)))
        return centres, [(rows, points[rows]) for rows in members]

    def state(self) -> Bundle:
        plain = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        return {"scaling": self.scaling.state(), "points": self.reference.points, **plain}

    @classmethod
    def from_state(cls, state: Bundle) -> "Novelty":
        plain = {name: state[name] for name in _PLAIN_FIELDS}
        return cls(Scaling.from_state(state["scaling"]), Reference(state["points"]), **plain)


def _nearest(landmarks: Array, points: Array) -> Array:
    """Return the number of each point's nearest landmark."""
    origin, moved, halves = derived(_from_first, landmarks)

    def nearest(run: Array) -> Array:
        closeness = (run - origin) @ moved.T
        closeness -= halves  # in place, as a second table would leave the cache
        return closeness.argmax(1)

    return map_rows(nearest, points, len(moved))


def _from_first(landmarks: Array) -> tuple[Array, Array, Array]:
    """Return the first landmark, all of them as seen from it, and half their squared lengths."""
    origin = landmarks[0] + 0  # a copy. A large common offset would drown the differences
    moved = landmarks - origin
    return origin, moved, squared_lengths(moved) / 2


@full_precision()
def place(scaling: Scaling, rows: Any) -> Array:
    """Return the scaled rows, and one more column for what the principal components leave out."""
    if scaling.projection is None:
        return scaling.transform(rows)
    xp, lengths = namespace(rows), placed_like(np.sqrt(squared_lengths(scaling.projection.T)), rows)
    unreduced, parts = replace(scaling, projection=None), []
    for span in blocks(slice(0, rows.shape[0]), max(stored_width(rows), scaling.width)):
        block = rows[span]
        if sp.issparse(block):
            kept, squares = scaling.transform(block) / lengths, scaling.squared_lengths(block)
        else:
            whole = unreduced.transform(block)
            kept = whole @ constant_like(scaling.projection, whole) / lengths
            squares = (whole * whole).sum(1)
        rest = squares - (kept * kept).sum(1)
        parts.append(as_float32(xp.column_stack([kept, xp.sqrt(rest.clip(0, None))])))
    return xp.vstack(parts)
