"""Look, on a sample of the rows, for classes that have no label."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import to_host
from mdrl_scale.data.rows import stored_width
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.embed.scaling import Scaling
from mdrl_scale.fit import Fit
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.sample import sample_rows
from mdrl_scale.trust.coverage import Coverage
from mdrl_scale.trust.label_mass import (
    FEWEST_UNLABELLED,
    UnknownShare,
    label_mass,
    shared_neighbour_graph,
    strangeness,
    unknown_share,
)
from mdrl_scale.trust.novelty import Novelty, distinct, place

_SAMPLE_ROWS, _SAMPLE_VALUES = 15_000, 15_000_000


@dataclass(frozen=True)
class _Judges:
    given: Labels
    typical: np.ndarray  # a mask of those that stand for their class
    shares: np.ndarray  # of the classes
    tests: bool  # whether they can show that a class is missing


def find_unknown(
    features: FeatureSet, fit: Fit, shares: np.ndarray, coverage: Coverage
) -> tuple[Novelty, UnknownShare]:
    """A collective. No label has shaped `features`, and `shares` are those of the classes."""
    job, labels = fit.stages.job, fit.given
    scaling = features.scalings.of(features.raw_space(fit.stages.config.embed))
    size = min(_SAMPLE_ROWS, _SAMPLE_VALUES // stored_width(features.rows) + 1500)
    sample = sample_rows(labels, size, None, job.seed)[0]
    predictions = fit.predictions.gather(sample, len(labels), job.ranks)
    job.stop_if_asked()
    with job.clock.measure("novelty"):
        found: Any = None
        if job.ranks.first:
            rows = sample if isinstance(fit.rows, slice) else fit.rows[sample]
            given, confidence = labels.take(sample), labels.target.decision.decide(predictions)[1]
            # Hard rows lie between classes, and would make all that lies within them seem unknown.
            typical = given.hide(given.atypical)
            block, alone = features.rows[rows], job.alone()
            covered = to_host(coverage.covers(block, "cpu")) | given.labelled
            # Where labels are so narrow, their absence says nothing of the classes.
            narrow = coverage.is_cut or covered[~given.labelled].sum() < (~given.labelled).sum() / 2
            judges = _Judges(given, typical.labelled, shares, tests=not narrow)
            found = _find(scaling, block, judges, confidence, alone)
        return job.ranks.agreed(found)


def _find(
    scaling: Scaling,
    rows: Any,
    judges: _Judges,
    confidence: np.ndarray,
    job: Job,
) -> tuple[Novelty, UnknownShare]:
    """Copies of a row are one point, or a label's copies would vouch for it."""
    given, (points, copy_of) = judges.given, distinct(place(scaling, rows))
    novelty = Novelty.of(scaling, points, job)
    if len(points) < 3:
        return novelty, UnknownShare()
    groups, sure = np.full(len(points), -1), np.zeros(len(points))
    groups[copy_of[given.labelled]], sure[copy_of] = given.strata[given.labelled], confidence
    unlabelled = copy_of[~given.labelled]
    counted = unlabelled if len(unlabelled) >= FEWEST_UNLABELLED else copy_of
    counts = np.bincount(counted, minlength=len(points))
    graph, gaps = shared_neighbour_graph(points, job)
    together = None
    if given.groups is not None:
        together = np.zeros(len(points), np.int64)
        together[copy_of[given.labelled]] = np.unique(
            given.groups[given.labelled], return_inverse=True
        )[1]
    mass, held_out = label_mass(graph, groups, counts, together)
    # Under even labels a large class has little mass, so its labels must count for more. Only
    # halfway, since unknown rows swell the class that they are taken for.
    judging = np.isin(np.flatnonzero(groups >= 0), copy_of[judges.typical])
    own, held_out = groups[groups >= 0][judging], held_out[judging]
    weights = np.sqrt(judges.shares[own].clip(1e-6) / np.bincount(own)[own])
    found = UnknownShare()
    if "unknown_classes" in given.target.steps and judges.tests:
        together = None if together is None else together[groups >= 0][judging]
        found = unknown_share(held_out, weights, given.target.width, len(unlabelled), together)
    alone = (gaps > novelty.usual_gap) & (groups < 0)
    scores = np.where(alone, gaps / novelty.usual_gap, strangeness(mass, sure, counts))
    return replace(novelty, scores=scores.astype(np.float32), cut=found.cut), found


def novelty_of_rows(novelty: Novelty, features: FeatureSet, job: Job) -> np.ndarray:
    """A collective: that of this rank's local rows."""
    return features.measure_local_rows(
        "novelty", lambda block: novelty.measure(block, job)[0], np.float32, job
    )
