"""Run what selection chose, on the rows that the graphs hold."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.predictions import PREDICTED, UNREACHED, give_labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.select.graph_rows import draw_graph_rows
from mdrl_scale.select.plan import Plan
from mdrl_scale.select.scaler import NormalisedScores
from mdrl_scale.stages import Stages
from mdrl_scale.targets import Scores


@dataclass(frozen=True)
class Fit:
    """An ensemble that has run on some rows, or on all."""

    rows: slice | np.ndarray  # their numbers among all rows
    given: Labels  # their labels
    stages: Stages
    all_rows: Stages  # the same networks, for all rows
    ensemble: Ensemble
    scores: list[NormalisedScores]  # of its members, for this rank's local rows like the next two
    predictions: Scores
    sources: np.ndarray

    @property
    def key(self) -> object:
        members = [self.stages.key(member) for member in self.ensemble.members]
        return members, self.ensemble.state(), self.given.key


def fit_plan(
    plan: Plan, features: FeatureSet, labels: Labels, trusted: Labels, config: Config, job: Job
) -> Fit:
    """A collective. The members learn from the `trusted` labels, and all of `labels` stand."""
    named = trusted.rows_from(Source.NAME)
    held = labels.add(named, trusted.values[named], Source.NAME)
    rows = draw_graph_rows(held, plan.graph_rows, job.seed, features.left_out)
    stages = Stages(features.sample(rows), trusted.take(rows), config, job)

    # Self-train, unless selection has: the surest predictions teach the next round's network.
    stages.adopt(plan.networks)
    for round, teacher in enumerate([] if plan.networks else plan.ensembles[:-1], start=2):
        guesses, share = teacher.predict(teacher.run(stages)), plan.confident_shares[round - 2]
        confident = stages.labels.with_confident(guesses, job.ranks, share)
        stages.set_pseudo_labels(round, confident, teacher.main)
        stages.release(keep=plan.ensembles[round - 1].members)

    ensemble, given = plan.ensembles[-1], labels.take(rows)
    scores = ensemble.run(stages)
    predictions = ensemble.predict(scores)
    sources = _sources(predictions, ensemble, stages, given.take(job.ranks.local_rows(len(given))))

    all_rows = stages
    if not isinstance(rows, slice):
        all_rows = Stages(features, trusted, config, job)
        all_rows.adopt(stages.networks)
    return Fit(rows, given, stages, all_rows, ensemble, scores, predictions, sources)


def _sources(predictions: Scores, ensemble: Ensemble, stages: Stages, given: Labels) -> np.ndarray:
    """Return each local row's source, and rewrite the predictions of given and unreached rows."""
    sources = np.full(len(given), PREDICTED, np.int8)
    outputs = [stages.run(member) for member in ensemble.members]
    reached = [output.reached for output in outputs if output.reached is not None]
    if reached:
        sources[~np.logical_or.reduce(reached)] = UNREACHED
    # Held-out labels say nothing of rows that no label reaches.
    predictions.rewrite(np.flatnonzero(sources == UNREACHED), given.target.link.unsure)
    labelled = np.flatnonzero(given.labelled)
    give_labels(predictions, sources, labelled, given.take(labelled))
    return sources
