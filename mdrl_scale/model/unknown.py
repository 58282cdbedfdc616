"""Look, on a sample of the rows, for classes that have no label."""

from dataclasses import replace

import numpy as np

from mdrl_scale.backend.arrays import to_host
from mdrl_scale.config import EmbedSettings
from mdrl_scale.data.rows import blocks, stored_width
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.model import label_mass
from mdrl_scale.model.label_mass import UnknownShare
from mdrl_scale.model.novelty import Novelty, distinct, place
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.sample import sample_rows
from mdrl_scale.targets import Target

_SAMPLE_ROWS, _SAMPLE_VALUES = 15_000, 15_000_000


def find_unknown(
    features: FeatureSet,
    target: Target,
    among: slice | np.ndarray,
    shares: np.ndarray,
    embed: EmbedSettings,
    job: Job,
) -> tuple[Novelty, UnknownShare]:
    """A collective, on a sample of the rows `among`. `shares` are the classes', of all rows."""
    scaling = features.scalings.of(features.raw_space(embed))

    def find(job: Job) -> tuple[Novelty, UnknownShare]:
        size = min(_SAMPLE_ROWS, _SAMPLE_VALUES // stored_width(features.rows) + 1500)
        rows = sample_rows(target.take(among), size, None, job.seed)[0]
        rows = rows if isinstance(among, slice) else among[rows]
        points, copy_of = distinct(place(scaling, features.rows[rows]))
        novelty, given = Novelty.of(scaling, points, job), target.take(rows)
        groups = np.full(len(points), -1)
        groups[copy_of[given.labelled]] = given.groups[given.labelled]
        if len(points) < 3 or (groups < 0).all():
            return novelty, UnknownShare()
        unlabelled = np.bincount(copy_of[~given.labelled], minlength=len(points))
        graph, gaps = label_mass.shared_neighbour_graph(points, job)
        ranks, held_out = label_mass.mass_ranks(graph, groups, unlabelled)
        # Under even labels a large class has little mass, so its labels must count for more. Only
        # halfway, since unknown rows swell the class that they are taken for.
        own = groups[groups >= 0]
        weights = np.sqrt(shares[own].clip(1e-6) / np.bincount(own)[own])
        found = label_mass.unknown_share(held_out, weights, target.width, int(unlabelled.sum()))
        alone = (gaps > novelty.usual_gap) & (groups < 0)
        scores = np.where(alone, gaps / novelty.usual_gap, 1 - ranks).astype(np.float32)
        return replace(novelty, scores=scores, cut=found.cut), found

    job.stop_if_asked()
    with job.clock.measure("novelty"):
        return job.ranks.agreed(find(job.alone()) if job.ranks.first else None)  # type: ignore[return-value]


def novelty_of_rows(novelty: Novelty, features: FeatureSet, job: Job) -> np.ndarray:
    """A collective: that of this rank's local rows."""
    local, rows = job.ranks.local_rows(len(features)), features.rows
    scores = np.zeros(local.stop - local.start, np.float32)
    with job.clock.measure("novelty"), job.watcher.progress("novelty", len(scores)) as advance:
        for span in blocks(local, max(stored_width(rows), 32)):
            if job.stop.is_set():
                break
            found = to_host(novelty.measure(rows[span], job)[0])
            scores[span.start - local.start : span.stop - local.start] = found
            advance(len(found))
    job.stop_if_asked()
    return scores
