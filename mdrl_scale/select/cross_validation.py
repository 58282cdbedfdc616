"""Run candidates in folds, each of which hides the labels that it is judged on."""

from dataclasses import replace

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.deal import deal
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.select.fold_training import train_folds
from mdrl_scale.select.scaler import NormalisedScores, normalise
from mdrl_scale.stages import Stages
from mdrl_scale.targets import Scores
from mdrl_scale.targets.scores import DENSE_UP_TO

_FOLD_TOLERANCE = 1e-3  # enough to rank candidates
_MOST_VALUES = 5_000_000


class CrossValidation:
    """The folds of a sample, and each candidate's scores for the rows that they hold out.

    Each fold has an owner among the ranks, which trains its networks and keeps its scores. Every
    method that runs a candidate is a collective.

    After the judged folds may come a *final fold*, which hides no label and is never judged. It
    trains the networks of the final run, since one more network in the folds' stack costs far less
    than a training of its own.
    """

    def __init__(
        self,
        features: FeatureSet,
        labels: Labels,
        fair: np.ndarray,
        folds: int,
        config: Config,
        job: Job,
        with_final_fold: bool = False,
        judged: int | None = None,
    ) -> None:
        """`fair` marks the unlabelled rows that stand for all unlabelled rows.

        With `judged`, only so many of the `folds` are run.
        """
        self.features, self.labels, self.fair = features, labels, fair
        self.folds, self.config, self.job = folds, config, job
        self._fold_scores: dict[tuple[int, Candidate], NormalisedScores] = {}
        self._hold_out(judged or folds, with_final_fold)

    def run(self, candidates: list[Candidate]) -> None:
        """Score the candidates that are new in every judged fold, and add them to `scores`."""
        candidates = [one for one in candidates if one not in self.scores]
        if learned := next((one.space for one in candidates if one.space.round), None):
            train_folds(list(self.own.values()), learned, self.job)
        self._run_in(range(self.count), candidates)

    def judge_all_folds(self) -> None:
        """Run the folds that were skipped. Call it before any network is trained."""
        if self.skips_folds:
            done, candidates = self.count, list(self.scores)
            self._hold_out(self.folds, with_final_fold=False)
            self._run_in(range(done, self.count), candidates)

    def predict(self, ensembles: list[Ensemble]) -> list[Scores]:
        """Return the predictions of each of this rank's folds for the sample, by its own ensemble.

        The final fold is never judged, so it takes the mean of all, whose errors partly cancel.
        """
        found = {
            fold: ensembles[fold].predict(self.scores_in(fold, ensembles[fold].members))
            for fold in self.own
        }
        if self.final_fold is not None and self.labels.target.width <= DENSE_UP_TO:
            of_all = self.job.ranks.gather_by_key(found)
            found[self.final_fold] = Scores.of(np.mean([one[:] for one in of_all], axis=0))
        return [found[fold] for fold in self.own]

    def predict_unlabelled(self, ensembles: list[Ensemble]) -> np.ndarray:
        """Return predictions for some `fair` rows, each by one fold as a held-out row's is."""
        rows, width = np.flatnonzero(self.fair), self.labels.target.width
        rows, mine = rows[:: 1 + len(rows) * width // _MOST_VALUES], {}
        for fold in self._judged:
            scores = self.scores_in(fold, ensembles[fold].members)
            mine[fold] = ensembles[fold].blend.predict(z[rows[fold :: self.count]] for z in scores)
        return np.concatenate([np.empty((0, width)), *self.job.ranks.gather_by_key(mine)])

    def among_labelled(self, fold: int) -> tuple[Labels, np.ndarray]:
        """Return a fold's labels of the labelled rows alone, and the places that it hides."""
        labelled = np.flatnonzero(self.labels.labelled)
        hidden = np.searchsorted(labelled, self.rows[self.fold == fold])
        return self.labels.take(labelled).hide(hidden), hidden

    @property
    def _judged(self) -> list[int]:
        return [fold for fold in self.own if fold < self.count]

    def _hold_out(self, judged: int, with_final_fold: bool) -> None:
        labels, job = self.labels, self.job
        fold_of = labels.folds(self.folds, job.seed)
        self.skips_folds = bool(fold_of.max() >= judged)
        fold_of[fold_of >= judged] = -1
        self.count = int(fold_of.max()) + 1  # of judged folds
        self.final_fold = self.count if with_final_fold else None
        self.rows = np.flatnonzero(fold_of >= 0)  # the rows that are held out once each
        self.fold, self.held_out = fold_of[self.rows], labels.take(self.rows)
        self.scores: dict[Candidate, np.ndarray] = {}  # normalised, of those rows
        self.column_means: dict[Candidate, np.ndarray] = {}
        alone = replace(job.alone(), cache=job.cache)
        self._stages = [
            Stages(self.features, labels.hide(fold_of == fold), self.config, alone, fold=True)
            for fold in range(self.count + with_final_fold)
        ]
        self.own = dict(list(enumerate(self._stages))[job.ranks.rank :: job.ranks.size])  # by fold

    def _run_in(self, folds: range, candidates: list[Candidate]) -> None:
        tasks = deal(candidates, folds, self.job.ranks)
        for_others: dict[tuple[int, Candidate], NormalisedScores] = {}
        with self.job.watcher.progress("choose", len(tasks)) as advance:
            for fold, group in tasks:
                if self.job.stop.is_set():
                    break
                kept = self._fold_scores if fold in self.own else for_others
                kept.update({(fold, one): self._score(fold, one) for one in group})
                self._stages[fold].release(keep=())
                advance(1)
        self.job.stop_if_asked()
        for part in self.job.ranks.gather(for_others):
            self._fold_scores.update({key: one for key, one in part.items() if key[0] in self.own})
        self._collect(candidates)

    def _score(self, fold: int, candidate: Candidate) -> NormalisedScores:
        tolerance = max(candidate.method.tolerance, _FOLD_TOLERANCE)
        quick = replace(candidate, method=replace(candidate.method, tolerance=tolerance))
        return normalise(self._stages[fold], quick)

    def scores_in(self, fold: int, candidates: list[Candidate]) -> list[NormalisedScores]:
        """Return a fold's scores. The final fold runs a candidate only once it is asked for."""
        for one in candidates:
            if (fold, one) not in self._fold_scores:
                self._fold_scores[fold, one] = self._score(fold, one)
        return [self._fold_scores[fold, one] for one in candidates]

    def _collect(self, candidates: list[Candidate]) -> None:
        """Give every rank the held-out rows' scores."""
        mine = {}
        for fold in self._judged:
            rows, scores = self.rows[self.fold == fold], self.scores_in(fold, candidates)
            mine[fold] = [(one[rows], one.scaler.means()) for one in scores]
        by_fold = self.job.ranks.gather_by_key(mine)
        shape = len(self.rows), self.labels.target.width
        for place, candidate in enumerate(candidates):
            self.scores[candidate] = np.empty(shape, np.float32)
            for fold, results in enumerate(by_fold):
                self.scores[candidate][self.fold == fold] = results[place][0]
            if by_fold and (self.fair != self.labels.labelled).all():  # no row came as a neighbour
                means = [results[place][1] for results in by_fold]
                self.column_means[candidate] = np.mean(means, axis=0)
