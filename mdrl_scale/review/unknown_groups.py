"""Group the rows of unknown classes, and pick typical ones of each group."""

import math

import numpy as np

from mdrl_scale.backend.arrays import distinct
from mdrl_scale.data.rows import draw_among
from mdrl_scale.pipeline import Labelling
from mdrl_scale.runtime.job import Job

_POOL_ROWS = 5000
_GROUPS_A_CLASS = 2  # of the usual size, since rows of known classes are flagged too
_MOST_A_GROUP = 3


def unknown_groups(result: Labelling, most: int, job: Job) -> list[np.ndarray]:
    """A collective: return up to `most` rows in all, by group. The most novel group is first."""
    found, flags, ranks = result.judgement.unknown, result.predictions, job.ranks
    if not found.share or not most:
        return []
    own, first = np.flatnonzero(flags.unknown), ranks.local_rows(len(result.labels)).start
    if result.data.embedded is not None:
        own = own[np.isin(own + first, result.data.embedded)]
    own = draw_among(own, _POOL_ROWS // ranks.size + 1, job.seed)
    rows = ranks.concatenate(own + first)
    scores, groups = ranks.concatenate(flags.novelty[own].clip(0, 1)), []
    if ranks.first and len(rows):
        points = result.model.novelty.points(result.fit.all_rows.features.rows[rows], Job())
        count = math.ceil(_GROUPS_A_CLASS * (1 - found.cut) * result.labels.target.width)
        places = typical_rows(points, scores, min(count, max(most // 2, 1)), most, job.seed)
        groups = [rows[group] for group in places]
    return ranks.agreed(groups)


def typical_rows(
    points: np.ndarray, novelty: np.ndarray, groups: int, most: int, seed: int
) -> list[np.ndarray]:
    """Group the points, and pick varied ones of each group, to show if it is several classes."""
    member, _ = _clusters(points, groups, seed)
    members = sorted(
        (np.flatnonzero(member == group) for group in np.unique(member)),
        key=lambda rows: -novelty[rows].mean(),
    )
    each = min(_MOST_A_GROUP, most // len(members))
    return [rows[_clusters(points[rows], each, seed)[1]] for rows in members]


def _clusters(points: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Run k-means, and return each point's cluster and the points nearest to the centres."""
    from sklearn.cluster import KMeans

    means = KMeans(min(count, len(distinct(points)[0])), n_init=3, random_state=seed)
    distances = means.fit_transform(points)
    return means.labels_, np.unique(distances.argmin(axis=0))
