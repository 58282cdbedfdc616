"""Look, on a sample of the rows, for classes that have no label."""

from dataclasses import replace

import numpy as np

from mdrl_scale.backend.arrays import distinct, to_host
from mdrl_scale.data.rows import stored_width
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.fit import Fit
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.sample import sample_rows
from mdrl_scale.trust.coverage import Coverage
from mdrl_scale.trust.label_mass import (
    FEWEST_UNLABELLED,
    UnknownShare,
    label_mass,
    novelty_scores,
    shared_neighbour_graph,
    unknown_share,
)
from mdrl_scale.trust.novelty import Novelty, place

_SAMPLE_ROWS, _SAMPLE_VALUES = 15_000, 15_000_000


def find_unknown(
    features: FeatureSet, fit: Fit, shares: np.ndarray, coverage: Coverage
) -> tuple[Novelty, UnknownShare]:
    """A collective: return the measure of novelty, and the share of rows in unknown classes.

    No label may have shaped `features`. `shares` are those of the known classes.
    """
    job, seeded = fit.stages.job, fit.stages.labels.seeded.any()
    labels = fit.stages.labels if seeded else fit.given
    scaling = features.scalings.of(features.raw_space(fit.stages.config.embed))
    size = min(_SAMPLE_ROWS, _SAMPLE_VALUES // stored_width(features.rows) + 1500)
    sample = fit.fair[sample_rows(labels.take(fit.fair), size, None, job.seed)[0]]
    predictions = fit.predictions.gather(sample, len(labels), job.ranks)
    job.stop_if_asked()

    def find(job: Job) -> tuple[Novelty, UnknownShare]:
        rows = features.rows[sample if isinstance(fit.rows, slice) else fit.rows[sample]]
        given, confidence = labels.take(sample), labels.target.decision.decide(predictions)[1]
        # Copies of a row are one point, or a label's copies would vouch for it.
        points, point_of = distinct(place(scaling, rows))
        novelty = Novelty.of(scaling, points, job)
        if len(points) < 3:
            return novelty, UnknownShare()
        scores, ranks = _score_points(novelty, point_of, given, confidence, job)
        # Where labels cover so little, their absence says nothing of the classes.
        covered = to_host(coverage.covers(rows, "cpu"))[~given.labelled]
        narrow = coverage.is_cut or covered.sum() < len(covered) / 2
        # Seeds are typical rows, beside which all others would seem unknown.
        tests = "unknown_classes" in labels.target.steps and not (narrow or seeded)
        found = _test_ranks(ranks, point_of, given, shares) if tests else UnknownShare()
        return replace(novelty, scores=scores, cut=found.cut), found

    with job.clock.measure("novelty"):
        return job.ranks.agreed(find(job.alone()) if job.ranks.first else None)  # type: ignore[return-value]


def _score_points(
    novelty: Novelty, point_of: np.ndarray, given: Labels, confidence: np.ndarray, job: Job
) -> tuple[np.ndarray, np.ndarray]:
    """Return each reference point's novelty, and each labelled point's held-out rank."""
    points = novelty.reference.points
    strata, groups = _point_labels(point_of, given)
    point_confidence = np.zeros(len(points))
    point_confidence[point_of] = confidence
    unlabelled = point_of[~given.labelled]
    counted = unlabelled if len(unlabelled) >= FEWEST_UNLABELLED else point_of
    counts = np.bincount(counted, minlength=len(points))
    graph, gaps = shared_neighbour_graph(points, job)
    mass, ranks = label_mass(graph, strata, counts, groups)
    outliers = (gaps > novelty.usual_gap) & (strata < 0)
    by_mass = novelty_scores(mass, point_confidence, counts)
    return np.where(outliers, gaps / novelty.usual_gap, by_mass).astype(np.float32), ranks


def _test_ranks(
    ranks: np.ndarray, point_of: np.ndarray, given: Labels, shares: np.ndarray
) -> UnknownShare:
    strata, groups = _point_labels(point_of, given)
    # Hard rows lie between classes, and would make all that lies within them seem unknown.
    typical = np.isin(np.flatnonzero(strata >= 0), point_of[given.labelled & ~given.atypical])
    classes = strata[strata >= 0][typical]
    # Under even labels a large class has little mass, so its labels must count for more. Only
    # halfway, since unknown rows swell the class that they are taken for.
    weights = np.sqrt(shares[classes].clip(1e-6) / np.bincount(classes)[classes])
    groups = None if groups is None else groups[typical]
    unlabelled = int(np.count_nonzero(~given.labelled))
    return unknown_share(ranks[typical], weights, given.target.width, unlabelled, groups)


def _point_labels(point_of: np.ndarray, given: Labels) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each point's stratum, or -1 if it has no label, and each labelled point's group."""
    strata, groups = np.full((2, point_of.max() + 1), -1)
    labelled = point_of[given.labelled]
    strata[labelled] = given.strata[given.labelled]
    if given.groups is None:
        return strata, None
    groups[labelled] = np.unique(given.groups[given.labelled], return_inverse=True)[1]
    return strata, groups[strata >= 0]
