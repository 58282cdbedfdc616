"""The whole job, in the order in which it runs. The command and the estimators both call this."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.choose import choose
from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.data.content.ngrams import with_ngrams
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.fit import Fit, fit_plan
from mdrl_scale.hinting import cap_seeds, check_hints, gather_hints
from mdrl_scale.hints.evidence import WeakEvidence, weigh_votes
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.labels.screening.screen import Screening, screen_labels
from mdrl_scale.large_text.draw import Draw
from mdrl_scale.large_text.extend import extend_to_all
from mdrl_scale.learning import Learning
from mdrl_scale.model import Model, build_model
from mdrl_scale.model.extend import assess_all_rows, with_student
from mdrl_scale.predictions import GIVEN, Predictions
from mdrl_scale.preflight import check_memory, check_settings, preflight
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.ngrams import uses_ngrams
from mdrl_scale.select.plan import Plan
from mdrl_scale.store import Bundle
from mdrl_scale.trust.coverage import LabelComparison
from mdrl_scale.trust.judgement import Judgement, conclude, judge
from mdrl_scale.trust.totals import run_totals
from mdrl_scale.trust.unknown import find_unknown
from mdrl_scale.tuning.rounds import tune_backbones


def label_rows(data: Dataset, config: Config, job: Job) -> "Labelling":
    """A collective: give every row a label. The true ones in `data.truth` are never looked at."""
    check_settings(data.labels, config)
    check_hints(data, config, job)
    # Of many texts, the backbone embeds a draw. A student that reads raw text labels the rest.
    if draw := Draw.of(data, config, job):
        check_memory(FeatureSet.of(data, job), data.labels, draw.random, config, job)
        learnt = extend_to_all(_learn(draw.data, config, job), draw, data, config, job)
    else:
        learnt = _learn(data, config, job)

    # Judge: held-out labels and the audit set the decision, and which rows are accepted.
    data, screening, found = learnt.data, learnt.screening, learnt.found
    doubts = learnt.unknown, learnt.model.coverage
    judgement = of_model = judge(data, screening, learnt.held_out, found, *doubts, config, job)
    # The rows' own votes move them, and are judged too. New rows have none, so the model is not.
    weak = None
    if learnt.sources and data.votes:
        local = job.ranks.local_rows(len(data))
        judges = judgement.labels, learnt.held_out
        rows = np.flatnonzero(found.sources != GIVEN)
        weak, held_out = weigh_votes(learnt.sources, data.votes, found.scores, rows, local, *judges)
        judgement = judge(data, screening, held_out, found, *doubts, config, job)
    cap_seeds(found, learnt.seeds, data.labels, job.ranks)
    totals = run_totals(data, found, screening, learnt.plan.held_out, judgement, job.ranks)
    predictions, instead_of_wild = conclude(found, judgement, screening, job.ranks)
    steps = screening, learnt.plan, learnt.fit, learnt.seeds, learnt.tuning, weak, learnt.llm
    model = learnt.model.judged(of_model)
    return Labelling(data, predictions, model, judgement, of_model, *steps, instead_of_wild, totals)


def _learn(data: Dataset, config: Config, job: Job) -> Learning:
    """A collective: learn from the labels and the hints, and assess every row."""
    # Featurise: texts and images pass through their backbone.
    data = embed_content(data, config, job)
    frozen = FeatureSet.of(data, job)
    preflight(frozen, data.labels, config, job)

    # Screen: an audit's answers, copies and wild values do not teach. Some rows no label covers.
    screening = screen_labels(data, frozen, config, job)
    frozen = replace(frozen, copies=screening.copies)
    comparison = LabelComparison(data, frozen, screening, config.embed, job)
    coverage = comparison.coverage()

    # Hints: class names, votes and an LLM teach too, and seed the classes that lack labels.
    data = with_ngrams(data, job) if uses_ngrams(config) else data
    features = _features_of(data, frozen, config, job) if data.ngrams else frozen
    hinted = gather_hints(data, features, screening.teaching, config, job)
    data, features, labels = hinted.data, hinted.features, hinted.labels
    screening = replace(screening, teaching=replace(screening.teaching, target=labels.target))

    # Select: cross-validate the candidates on a sample, and blend the best.
    plan = choose(features, labels, config, job, data, coverage.evidence)
    coverage = coverage.unless_by_class(plan.held_out, config)
    check_memory(frozen, labels, plan.graph_rows, config, job, plan.ensembles[-1].members)
    trusted = labels.hide(plan.left_out)

    # Tune the backbones, where that gained.
    data, tuning = tune_backbones(data, features, labels, trusted, plan, config, job)
    features = _features_of(data, features, config, job) if tuning else features

    # Fit: train, embed, build the graph and spread the labels. Large data is sampled for that.
    fit = fit_plan(plan, features, screening.teaching, trusted, config, job)
    novelty, unknown = find_unknown(frozen, fit, plan.held_out.shares, coverage)

    # Extend: the model scores the rows that the graphs did not hold, through its student.
    model = with_student(build_model(data, fit, novelty, coverage, unknown), fit, plan)
    found, held_out = assess_all_rows(model, fit, data), comparison.representative(plan.held_out)
    steps = plan, labels.rows_from(Source.SEED), tuning, fit, unknown, model, found, held_out
    return Learning(data, screening, *steps, hinted.sources, hinted.llm)


def _features_of(data: Dataset, before: FeatureSet, config: Config, job: Job) -> FeatureSet:
    """Return the features of rows that have gained some since they were screened."""
    features = replace(FeatureSet.of(data, job), copies=before.copies)
    return before.hints.joining(features, config.embed) if before.hints else features


@dataclass(frozen=True)
class Labelling:
    """A job's result, and what each step found on the way."""

    data: Dataset  # with the features of its texts and images
    predictions: Predictions  # for this rank's local rows
    model: Model
    judgement: Judgement
    of_model: Judgement  # the same without the rows' own votes, as for new rows
    screening: Screening
    plan: Plan
    fit: Fit
    seeds: np.ndarray  # unlabelled rows that taught a class which lacked labels
    tuning: list[Bundle]  # the backbones' training curves
    weak: WeakEvidence | None  # if there are votes
    llm: Bundle | None  # what was asked of one
    instead_of_wild: np.ndarray  # the predictions for the rows whose value is wild
    totals: Bundle  # how many rows each class has, as entries of `metrics.json`

    @property
    def labels(self) -> Labels:
        """All the given labels, with the target that decided."""
        return self.judgement.labels
