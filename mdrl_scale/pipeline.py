"""Embed, screen, select, tune, self-train, fit, extend, decide. Every interface runs this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.data.rows import draw_among
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.class_names import NamedRows, named_rows
from mdrl_scale.labels.screening.screen import Screening, screen_labels
from mdrl_scale.model import Model, build_model
from mdrl_scale.model.extend import add_blank_rows, extend, predict_strays_again
from mdrl_scale.model.finalise import doubt_unreadable, finalise, restore_labels
from mdrl_scale.model.flags import Flags, Found
from mdrl_scale.preflight import check_memory, preflight
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.choose import choose
from mdrl_scale.select.ensemble import Ensemble, Fit
from mdrl_scale.select.graph_rows import draw_graph_rows
from mdrl_scale.select.plan import Plan
from mdrl_scale.select.sample import atypical_rows
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores, Target, target_of
from mdrl_scale.trust.acceptance import NEVER
from mdrl_scale.trust.correction import no_surer_than
from mdrl_scale.trust.coverage import covered_rows, measure_coverage, standing_for_all
from mdrl_scale.trust.decision import Decision, audit_rows, decide, open_rows
from mdrl_scale.trust.unknown import find_unknown, novelty_of_rows
from mdrl_scale.tuning.rounds import tune_backbones

_OTHER_ROWS = 100_000  # unlabelled ones, that the labelled rows are compared with


@dataclass(frozen=True)
class Labelling:
    decision: Decision
    plan: Plan
    fit: Fit  # of the last round, on the rows of the graphs
    stages: Stages  # of all rows, with the same networks
    model: Callable[[], Model]  # a collective
    found: Found  # for this rank's local rows
    data: Dataset  # with the features of its texts and images
    tuning: list[Bundle]  # the backbones' training curves
    named: np.ndarray  # unlabelled rows that taught the class whose name they are most like
    screening: Screening
    instead_of_wild: np.ndarray  # the predictions for the rows whose value is wild

    @property
    def predictions(self) -> Scores:
        return self.found.predictions

    @property
    def sources(self) -> np.ndarray:
        return self.found.sources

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
        standing = self.found.standing(confidence, decision.unknown.cut, decision.coverage)
        standing[barred - local.start] = NEVER
        threshold = decision.acceptance.threshold()
        return Flags.of(self.found, standing, decision.unknown.cut, threshold)


def label_rows(data: Dataset, config: Config, job: Job) -> Labelling:
    """A collective. The true labels in `data.truth` are never looked at."""
    given = target_of(data, config.class_shares)
    given.deciding(config.objective, config.costs)  # a wrong name is refused before the work
    data = embed_content(data, config, job)
    features = FeatureSet.of(data, job)
    preflight(features, given, config, job)

    # Screen: audit answers judge the result, copies count once, and wild values do not teach.
    audited = audit_rows(data.answers, given, config.accept)
    screening = screen_labels(data, features, given, audited, config.embed, job)
    features = replace(features, copies=screening.copies, groups=screening.groups)
    withheld = np.union1d(audited, screening.rows)
    data = replace(data, y=given.hide(withheld).values)

    # Measure which rows the labels cover.
    target = target_of(data, config.class_shares)
    typical = target.hide(atypical_rows(target, data.answers.suggested))
    others = draw_among(open_rows(data, given.hide(audited)), _OTHER_ROWS, job.seed)
    others = others[~target.take(others).labelled]
    coverage = measure_coverage(data, features, typical, others, config.embed, job)

    # Select: cross-validate the candidates on a sample, and blend the best for each round.
    plan = choose(features, target, config, job, data, coverage.evidence)
    estimated = config.class_shares == "estimate" and config.propagate.name == "auto"
    coverage = coverage.unless_by_class(estimated and not plan.held_out.picked)
    check_memory(features, target, plan.graph_rows, config, job, plan.ensembles[-1].members)

    # Trust the given labels that do not look wrong, and the text most like each class's name.
    named = named_rows(data, features.left_out, target, config, job)
    plan = replace(plan, left_out=np.setdiff1d(plan.left_out, data.answers.confirmed))
    trusted = target.hide(plan.left_out).label(named.rows, named.classes)

    # Tune the backbones, where that gained. The plan then runs on the new features.
    data, tuning = tune_backbones(data, features.left_out, target, trusted, plan, config, job)
    frozen, taught = features, target.label(named.rows, named.classes)
    features = replace(FeatureSet.of(data, job), copies=frozen.copies) if tuning else features
    rows = draw_graph_rows(taught, plan.graph_rows, job.seed, features.left_out)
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
    novelty, unknown = find_unknown(
        frozen, fit, plan.held_out.shares, data.answers.suggested, coverage
    )
    columns = getattr(data.featuriser, "frozen_columns", None)
    novelty = replace(novelty, columns=columns)
    model, strangeness = cache(partial(build_model, data, fit, novelty)), None

    # Extend: a network learns the blend's predictions, and labels the rows outside the graphs.
    if not isinstance(rows, slice):
        label_others = add_blank_rows if plan.graph_rows is None else extend
        extended, predictions, sources, strangeness = label_others(model(), fit, features)
        model, stages = cache(lambda: extended), Stages(features, trusted, config, job)
        stages.adopt(fit.stages.networks)
    strangeness = novelty_of_rows(novelty, features, job) if strangeness is None else strangeness

    # Doubt the rows that held-out labels say nothing of.
    coverage = replace(coverage, most_novelty=unknown.uncovered_from)
    covered = covered_rows(coverage, frozen, strangeness, job)
    too_long = data.too_long[job.ranks.local_rows(len(target))]
    found = Found(predictions, sources, strangeness, covered, too_long)
    _doubt(found, data, target, named, job)

    # Decide: what a mistake costs, and from which confidence a row can be accepted.
    data, given = replace(data, y=given.values), replace(target, values=given.values)
    judged = replace(data, answers=screening.skipping_wild(data.answers))
    audited = np.setdiff1d(audited, screening.wild)
    held_out = standing_for_all(plan.held_out, frozen, typical, others, config.embed, job)
    decision = decide(judged, given, audited, held_out, found, unknown, coverage, config, job)
    if not isinstance(rows, slice):
        predict_strays_again(decision.applied_to(model()), fit, features, found)
    instead = predictions.moved(lambda array: job.ranks.take(array, screening.wild, len(given)))[:]
    restore_labels(predictions, sources, given, withheld, screening, job.ranks)
    return Labelling(
        decision,
        plan,
        fit,
        stages,
        lambda: decision.applied_to(model()),
        found,
        data,
        tuning,
        named.rows,
        screening,
        instead,
    )


def _doubt(found: Found, data: Dataset, target: Target, named: NamedRows, job: Job) -> None:
    """Lower, in place, the confidence of rows that are unreadable, or were picked by a name."""
    local = job.ranks.local_rows(len(target))
    if data.unreadable is not None:
        doubt_unreadable(found.predictions, found.sources, lost := data.unreadable[local], target)
        found.novelty[lost] = 0  # nothing is known of their class, and no answer would help
    # A row that was picked by a class's name taught its own label, so the model only echoes that.
    own = named.rows[(named.rows >= local.start) & (named.rows < local.stop)] - local.start
    found.predictions.rewrite(own, partial(no_surer_than, most=named.precision))
