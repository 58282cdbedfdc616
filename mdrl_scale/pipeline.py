"""The whole job, in the order in which it runs. The command and the estimators both call this."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.choose import choose
from mdrl_scale.class_names import named_rows
from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.data.content.ngrams import with_ngrams
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.fit import Fit, fit_plan
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.labels.screening.screen import Screening, screen_labels
from mdrl_scale.large_text.draw import Draw
from mdrl_scale.large_text.extend import extend_to_all
from mdrl_scale.learning import Learning
from mdrl_scale.model import Model, build_model
from mdrl_scale.model.extend import assess_all_rows, with_student
from mdrl_scale.predictions import Predictions
from mdrl_scale.preflight import check_memory, check_settings, preflight
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.ngrams import uses_ngrams
from mdrl_scale.select.plan import Plan
from mdrl_scale.store import Bundle
from mdrl_scale.trust.coverage import LabelComparison
from mdrl_scale.trust.judgement import Judgement, conclude, judge
from mdrl_scale.trust.unknown import find_unknown
from mdrl_scale.tuning.rounds import tune_backbones


def label_rows(data: Dataset, config: Config, job: Job) -> "Labelling":
    """A collective: give every row a label. The true ones in `data.truth` are never looked at."""
    check_settings(data.labels, config)
    # Of many texts, the backbone embeds a draw. A student that reads raw text labels the rest.
    if draw := Draw.of(data, config, job):
        check_memory(FeatureSet.of(data, job), data.labels, draw.random, config, job)
        learnt = extend_to_all(_learn(draw.data, config, job), draw, data, config, job)
    else:
        learnt = _learn(data, config, job)

    # Judge: held-out labels and the audit set the decision, and which rows are accepted.
    data, screening, found, model = learnt.data, learnt.screening, learnt.found, learnt.model
    judgement = judge(
        data, screening, learnt.held_out, found, learnt.unknown, model.coverage, config, job
    )
    predictions, instead_of_wild = conclude(found, judgement, screening, job.ranks)
    steps = judgement, screening, learnt.plan, learnt.fit, learnt.named, learnt.tuning
    return Labelling(data, predictions, model.judged(judgement), *steps, instead_of_wild)


def _learn(data: Dataset, config: Config, job: Job) -> Learning:
    """A collective: learn from the labels, and assess every row."""
    # Featurise: texts and images pass through their backbone.
    data = embed_content(data, config, job)
    frozen = FeatureSet.of(data, job)
    preflight(frozen, data.labels, config, job)

    # Screen: an audit's answers, copies and wild values do not teach. Some rows no label covers.
    screening = screen_labels(data, frozen, config, job)
    labels, frozen = screening.teaching, replace(frozen, copies=screening.copies)
    comparison = LabelComparison(data, frozen, screening, config.embed, job)
    coverage = comparison.coverage()

    # Select: cross-validate the candidates on a sample, and blend the best. Texts add n-grams.
    data = with_ngrams(data, job) if uses_ngrams(config) else data
    features = _features_of(data, frozen, job) if data.ngrams else frozen
    plan = choose(features, labels, config, job, data, coverage.evidence)
    coverage = coverage.unless_by_class(plan.held_out, config)
    check_memory(frozen, labels, plan.graph_rows, config, job, plan.ensembles[-1].members)

    # Trust the labels that do not look wrong, and the text most like each class's name.
    named = named_rows(data, frozen.left_out, labels, config, job)
    trusted = labels.hide(plan.left_out).add(named.rows, named.classes, Source.NAME)

    # Tune the backbones, where that gained.
    data, tuning = tune_backbones(data, frozen.left_out, labels, trusted, plan, config, job)
    features = _features_of(data, frozen, job) if tuning else features

    # Fit: train, embed, build the graph and spread the labels. Large data is sampled for that.
    fit = fit_plan(plan, features, labels, trusted, config, job)
    novelty, unknown = find_unknown(frozen, fit, plan.held_out.shares, coverage)

    # Extend: the model scores the rows that the graphs did not hold, through its student.
    model = with_student(build_model(data, fit, novelty, coverage, unknown), fit, plan)
    found = assess_all_rows(model, fit, data)
    named.doubt(found.scores, job.ranks.local_rows(len(data)))
    held_out = comparison.representative(plan.held_out)
    return Learning(data, screening, plan, named.rows, tuning, fit, unknown, model, found, held_out)


def _features_of(data: Dataset, frozen: FeatureSet, job: Job) -> FeatureSet:
    """Return the features of rows that have gained some since they were screened."""
    return replace(FeatureSet.of(data, job), copies=frozen.copies)


@dataclass(frozen=True)
class Labelling:
    """A job's result, and what each step found on the way."""

    data: Dataset  # with the features of its texts and images
    predictions: Predictions  # for this rank's local rows
    model: Model
    judgement: Judgement
    screening: Screening
    plan: Plan
    fit: Fit
    named: np.ndarray  # unlabelled rows that taught the class whose name they are most like
    tuning: list[Bundle]  # the backbones' training curves
    instead_of_wild: np.ndarray  # the predictions for the rows whose value is wild

    @property
    def labels(self) -> Labels:
        """All the given labels, with the target that decided."""
        return self.judgement.labels
