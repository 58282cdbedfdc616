"""Cross-validate the candidates on a sample, round after round, and blend the best of each."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.backend.row_runs import one_thread
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.embed import Embedding, load_embedding
from mdrl_scale.embed.self_training import CONFIDENT_SHARE, Learner, self_train
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.baselines import supervised_guesses
from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.epsilon import with_best_degree
from mdrl_scale.select.network_probe import without_hopeless_networks
from mdrl_scale.select.sample import Sample, unlabelled_among
from mdrl_scale.select.selector import EnsembleSelector, Selection, gains
from mdrl_scale.select.shift import shifted
from mdrl_scale.store import Bundle
from mdrl_scale.targets import HeldOut, Scores

_ENOUGH_HELD_OUT, _FEWEST_FOLDS = 500, 3
_THREADED_FROM_ROWS = 5000  # with fewer, threads spend more time waiting than they save
_ROUND_GAIN = 0.02, 0.5  # that a round must bring: as a share of the loss, and in standard errors
_PROMISING_GAIN = 0.08  # of the loss, after which another round is tried
_NETWORK_SHARE = 0.3  # of the blend, below which retraining is not worth its time
_MOST_CONFIDENT_SHARE = 0.95
_PSEUDO_COUNTS = 2  # Laplace's rule of succession


def cross_validate(
    search: SearchSpace, sample: Sample, by_features: float, job: Job, all_folds: bool
) -> "Trial":
    """A collective. Without `all_folds`, it may judge only as many as hold out enough labels."""
    features, labels, effort, rows = search.features, search.labels, search.effort, sample.rows
    drawn = labels.take(rows)
    is_all = len(rows) + len(unlabelled_among(features.left_out, labels)) == len(labels)
    judged = effort.folds
    if not (all_folds or is_all or effort.all_folds):
        needed = math.ceil(effort.folds * _ENOUGH_HELD_OUT / drawn.counts.sum())
        judged = min(judged, max(needed, _FEWEST_FOLDS))
    # Unless the user has a say in training, the final networks are trained beside the folds'.
    final = search.is_default and bool(drawn.counts.sum() == labels.counts.sum())
    validation = CrossValidation(
        features.sample(rows), drawn, sample.fair, effort.folds, search.config, job, final, judged
    )
    selector = EnsembleSelector(validation, search.blends, None if is_all else effort, by_features)
    search = with_best_degree(search, selector, most=400 if is_all else 60)

    trial = Trial(search, selector, rows)
    with one_thread() if len(rows) < _THREADED_FROM_ROWS and search.is_default else nullcontext():
        self_train(trial, search.most_rounds, Ranks())  # each fold runs on one rank
    return trial


@dataclass
class Trial(Learner):
    """The folds as they self-train, and what their held-out labels showed of each round."""

    search: SearchSpace
    selector: EnsembleSelector
    rows: np.ndarray  # of the sample, among all
    selections: list[Selection] = field(default_factory=list)  # of each round that helped
    history: list[Bundle] = field(default_factory=list)  # the metrics of each that was tried
    pool: list[Candidate] = field(default_factory=list)  # that the last round chose from

    @property
    def validation(self) -> CrossValidation:
        return self.selector.validation

    def given(self) -> list[Labels]:
        return [stages.labels for stages in self.validation.own.values()]

    def train(self, round: int, labels: list[Labels]) -> None:
        """Run the round's candidates in every fold, and keep their blend if it helps."""
        fresh = self._first_candidates() if round == 1 else self._later_candidates(round, labels)
        self.validation.run(fresh)
        # A retrained network replaces that of the round before.
        self.pool = [one for one in self.pool if not one.space.round and self.search.blends] + fresh
        new = self.validation.job.ranks.agreed(self.selector.select(self.pool))
        forced = round == 1 or self.search.config.rounds is not None
        kept = forced or gains(self.selections[-1].losses, new.losses, *_ROUND_GAIN)
        metrics = self.selector.metrics(new.predictions, new.losses)
        self.history.append({"round": round, **metrics, "kept": kept})
        if kept:
            self.selections.append(shifted(new, self.selector))

    def predict(self, round: int) -> list[Scores]:
        return self.validation.predict(self.selections[-1].ensembles)

    def confident_share(self, round: int) -> float:
        """By default, as many predictions teach as the held-out labels show to be right."""
        right = self.history[round - 1].get("accuracy", 0) if self.search.is_default else 0
        return float(np.clip(right, CONFIDENT_SHARE, _MOST_CONFIDENT_SHARE))

    def worth_another_round(self) -> bool:
        if self.search.config.rounds is not None:
            return True
        if not self.history[-1]["kept"]:
            return False
        losses = [selection.losses.sum() for selection in self.selections[-2:]]
        if len(losses) == 2 and losses[1] > (1 - _PROMISING_GAIN) * losses[0]:
            return False  # each round gains less than the last
        ensemble = self.selections[-1].ensemble
        weights, learned = ensemble.blend.weights, [bool(m.space.round) for m in ensemble.members]
        return bool(
            self.validation.count
            and self.validation.labels.labelled.mean() < 0.5
            and weights[learned].sum() >= _NETWORK_SHARE * weights.sum()
        )

    def likely_wrong_rows(self) -> np.ndarray:
        """Return the rows whose label a blend finds too unlikely to learn from."""
        validation, last = self.validation, self.selections[-1]
        wrong = validation.labels.target.link.likely_wrong(
            validation.labels, validation.held_out, last.losses, last.ensemble.blend
        )
        return self.rows[validation.rows[wrong & self.search.blends]]

    def held_out(self) -> HeldOut:
        """A collective: return the last round's held-out predictions, with the baseline's."""
        last = self.selections[-1]
        assert last.shift is not None
        return HeldOut(
            self.rows[self.validation.rows],
            self.search.labels.target.shares.shifted(last.predictions, last.shift),
            last.shift.shares,
            baseline=supervised_guesses(self.validation),
            # A blend's class shares are fitted to the rows that judge it, which flatters it.
            pseudo_counts=_PSEUDO_COUNTS * self.search.blends,
            picked=last.shift.picked,
        )

    def final_networks(self) -> dict[int, Embedding]:
        """A collective: return the final fold's networks by round, if the blend uses any."""
        fold, members = self.validation.final_fold, self.selections[-1].ensemble.members
        if fold is None or not any(member.space.round for member in members):
            return {}
        final = self.validation.own.get(fold)
        own = {round: one.state() for round, one in final.networks.items()} if final else {}
        kept = self.validation.job.ranks.gather_by_key(own)[: len(self.selections)]
        return dict(enumerate(map(load_embedding, kept), start=1))

    def _first_candidates(self) -> list[Candidate]:
        candidates = self.search.candidates(1)
        if self.search.is_default:
            candidates = without_hopeless_networks(candidates, self.selector)
        if not any(one.space.round for one in candidates):
            self.validation.judge_all_folds()  # with no network to train, a fold costs little
        return candidates

    def _later_candidates(self, round: int, labels: list[Labels]) -> list[Candidate]:
        """Give the folds their pseudo-labels, and return the candidates that will learn them."""
        last, candidates = self.selections[-1], self.search.candidates(round)
        for (fold, stages), taught in zip(self.validation.own.items(), labels, strict=True):
            stages.set_pseudo_labels(round, taught, teacher=last.ensembles[fold].main)
        if not self.search.blends or self.search.config.rounds is not None:
            return candidates
        # Each kind of learned space needs its own graph, so only the heaviest goes on.
        weights = {one.space.kind: 0.0 for one in candidates}
        for member, weight in zip(last.ensemble.members, last.ensemble.blend.weights, strict=True):
            if member.space.kind in weights:
                weights[member.space.kind] += weight
        heaviest = max(weights, key=weights.__getitem__)
        return [one for one in candidates if one.space.kind == heaviest]
