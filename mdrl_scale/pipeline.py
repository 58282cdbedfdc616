"""Embed, select, tune, self-train, fit, decide, extend. The command and the estimator run this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.model import Model, build_model
from mdrl_scale.model.extend import add_blank_rows, extend
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.preflight import check_memory, preflight
from mdrl_scale.select.choose import choose
from mdrl_scale.select.class_names import named_rows
from mdrl_scale.select.ensemble import Ensemble, Fit
from mdrl_scale.select.finalise import doubt_unreadable, finalise
from mdrl_scale.select.graph_rows import draw_graph_rows
from mdrl_scale.select.plan import Plan
from mdrl_scale.select.tuning_rounds import tune_backbones
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores, Target, target_of


@dataclass(frozen=True)
class Labelling:
    target: Target  # all the given labels
    plan: Plan
    fit: Fit  # of the last round, on the rows of the graphs
    stages: Stages  # of all rows, with the same networks
    model: Callable[[], Model]  # a collective
    predictions: Scores  # for this rank's local rows, like the next
    sources: np.ndarray  # GIVEN, PREDICTED or UNREACHED
    data: Dataset  # with the features of its texts and images
    tuning: list[Bundle]  # the backbones' training curves
    named: np.ndarray  # unlabelled rows that taught the class whose name they are most like

    @property
    def ensemble(self) -> Ensemble:
        return self.fit.ensemble


def label_rows(data: Dataset, config: Config, job: Job) -> Labelling:
    """A collective. The true labels in `data.truth` are never looked at."""
    data = embed_content(data, config, job)
    features, target = FeatureSet.of(data, job), target_of(data, config.class_shares)
    preflight(features, target, config, job)

    # Select: cross-validate the candidates on a sample, and blend the best for each round.
    plan = choose(features, target, config, job, data)
    check_memory(features, target, plan.graph_rows, config, job)

    # Trust the given labels that do not look wrong, and the text most like each class's name.
    named, classes = named_rows(data, target, config, job)
    trusted = target.hide(plan.left_out).label(named, classes)

    # Tune the backbones, where that gained. The plan then runs on the new features.
    data, tuning = tune_backbones(data, target, trusted, plan, config, job)
    features = FeatureSet.of(data, job) if tuning else features
    rows = draw_graph_rows(target.label(named, classes), plan.graph_rows, job.seed, features.blank)
    stages = Stages(features.sample(rows), trusted.take(rows), config, job)

    # Self-train, unless selection has: the surest predictions teach the next round's network.
    stages.adopt(plan.networks)
    for round, teacher in enumerate([] if plan.networks else plan.ensembles[:-1], start=2):
        guesses, share = teacher.predict(teacher.run(stages)), plan.confident_shares[round - 2]
        confident = stages.target.pseudo_labels(guesses, job.ranks, share)
        stages.set_pseudo_labels(round, confident, teacher.main)
        stages.release(keep=plan.ensembles[round - 1].members)

    # Fit: train, embed, build the graph and score, for each member.
    ensemble, given = plan.ensembles[-1], target.take(rows)
    scores = ensemble.run(stages)
    predictions, outputs = ensemble.predict(scores), [stages.run(one) for one in ensemble.members]

    # Decide: a given label stands, and a row that no label reaches is marked.
    sources = finalise(predictions, outputs, given.take(job.ranks.local_rows(len(given))))
    fit = Fit(rows, given, stages, ensemble, scores, predictions, sources)
    model = cache(partial(build_model, data, fit))

    # Extend: a network learns the blend's predictions, and labels the rows outside the graphs.
    if not isinstance(rows, slice):
        label_others = add_blank_rows if plan.graph_rows is None else extend
        extended, predictions, sources = label_others(model(), fit, features)
        model, stages = cache(lambda: extended), Stages(features, trusted, config, job)
        stages.adopt(fit.stages.networks)
    if data.unreadable is not None:
        lost = data.unreadable[job.ranks.local_rows(len(target))]
        doubt_unreadable(predictions, sources, lost, target)
    return Labelling(target, plan, fit, stages, model, predictions, sources, data, tuning, named)
