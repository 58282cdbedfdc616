"""The `choose` stage: decide, on a sample and from its labels alone, what will run on all rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.data import Dataset
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.footprint import peak_bytes
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.memory import allowed_bytes
from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.default_blend import added_entries
from mdrl_scale.select.graph_rows import least_graph_rows
from mdrl_scale.select.growth import with_grown_graphs
from mdrl_scale.select.own_estimators import can_weigh_estimators, estimator_keys
from mdrl_scale.select.plan import Plan
from mdrl_scale.select.sample import Sample
from mdrl_scale.select.trial import cross_validate
from mdrl_scale.stage_cache import embed_key, refuse_unnamed_encoders
from mdrl_scale.store import Bundle
from mdrl_scale.tuning.judge import judge_backbones, with_tuned_backbones


def choose(
    features: FeatureSet,
    labels: Labels,
    config: Config,
    job: Job,
    data: Dataset,
    by_features: float = 0.0,
) -> Plan:
    """A collective: choose the blend, the number of rounds and the backbones to tune.

    `by_features` is the evidence that the labelled rows were picked by their features.
    """
    search = SearchSpace(config, features, labels, job.ranks.size)
    sample = Sample.draw(features, labels, config, job.seed)
    if data.votes and data.votes.weights is not None:  # a draw of texts favours some voted rows
        chances = np.random.default_rng(job.seed).random(len(sample.rows))
        kept = chances < data.votes.weights[sample.rows]
        sample = replace(sample, fair=sample.fair & kept)

    def compute(job: Job) -> Bundle:
        return _plan(data, search, sample, by_features, job).state()

    state = job.stage("choose", _key(data, search, sample, by_features, job.seed), compute)
    refuse_unnamed_encoders(state, config, job)
    plan = Plan.from_state(state, labels.target)
    held_out = replace(plan.held_out, groups=labels.take(plan.held_out.rows).groups)
    # A label that a review has confirmed teaches, however wrong it looks.
    left_out = np.setdiff1d(plan.left_out, data.answers.confirmed)
    return replace(plan, held_out=held_out, left_out=left_out)


def _plan(data: Dataset, search: SearchSpace, sample: Sample, by_features: float, job: Job) -> Plan:
    _warn_of_idle_settings(data, search, job)
    for all_folds in (False, True):
        trial, tuned_teach = cross_validate(search, sample, by_features, job, all_folds), False
        backbones = judge_backbones(data, sample.rows, trial.selector)
        tuned = [one["column"] for one in backbones if one["rounds"]]
        if tuned:
            trial, tuned_teach = with_tuned_backbones(trial, tuned)
            graph_rows = least_graph_rows(search.features, search.labels, search.config)
        else:
            trial, graph_rows = with_grown_graphs(trial, partial(_fits, search, trial.pool, job))
        left_out = trial.likely_wrong_rows()
        # If the judged folds hold wrong labels then so do any others, which must be run too.
        if not (len(left_out) and trial.validation.skips_folds):
            break

    last = trial.selections[-1].ensemble
    return Plan(
        ensembles=[selection.ensemble for selection in trial.selections],
        held_out=trial.held_out(),
        left_out=left_out,
        candidates=trial.selector.table(last),
        rounds=trial.history,
        # Networks that learnt from a wrong label or from frozen vectors have to be trained again.
        networks={} if len(left_out) or tuned else trial.final_networks(),
        confident_shares=[trial.confident_share(one["round"]) for one in trial.history],
        graph_rows=graph_rows,
        backbones=backbones,
        tuned_teach=tuned_teach,
    )


def _fits(search: SearchSpace, pool: list[Candidate], job: Job, graph_rows: int | None) -> bool:
    """A collective: return whether graphs of so many unlabelled rows, or of all, fit in memory."""
    labels = search.labels
    rows = len(labels) if graph_rows is None else graph_rows + int(labels.labelled.sum())
    needed = sum(peak_bytes(search, rows, pool).values())
    return not job.ranks.any(needed > allowed_bytes(search.config, job))


def _key(data: Dataset, search: SearchSpace, sample: Sample, by_features: float, seed: int) -> list:
    """Return all that the plan depends on.

    A stored plan holds trained networks, so its key must stay the same from release to release.
    That is why a part that does not apply to a job is left out, and why the order is fixed.
    """
    features, labels, config = search.features, search.labels, search.config
    settings = embed_key(config.embed), config.graph, config.propagate, config.rounds, config.effort
    key = [features.key, features.edges_key, labels.key, *labels.target.shares.key, settings, seed]
    key += added_entries()
    key += estimator_keys(config)
    if config.graph_rows:
        key.append(config.graph_rows)
    for rows in labels.rows_from(Source.ANSWER), sample.added, features.copies:
        if len(rows):
            key.append(rows)
    if labels.groups is not None:
        key.append(labels.groups[labels.labelled])
    if by_features:
        key.append(round(by_features, 4))
    if data.content:  # the features' key covers the backbones, and the hints' any class names
        key.append(replace(config.backbone, text=None, image=None, class_names=True))
    if features.hints:
        key.append(features.hints.key)
    if labels.seeded.any():
        key.append(labels.sources[labels.labelled])
    return key


def _warn_of_idle_settings(data: Dataset, search: SearchSpace, job: Job) -> None:
    config = search.config
    if config.estimators and not can_weigh_estimators(search.labels.hide(search.labels.seeded)):
        job.warn(
            "`estimators` are left out of the blend, as most classes have no label to hold out.",
            "Label a few rows of each class.",
        )
    named = config.embed.name not in ("auto", "identity") or (config.rounds or 1) > 1
    tunable = any(one.modality.tunable for one in data.content)
    may_tune = tunable and config.backbone.tune is not False
    if named and not may_tune and not search.candidates(2):
        job.warn(
            "No network is trained, so `embed` and `rounds` change nothing: the space is "
            "`identity`, or the solver needs only the given graph.",
            "Leave them out, or use embed=mdrl graph=knn.",
        )
