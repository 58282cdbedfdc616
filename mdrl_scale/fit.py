"""Run what selection chose, on the rows that the graphs hold."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.embed.self_training import Learner, self_train
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.predictions import PREDICTED, UNREACHED, give_labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.around_labels import rows_around_labels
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
    drawn: bool  # the rows are a draw, so that the model has to score the others
    around: np.ndarray  # the places, among the rows, of those that joined for being near a label

    @property
    def fair(self) -> np.ndarray:
        """The places of the labelled rows, and of those that were drawn at random."""
        return np.delete(np.arange(len(self.given)), self.around)

    @property
    def key(self) -> object:
        """All that the predictions depend on."""
        members = [self.stages.key(member) for member in self.ensemble.members]
        return members, self.ensemble.state(), self.given.key


def fit_plan(
    plan: Plan, features: FeatureSet, labels: Labels, trusted: Labels, config: Config, job: Job
) -> Fit:
    """A collective: run the plan. It learns from `trusted`, yet every row keeps its `labels`."""
    held = labels.add(trusted.seeded, trusted.values[trusted.seeded], Source.SEED)
    rows = draw_graph_rows(held, plan.graph_rows, job.seed, features.left_out)
    around, fair = np.empty(0, np.int64), None
    if plan.graph_rows is not None and plan.surrounds:
        assert isinstance(rows, np.ndarray)
        shares = plan.held_out.shares
        near = rows_around_labels(features, trusted, shares, plan.graph_rows, config, job)
        drawn, rows = rows, np.union1d(rows, near)
        around, fair = rows.searchsorted(np.setdiff1d(near, drawn)), rows.searchsorted(drawn)
    stages = Stages(features.sample(rows), trusted.take(rows), config, job)

    if plan.networks:  # they were trained in one stack with the folds'
        stages.adopt(plan.networks)
    else:
        self_train(_FinalRun(stages, plan, fair), len(plan.ensembles), job.ranks)

    ensemble, given = plan.ensembles[-1], labels.take(rows)
    scores = ensemble.run(stages, fair)
    predictions = ensemble.predict(scores)
    sources = _sources(predictions, ensemble, stages, given.take(job.ranks.local_rows(len(given))))

    all_rows = stages
    if not isinstance(rows, slice):
        all_rows = Stages(features, trusted, config, job)
        all_rows.adopt(stages.networks)
    found = ensemble, scores, predictions, sources
    return Fit(rows, given, stages, all_rows, *found, plan.graph_rows is not None, around)


@dataclass(frozen=True)
class _FinalRun(Learner):
    """The final run's network, which each round's ensemble teaches in turn."""

    stages: Stages
    plan: Plan
    fair: np.ndarray | None  # see `normalise`

    def given(self) -> list[Labels]:
        return [self.stages.labels]

    def train(self, round: int, labels: list[Labels]) -> None:
        """Hand the labels to the stages, which train when a member first needs the network."""
        if round > 1:
            teacher, ensemble = self.plan.ensembles[round - 2 : round]
            self.stages.set_pseudo_labels(round, labels[0], teacher.main)
            self.stages.release(keep=ensemble.members)

    def predict(self, round: int) -> list[Scores]:
        ensemble = self.plan.ensembles[round - 1]
        return [ensemble.predict(ensemble.run(self.stages, self.fair))]

    def confident_share(self, round: int) -> float:
        return self.plan.confident_shares[round - 1]


def _witnesses(ensemble: Ensemble, stages: Stages) -> list[Candidate]:
    """Return the members whose graphs tell which rows no label reaches.

    Scaling rows to unit length folds a far island onto the others. So such a graph has a say only
    if that is the features' own scaling, or if there is no other graph.
    """
    own = stages.features.raw_space(stages.config.embed).scaling
    graphs = [one for one in ensemble.members if one.graph is not None]
    return [one for one in graphs if one.space.scaling != "unit" or own == "unit"] or graphs


def _sources(predictions: Scores, ensemble: Ensemble, stages: Stages, given: Labels) -> np.ndarray:
    """Return each local row's source, and rewrite the predictions of given and unreached rows."""
    sources = np.full(len(given), PREDICTED, np.int8)
    outputs = [stages.run(member) for member in _witnesses(ensemble, stages)]
    reached = [output.reached for output in outputs if output.reached is not None]
    if reached:
        sources[~np.logical_or.reduce(reached)] = UNREACHED
    # Held-out labels say nothing of rows that no label reaches.
    predictions.rewrite(np.flatnonzero(sources == UNREACHED), given.target.link.unsure)
    labelled = np.flatnonzero(given.labelled)
    give_labels(predictions, sources, labelled, given.take(labelled))
    return sources
