"""Choose, on a sample and from its labels alone, what will run on all rows."""

import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from mdrl_scale.backend.row_runs import one_thread
from mdrl_scale.config import Config, EmbedSettings
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.data import Dataset
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.labels import CONFIDENT_SHARE, Labels, Source
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.baselines import supervised_guesses
from mdrl_scale.select.candidates import SearchSpace, name_of
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.default_blend import added_entries
from mdrl_scale.select.effort import effort_for, with_folds_for
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.select.epsilon import with_best_degree
from mdrl_scale.select.graph_rows import grown_graph_rows
from mdrl_scale.select.network_probe import network_is_hopeless, worth_probing
from mdrl_scale.select.plan import Plan
from mdrl_scale.select.sample import selection_rows, unlabelled_among
from mdrl_scale.select.selector import EnsembleSelector, Selection, gains
from mdrl_scale.select.shift import shifted
from mdrl_scale.stage_cache import embed_key, refuse_unnamed_encoders
from mdrl_scale.store import Bundle
from mdrl_scale.targets import HeldOut
from mdrl_scale.tuning.judge import TuningJudge

_ENOUGH_HELD_OUT, _FEWEST_FOLDS = 500, 3
_ROUND_GAIN = 0.02, 0.5  # of the loss, and in standard errors
_THREADED_FROM_ROWS = 5000  # with fewer, threads spend more time waiting than they save
_PSEUDO_COUNTS = 2  # Laplace's rule of succession
_PROMISING_GAIN = 0.08
_MOST_CONFIDENT_SHARE = 0.95
_NETWORK_SHARE = 0.3  # of the blend, below which retraining is not worth its time


def choose(
    features: FeatureSet,
    labels: Labels,
    config: Config,
    job: Job,
    data: Dataset | None = None,
    by_features: float = 0.0,
) -> Plan:
    """A collective. With `data`, also whether to tune the backbones of its texts and images.

    `by_features` is the evidence that the labelled rows were picked by their features.
    """
    settings = embed_key(config.embed), config.graph, config.propagate, config.rounds, config.effort
    key = (
        features.key,
        features.edges_key,
        labels.key,
        *labels.target.shares.key,
        settings,
        job.seed,
        *added_entries(),
    )
    key += (config.graph_rows,) if config.graph_rows else ()
    suggested = labels.rows_from(Source.ANSWER)
    key += (suggested,) if len(suggested) else ()
    rows, fair = selection_rows(labels, features.edges, features.left_out, config, job.seed)
    # Audit answers that teach must be held out too, or they could not contradict the other labels.
    if len(missed := np.setdiff1d(labels.rows_from(Source.AUDIT), rows)):
        fair = np.isin(more := np.union1d(rows, missed), rows[fair])
        key, rows = (*key, missed), more
    key += (features.copies,) if len(features.copies) else ()
    key += () if labels.groups is None else (labels.groups[labels.labelled],)
    key += (round(by_features, 4),) if by_features else ()
    confirmed = data.answers.confirmed if data is not None else rows[:0]
    data = data if data is not None and data.content else None
    key += (
        (replace(config.backbone, text=None, image=None, class_names=True),)
        if data is not None
        else ()
    )
    state = job.stage(
        "choose",
        key,
        lambda job: _plan(features, labels, rows, fair, by_features, config, job, data).state(),
    )
    refuse_unnamed_encoders(state, config, job)
    plan = Plan.from_state(state, labels.target)
    groups = labels.take(plan.held_out.rows).groups
    left_out = np.setdiff1d(plan.left_out, confirmed)
    return replace(plan, held_out=replace(plan.held_out, groups=groups), left_out=left_out)


