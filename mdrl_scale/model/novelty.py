"""Tell new rows that lie far from every row of the run."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import (
    Array,
    as_float32,
    constant_like,
    namespace,
    placed_like,
    squared_lengths,
    to_device,
    to_host,
)
from mdrl_scale.backend.row_runs import blas_threads_for, map_rows
from mdrl_scale.data.rows import blocks, draw_rows, stored_width
from mdrl_scale.embed.scaling import Scaling
from mdrl_scale.graph.searcher import exact_nearest
from mdrl_scale.model.reference import Reference
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_MARGIN = 1.5  # times the gap that all but a thousandth of the run's own rows keep
_FIRST_TRIED = 32  # reference rows; in many dimensions nearly every row is close enough to one
_CELLS = 128
_ROUNDING = 1e-4  # of the squared lengths: more than a product loses


@dataclass(frozen=True)
class Novelty:
    """Works on scaled features, because a network may fold a strange row into a familiar class."""

    scaling: Scaling
    reference: Reference
    radius: float

    @classmethod
    def fit(cls, scaling: Scaling, sample: Any, job: Job) -> "Novelty":
        points = _distinct(to_host(_place(scaling, to_device(sample, job.device))))
        probes = points[:: 1 + len(points) // 3000]
        gaps = np.sqrt(exact_nearest(probes, points, min(2, len(points)), job)[0][:, -1])
        radius = max(_MARGIN * float(np.quantile(gaps, 0.999)), 1e-3)
        return cls(scaling, Reference(points), radius)

    def is_far(self, block: Any, job: Job) -> Array:
        """The work is done on the job's device. The result is where `block` is."""
        points = to_device(_place(self.scaling, to_device(block, job.device)), job.device)
        xp = namespace(points)
        far = xp.zeros(len(points), dtype=xp.bool, device=points.device)
        rows = xp.arange(len(points), device=points.device)
        # Any reference row within the radius settles it, so few rows need the full search.
        for bound in self._to_a_few, self._to_own_cell:
            doubtful = ~(bound(points) <= self.radius**2)
            rows, points = rows[doubtful], points[doubtful]
            if not len(rows):
                return placed_like(far, block)
        far[rows] = self.reference.nearest(points, 1, job)[0][:, 0] > self.radius
        return placed_like(far, block)

    def _to_a_few(self, points: Array) -> Array:
        few = constant_like(self._few, points)
        return map_rows(partial(_nearest_at_most, few), points, points.shape[1])

    def _to_own_cell(self, points: Array) -> Array:
        """A *cell* holds the reference rows that are nearest to one centre."""
        xp, (centres, cells) = namespace(points), self._cells
        own = _nearest_centre(constant_like(centres, points), points)
        order, sizes = xp.argsort(own), xp.bincount(own, minlength=len(cells)).tolist()
        bounds = xp.full((len(points),), xp.inf, dtype=xp.float32, device=points.device)
        with blas_threads_for(0):
            for cell, size, stop in zip(cells, sizes, accumulate(sizes), strict=True):
                if size and len(cell):
                    rows, near = order[stop - size : stop], constant_like(cell, points)
                    bounds[rows] = map_rows(
                        partial(_nearest_at_most, near), points[rows], len(cell)
                    )
        return bounds

    @cached_property
    def _few(self) -> np.ndarray:
        return self.reference.points[draw_rows(len(self.reference.points), _FIRST_TRIED, 0)]

    @cached_property
    def _cells(self) -> tuple[np.ndarray, list[np.ndarray]]:
        points = self.reference.points
        centres = points[draw_rows(len(points), _CELLS, 0)]
        own = _nearest_centre(centres, points)
        return centres, [points[own == number] for number in range(len(centres))]

    def state(self) -> Bundle:
        scaling, points = self.scaling.state(), self.reference.points
        return {"scaling": scaling, "points": points, "radius": self.radius}

    @classmethod
    def from_state(cls, state: Bundle) -> "Novelty":
        return cls(
            Scaling.from_state(state["scaling"]), Reference(state["points"]), state["radius"]
        )


def _nearest_at_most(landmarks: Array, points: Array) -> Array:
    """No less than each point's squared distance to its nearest landmark."""
    rough = landmarks @ (-2 * points).T
    rough += (1 + _ROUNDING) * squared_lengths(landmarks)[:, None]
    return namespace(points).amin(rough, 0) + (1 + _ROUNDING) * squared_lengths(points)


def _nearest_centre(centres: Array, points: Array) -> Array:
    halves = squared_lengths(centres) / 2
    return map_rows(lambda run: (halves - run @ centres.T).argmin(1), points, len(centres))


def _distinct(points: np.ndarray) -> np.ndarray:
    """Rows are compared as bytes, which is many times quicker. Adding 0 turns −0 into 0."""
    points = np.ascontiguousarray(points + 0.0)
    return points[np.sort(np.unique(points.view(f"V{points[0].nbytes}"), return_index=True)[1])]


def _place(scaling: Scaling, rows: Any) -> Array:
    """Scaled rows, and one more column for what the principal components leave out."""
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
