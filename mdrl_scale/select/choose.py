"""Choose, on a sample and from its labels alone, what will run on all rows."""

from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidate import Candidate
from mdrl_scale.select.catalogue import Catalogue
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.select.folds import sample_rows
from mdrl_scale.select.judge import Judge, Verdict
from mdrl_scale.select.recipe import Recipe
from mdrl_scale.select.scores import DENSE_UP_TO
from mdrl_scale.select.shares import estimate_shares, reweigh
from mdrl_scale.select.source import Source
from mdrl_scale.select.trials import Trials
from mdrl_scale.select.tune import bisect
from mdrl_scale.select.workbench import embed_key
from mdrl_scale.store import Bundle

_LEAST_ROUND_GAIN = 0.02  # of the log loss
_PROMISING_GAIN = 0.08
_NETWORK_SHARE = 0.3  # of the blend, below which retraining is not worth its time
_NOISY = 0.05


@dataclass(frozen=True)
class Plan:
    recipes: list[Recipe]  # one a round; each teaches the next, and the last labels the rows
    shares: np.ndarray  # of each class among the unlabelled rows
    rows: np.ndarray  # the labelled rows that were held out
    held_out: np.ndarray  # their probabilities, from models and weights that never saw them
    distrusted: np.ndarray  # rows whose given label is left out as very likely wrong
    candidates: list[Bundle]  # how each scored
    rounds: list[Bundle]

    def state(self) -> Bundle:
        return {**vars(self), "recipes": [recipe.state() for recipe in self.recipes]}

    @classmethod
    def from_state(cls, state: Bundle) -> "Plan":
        return cls(**{**state, "recipes": [Recipe.from_state(one) for one in state["recipes"]]})


def choose(
    source: Source, y: np.ndarray, known_shares: np.ndarray | None, config: Config, job: Job
) -> Plan:
    """A collective. `known_shares` None estimates them, where candidates are blended."""
    settings = embed_key(config.embed), config.graph, config.propagate, config.rounds, config.effort
    key = source.key, source.edges_key, y, known_shares, settings, job.seed
    return Plan.from_state(
        job.stage("choose", key, lambda job: _plan(source, y, known_shares, config, job).state())
    )


def _plan(
    source: Source, y: np.ndarray, known_shares: np.ndarray | None, config: Config, job: Job
) -> Plan:
    counts = np.bincount(y[y >= 0])
    catalogue, effort = Catalogue(config, source, counts), EFFORTS[config.effort]
    if len(counts) > DENSE_UP_TO and config.effort == "standard":
        effort = replace(EFFORTS["fast"], sample=effort.sample)  # every solve is that much wider
    edges = source.edges if catalogue.graph_name == "given" else None
    rows, fair = sample_rows(y, effort.sample, edges, job.seed)
    trials = Trials(source.sample(rows), y[rows], fair, effort.folds, config, job)
    judge = Judge(trials, catalogue.blends, effort if len(rows) < len(y) else None)
    label_shares = np.bincount(y[rows][y[rows] >= 0]) / (y[rows] >= 0).sum()
    if _seeks_epsilon(catalogue):
        catalogue = _with_best_degree(catalogue, judge, most=400 if len(rows) == len(y) else 60)

    named = config.embed.name not in ("auto", "identity") or (config.rounds or 1) > 1
    if named and not catalogue.candidates(2):
        job.warn(
            "No network is trained, so `embed` and `rounds` change nothing: the space is "
            "`identity`, or the solver needs only the given graph.",
            "Leave them out, or use embed=mdrl graph=knn.",
        )

    verdicts: list[Verdict] = []
    pool: list[Candidate] = []
    history: list[Bundle] = []
    for round in range(1, _most_rounds(catalogue, effort.rounds) + 1):
        if verdicts:
            if config.rounds is None and not _worth_retraining(verdicts, trials):
                break
            trials.teach(round, verdicts[-1].fold_recipes)
        fresh = catalogue.candidates(round)
        trials.run(fresh)
        # A retrained network takes its forerunner's place.
        kept = [one for one in pool if not one.space.round and catalogue.blends]
        pool = kept + fresh
        verdict = job.ranks.agreed(judge.verdict(pool))
        helps = not verdicts or config.rounds is not None or _helps(verdict, verdicts[-1])
        history.append({"round": round, **_marks(verdict, trials), "kept": helps})
        if not helps:
            break
        shares = job.ranks.agreed(_shares(known_shares, verdict, judge, label_shares))
        verdicts.append(verdict.with_shares(shares / label_shares))

    last = verdicts[-1]
    return Plan(
        recipes=[verdict.recipe for verdict in verdicts],
        shares=last.recipe.share_ratio * label_shares,
        rows=rows[trials.rows],
        held_out=reweigh(last.probabilities, last.recipe.share_ratio),
        distrusted=rows[trials.rows[_distrusted(last, trials) & catalogue.blends]],
        candidates=_table(judge, last.recipe),
        rounds=history,
    )