def _plan(
    features: FeatureSet,
    labels: Labels,
    rows: np.ndarray,
    fair: np.ndarray,
    by_features: float,
    config: Config,
    job: Job,
    data: Dataset | None = None,
    all_folds: bool = False,
) -> Plan:
    search = SearchSpace(config, features, labels, job.ranks.size)
    effort = with_folds_for(effort_for(config.effort, len(labels), labels.target.width), labels)
    sample = labels.take(rows)
    is_all = len(rows) + len(unlabelled_among(features.left_out, labels)) == len(labels)
    # Unless the user has a say in training, the final networks are trained beside the folds'.
    trains_final = _all_left_to_choose(config) and bool(sample.counts.sum() == labels.counts.sum())
    judged = effort.folds
    if not (all_folds or is_all or effort.all_folds):
        needed = math.ceil(effort.folds * _ENOUGH_HELD_OUT / sample.counts.sum())
        judged = min(judged, max(needed, _FEWEST_FOLDS))
    validation = CrossValidation(
        features.sample(rows), sample, fair, effort.folds, config, job, trains_final, judged
    )
    budget = None if is_all else effort
    selector = EnsembleSelector(validation, search.blends, budget, by_features)
    search = with_best_degree(search, selector, most=400 if is_all else 60)

    named = config.embed.name not in ("auto", "identity") or (config.rounds or 1) > 1
    if named and not search.candidates(2) and (data is None or config.backbone.tune is False):
        job.warn(
            "No network is trained, so `embed` and `rounds` change nothing: the space is "
            "`identity`, or the solver needs only the given graph.",
            "Leave them out, or use embed=mdrl graph=knn.",
        )
    small = len(rows) < _THREADED_FROM_ROWS and _all_left_to_choose(config)
    with one_thread() if small else nullcontext():
        selections, history = _run_rounds(search, selector, _most_rounds(search, effort.rounds))

    judge, tuned_teach = None if data is None else TuningJudge(data, rows, selector), False
    backbones = judge.verdicts() if judge else []
    if judge and (tuned := [one["column"] for one in backbones if one["rounds"]]):
        frozen, pool = _without_networks(search, selector)
        selections, history = [judge.with_tuned(frozen, pool, tuned)], history[:1]
        tuned_teach, trains_final = judge.teaches_better(frozen, selections[0]), False

    last, held_out_rows = selections[-1], rows[validation.rows]
    wrong = sample.target.link.likely_wrong(
        sample, validation.held_out, last.losses, last.ensemble.blend
    )
    left_out, networks = held_out_rows[wrong & search.blends], validation.final_networks()
    if len(left_out) and validation.skips_folds:  # the other folds hold wrong labels too
        return _plan(features, labels, rows, fair, by_features, config, job, data, all_folds=True)
    used = any(member.space.round for member in last.ensemble.members) and not len(left_out)
    used = used and trains_final
    assert last.shift is not None
    held_out = HeldOut(
        held_out_rows, sample.target.shares.shifted(last.predictions, last.shift), last.shift.shares
    )
    # A blend's class shares are fitted to the rows that judge it, which flatters it a little.
    held_out = replace(
        held_out, pseudo_counts=_PSEUDO_COUNTS * search.blends, picked=last.shift.picked
    )
    return Plan(
        ensembles=[selection.ensemble for selection in selections],
        held_out=replace(held_out, baseline=supervised_guesses(validation)),
        left_out=left_out,
        candidates=_table(selector, last.ensemble),
        rounds=history,
        networks={n: one for n, one in networks.items() if used and n <= len(selections)},
        confident_shares=[_confident_share(marks, config) for marks in history],
        graph_rows=grown_graph_rows(features, labels, config, selector, last.ensemble),
        backbones=backbones,
        tuned_teach=tuned_teach,
    )


def _run_rounds(
    search: SearchSpace, selector: EnsembleSelector, most: int
) -> tuple[list[Selection], list[Bundle]]:
    """The selection of each round that helped, and how each round that was tried scored."""
    validation, stated = selector.validation, search.config.rounds is not None
    ranks = validation.job.ranks
    selections: list[Selection] = []
    pool: list[Candidate] = []
    history: list[Bundle] = []
    for round in range(1, most + 1):
        if selections:
            if not stated and not _worth_retraining(selections, validation):
                break
            last, share = selections[-1], _confident_share(history[-1], search.config)
            validation.set_pseudo_labels(round, last.fold_ensembles, last.ensemble, share)
        fresh = search.candidates(round)
        if selections and search.blends and not stated:
            fresh = _successors(fresh, selections[-1].ensemble)
        if round == 1 and selector.budget and _all_left_to_choose(search.config):
            fresh = _without_hopeless_networks(fresh, selector)
        if round == 1 and not any(one.space.round for one in fresh):
            validation.judge_all_folds()  # with no network to train, a fold costs little
        validation.run(fresh)
        # A retrained network takes its forerunner's place.
        pool = [one for one in pool if not one.space.round and search.blends] + fresh
        new = ranks.agreed(selector.select(pool))
        helps = not selections or stated or gains(selections[-1].losses, new.losses, *_ROUND_GAIN)
        marks = _marks(validation, new.predictions, new.losses)
        history.append({"round": round, **marks, "kept": helps})
        if not helps:
            break
        selections.append(shifted(new, selector))
    return selections, history


