"""Tell new rows that lie far from every row of the run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.data.rows import blocks, stored_width
from mdrl_scale.embed.scaling import Scaling
from mdrl_scale.model.reference import Reference
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_MARGIN = 1.5  # times the gap that all but a thousandth of the run's own rows keep


@dataclass(frozen=True)
class Novelty:
    """Works on scaled features, because a network may fold a strange row into a familiar class."""

    scaling: Scaling
    reference: Reference
    radius: float

    @classmethod
    def fit(cls, scaling: Scaling, sample: Any, job: Job) -> "Novelty":
        distinct = Reference(np.unique(_place(scaling, sample), axis=0))
        probes = distinct.points[:: 1 + len(distinct.points) // 3000]
        gaps = distinct.nearest(probes, 2, job)[0][:, -1]
        return cls(scaling, distinct, max(_MARGIN * float(np.quantile(gaps, 0.999)), 1e-3))

    def is_far(self, block: np.ndarray, job: Job) -> np.ndarray:
        return self.reference.nearest(_place(self.scaling, block), 1, job)[0][:, 0] > self.radius

    def state(self) -> Bundle:
        scaling, points = self.scaling.state(), self.reference.points
        return {"scaling": scaling, "points": points, "radius": self.radius}

    @classmethod
    def from_state(cls, state: Bundle) -> "Novelty":
        return cls(
            Scaling.from_state(state["scaling"]), Reference(state["points"]), state["radius"]
        )


def _place(scaling: Scaling, rows: Any) -> np.ndarray:
    """Scaled rows, and one more column for what the principal components leave out."""
    if scaling.projection is None:
        return scaling.transform(rows)
    lengths = np.sqrt(np.einsum("ij,ij->j", scaling.projection, scaling.projection))
    unreduced, parts = replace(scaling, projection=None), []
    for span in blocks(slice(0, rows.shape[0]), max(stored_width(rows), scaling.width)):
        block = rows[span]
        if sp.issparse(block):
            kept, squares = scaling.transform(block) / lengths, scaling.squared_lengths(block)
        else:
            whole = unreduced.transform(block)
            kept, squares = whole @ scaling.projection / lengths, np.square(whole).sum(axis=1)
        rest = squares - np.square(kept).sum(axis=1)
        parts.append(np.column_stack([kept, np.sqrt(np.maximum(rest, 0))]))
    return np.vstack(parts, dtype=np.float32)
