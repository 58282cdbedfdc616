"""Select, fit, self-train, decide. The command, the estimator and a cluster job all run this."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.preflight import preflight
from mdrl_scale.select.choose import Plan, choose
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.select.finalise import finalise
from mdrl_scale.select.scaler import NormalisedScores
from mdrl_scale.stages import Stages
from mdrl_scale.targets import Scores, Target, target_of


@dataclass(frozen=True)
class Labelling:
    target: Target  # all the given labels
    plan: Plan
    stages: Stages
    ensemble: Ensemble  # of the last round
    scores: list[NormalisedScores]  # of its members, for this rank's local rows like the next two
    predictions: Scores
    sources: np.ndarray  # GIVEN, PREDICTED or UNREACHED


def label_rows(data: Dataset, config: Config, job: Job) -> Labelling:
    """A collective. The true labels in `data.truth` are never looked at."""
    features, target = FeatureSet.of(data, job), target_of(data, config.class_shares)
    preflight(features, target, config, job)

    # Select: cross-validate the candidates on a sample, and blend the best for each round.
    plan = choose(features, target, config, job)

    stages = Stages(features, target.hide(plan.left_out), config, job)
    stages.adopt(plan.networks)
    for round, ensemble in list(enumerate(plan.ensembles, start=1))[-1 if plan.networks else 0 :]:
        # Fit: train, embed, build the graph and score, for each member on all rows.
        scores = ensemble.run(stages)
        predictions = ensemble.predict(scores)
        if round < len(plan.ensembles):
            # Self-train: the surest predictions are the labels of the next round's network.
            confident = stages.target.pseudo_labels(predictions, job.ranks)
            stages.set_pseudo_labels(round + 1, confident, teacher=ensemble.main)
            del scores, predictions
            stages.release(keep=plan.ensembles[round].members)

    # Decide: a given label stands, and a row that no label reaches is marked.
    outputs = [stages.run(member) for member in ensemble.members]
    sources = finalise(predictions, outputs, target.take(job.ranks.local_rows(len(target))))
    return Labelling(target, plan, stages, ensemble, scores, predictions, sources)