def _without_networks(
    search: SearchSpace, selector: EnsembleSelector
) -> tuple[Selection, list[Candidate]]:
    """A tuned backbone takes the network's place, unless the user named one. Also the pool."""
    tried = [one for one in search.candidates(1) if one in selector.validation.scores]
    pool = [one for one in tried if not one.space.round] or tried
    selection = shifted(selector.validation.job.ranks.agreed(selector.select(pool)), selector)
    return selection, pool if selector.blends else selection.ensemble.members


def _all_left_to_choose(config: Config) -> bool:
    blends = config.propagate.name == "auto"
    return blends and config.embed == EmbedSettings() and config.rounds is None


def _confident_share(marks: Bundle, config: Config) -> float:
    """The default learns from as many of a round's guesses as are likely to be right."""
    likely_right = marks.get("accuracy", 0) if _all_left_to_choose(config) else 0
    return float(np.clip(likely_right, CONFIDENT_SHARE, _MOST_CONFIDENT_SHARE))


def _without_hopeless_networks(
    candidates: list[Candidate], selector: EnsembleSelector
) -> list[Candidate]:
    validation = selector.validation
    learned = next((one.space for one in candidates if one.space.round), None)
    if learned is None or not worth_probing(validation):
        return candidates
    others = [one for one in candidates if not one.space.round]
    validation.run(others)
    hopeless = network_is_hopeless(validation, learned, selector.select(others).predictions)
    return others if validation.job.ranks.agreed(hopeless) else candidates


def _most_rounds(search: SearchSpace, affordable: int) -> int:
    if not search.candidates(2):
        return 1
    return search.config.rounds or (affordable if search.config.embed.name == "auto" else 1)


def _successors(fresh: list[Candidate], ensemble: Ensemble) -> list[Candidate]:
    """Those in the kind of learned space that had the most weight, as each needs its own graph."""
    weights = {one.space.kind: 0.0 for one in fresh}
    for member, weight in zip(ensemble.members, ensemble.blend.weights, strict=True):
        if member.space.kind in weights:
            weights[member.space.kind] += weight
    return [one for one in fresh if one.space.kind == max(weights, key=weights.__getitem__)]


def _worth_retraining(selections: list[Selection], validation: CrossValidation) -> bool:
    losses = [selection.losses.sum() for selection in selections[-2:]]
    if len(losses) == 2 and losses[1] > (1 - _PROMISING_GAIN) * losses[0]:
        return False  # each round gains less than the last
    members, weights = selections[-1].ensemble.members, selections[-1].ensemble.blend.weights
    learned = [bool(member.space.round) for member in members]
    return bool(
        validation.count
        and validation.labels.labelled.mean() < 0.5
        and weights[learned].sum() >= _NETWORK_SHARE * weights.sum()
    )


def _marks(validation: CrossValidation, scores: np.ndarray, losses: np.ndarray) -> Bundle:
    judges = validation.held_out
    return judges.target.measures.of_candidate(judges, scores, losses) if validation.count else {}


def _table(selector: EnsembleSelector, ensemble: Ensemble) -> list[Bundle]:
    shares = dict(zip(ensemble.members, ensemble.weight_shares, strict=True))
    return [
        {
            "name": name_of(candidate),
            "weight": float(shares.get(candidate, 0)),
            **_marks(selector.validation, *selector.alone(candidate)),
        }
        for candidate in selector.validation.scores
    ]
