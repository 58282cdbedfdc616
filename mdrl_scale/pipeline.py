"""Embed, select, tune, self-train, fit, extend, decide. The command and the estimator run this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.decide import Decision, Flags, audit_rows, decide
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.model import Model, build_model
from mdrl_scale.model.acceptance import NEVER
from mdrl_scale.model.extend import add_blank_rows, extend
from mdrl_scale.model.unknown import find_unknown, novelty_of_rows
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
    decision: Decision
    plan: Plan
    fit: Fit  # of the last round, on the rows of the graphs
    stages: Stages  # of all rows, with the same networks
    model: Callable[[], Model]  # a collective
    predictions: Scores  # for this rank's local rows, like the next two
    sources: np.ndarray  # GIVEN, PREDICTED or UNREACHED
    novelty: np.ndarray
    data: Dataset  # with the features of its texts and images
    tuning: list[Bundle]  # the backbones' training curves
    named: np.ndarray  # unlabelled rows that taught the class whose name they are most like

    @property
    def target(self) -> Target:
        return self.decision.target

    @property
    def ensemble(self) -> Ensemble:
        return self.fit.ensemble

    @cached_property
    def flags(self) -> Flags:
        decision, confidence = self.decision, self.target.decide(self.predictions)[1]
        local = self.stages.job.ranks.local_rows(len(self.target))
        barred = decision.barred[slice(*decision.barred.searchsorted([local.start, local.stop]))]
        confidence[barred - local.start] = NEVER
        threshold = decision.acceptance.threshold()
        return Flags.of(confidence, self.sources, self.novelty, decision.unknown.cut, threshold)


def label_rows(data: Dataset, config: Config, job: Job) -> Labelling:
    """A collective. The true labels in `data.truth` are never looked at."""
    given = target_of(data)
    given.deciding(config.objective, config.costs)  # a wrong name is refused before the work

    # Audit answers judge the result, so nothing learns from them.
    audited = audit_rows(data.answers, given, config.accept)
    data = embed_content(replace(data, y=given.hide(audited).values), config, job)
    features, target = FeatureSet.of(data, job), target_of(data, config.class_shares)
    preflight(features, target, config, job)

    # Select: cross-validate the candidates on a sample, and blend the best for each round.
    plan = choose(features, target, config, job, data)
    check_memory(features, target, plan.graph_rows, config, job)

    # Trust the given labels that do not look wrong, and the text most like each class's name.
    named, classes = named_rows(data, target, config, job)
    plan = replace(plan, left_out=np.setdiff1d(plan.left_out, data.answers.confirmed))
    trusted = target.hide(plan.left_out).label(named, classes)

    # Tune the backbones, where that gained. The plan then runs on the new features.
    data, tuning = tune_backbones(data, target, trusted, plan, config, job)
    frozen, features = features, FeatureSet.of(data, job) if tuning else features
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
    ensemble, labels = plan.ensembles[-1], target.take(rows)
    scores = ensemble.run(stages)
    predictions, outputs = ensemble.predict(scores), [stages.run(one) for one in ensemble.members]

    # Finalise: a given label stands, and a row that no label reaches is marked.
    sources = finalise(predictions, outputs, labels.take(job.ranks.local_rows(len(labels))))
    fit = Fit(rows, labels, stages, ensemble, scores, predictions, sources)

    # Look for classes that have no label.
    novelty, unknown = find_unknown(frozen, fit, plan.held_out.shares, data.answers.suggested)
    novelty = replace(novelty, columns=getattr(data.featuriser, "frozen_columns", None))
    model, strangeness = cache(partial(build_model, data, fit, novelty)), None

    # Extend: a network learns the blend's predictions, and labels the rows outside the graphs.
    if not isinstance(rows, slice):
        label_others = add_blank_rows if plan.graph_rows is None else extend
        extended, predictions, sources, strangeness = label_others(model(), fit, features)
        model, stages = cache(lambda: extended), Stages(features, trusted, config, job)
        stages.adopt(fit.stages.networks)
    strangeness = novelty_of_rows(novelty, features, job) if strangeness is None else strangeness
    if data.unreadable is not None:
        lost = data.unreadable[job.ranks.local_rows(len(target))]
        doubt_unreadable(predictions, sources, lost, target)
        strangeness[lost] = 0  # nothing is known of their class, and no answer would help

    # Decide: what a mistake costs, and from which confidence a row can be accepted.
    found, data = (predictions, sources, strangeness), replace(data, y=given.values)
    given = replace(target, values=given.values)
    decision = decide(data, given, audited, plan.held_out, found, unknown, config, job)
    return Labelling(
        decision,
        plan,
        fit,
        stages,
        lambda: decision.applied_to(model()),
        *found,
        data,
        tuning,
        named,
    )