def _most_rounds(catalogue: Catalogue, affordable: int) -> int:
    if not catalogue.candidates(2):
        return 1
    return catalogue.config.rounds or (affordable if catalogue.config.embed.name == "auto" else 1)


def _worth_retraining(verdicts: list[Verdict], trials: Trials) -> bool:
    losses = [verdict.losses.sum() for verdict in verdicts[-2:]]
    if len(losses) == 2 and losses[1] > (1 - _PROMISING_GAIN) * losses[0]:
        return False  # each round gains less than the last
    recipe = verdicts[-1].recipe
    learned = [bool(member.space.round) for member in recipe.members]
    return bool(
        trials.count
        and (trials.y < 0).mean() > 0.5
        and recipe.blend.weights[learned].sum() >= _NETWORK_SHARE * recipe.blend.weights.sum()
    )


def _helps(new: Verdict, old: Verdict) -> bool:
    gains = old.losses - new.losses
    chance = gains.std() / np.sqrt(len(gains))
    return bool(gains.mean() > max(_LEAST_ROUND_GAIN * old.losses.mean(), 0.5 * chance))


def _shares(
    known: np.ndarray | None, verdict: Verdict, judge: Judge, label_shares: np.ndarray
) -> np.ndarray:
    if known is not None:
        return known
    if not judge.blends:  # a named method gives its own formula's labels
        return label_shares
    unlabelled = judge.trials.on_unlabelled(verdict.fold_recipes)
    return estimate_shares(verdict.probabilities, judge.trials.answers, unlabelled, label_shares)


def _distrusted(verdict: Verdict, trials: Trials) -> np.ndarray:
    """Where many labels are wrong, those that noise explains far better than the model does."""
    noise = verdict.recipe.blend.noise
    by_noise = noise / trials.classes / np.exp(-verdict.losses)
    wrong = (by_noise > 0.7) & (noise > _NOISY)
    counts = np.bincount(trials.y[trials.y >= 0])
    spared = np.bincount(trials.answers[wrong], minlength=trials.classes) > counts / 2
    return wrong & ~spared[trials.answers]


def _seeks_epsilon(catalogue: Catalogue) -> bool:
    graph = catalogue.config.graph
    open_choice = graph.name == "epsilon" and graph.epsilon is None and graph.degree is None
    return open_choice and any(one.graph for one in catalogue.candidates(1))


def _with_best_degree(catalogue: Catalogue, judge: Judge, most: float) -> Catalogue:
    """Bisect ε through the mean degree, which carries over from fold to fold and to all rows."""

    def with_degree(degree: float) -> Catalogue:
        graph = replace(catalogue.config.graph, degree=round(degree, 1))
        return replace(catalogue, config=replace(catalogue.config, graph=graph))

    def loss(degree: float) -> float:
        with_graph = (one for one in with_degree(degree).candidates(1) if one.graph)
        probe = max(with_graph, key=lambda one: one.trust)
        judge.trials.run([probe])
        return judge.trials.job.ranks.agreed(float(judge.alone(probe).sum()))

    return with_degree(bisect(loss, 4, max(5, min(len(judge.trials.y) / 2, most))))


def _marks(verdict: Verdict, trials: Trials) -> Bundle:
    if not trials.count:
        return {}
    right = verdict.probabilities.argmax(axis=1) == trials.answers
    return {"accuracy": float(right.mean()), "log_loss": float(verdict.losses.mean())}


def _table(judge: Judge, recipe: Recipe) -> list[Bundle]:
    trials, weights = judge.trials, recipe.blend.weights
    shares = dict(zip(recipe.members, weights / max(weights.sum(), 1e-12), strict=True))
    table = []
    for candidate, evidence in trials.held_out.items():
        row = {"name": candidate.name, "weight": float(shares.get(candidate, 0))}
        if trials.count:
            row["accuracy"] = float((evidence.argmax(axis=1) == trials.answers).mean())
            row["log_loss"] = float(judge.alone(candidate).mean())
        table.append(row)
    return table
