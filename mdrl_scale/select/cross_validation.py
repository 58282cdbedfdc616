"""Each fold runs the stages without the labels that it is judged on."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.select.scaler import NormalisedScores, normalise
from mdrl_scale.stages import Stages
from mdrl_scale.targets import Target

T = TypeVar("T")

_FOLD_TOLERANCE = 1e-3  # enough to rank candidates
_MOST_VALUES = 5_000_000


class CrossValidation:
    """The folds are dealt among the ranks. Every method is a collective."""

    def __init__(
        self,
        features: FeatureSet,
        target: Target,
        fair: np.ndarray,
        folds: int,
        config: Config,
        job: Job,
    ) -> None:
        """`fair` marks the unlabelled rows that stand for all unlabelled rows."""
        self.target, self.fair, self.job = target, fair, job
        fold_of = target.folds(folds, job.seed)
        self.count = int(fold_of.max()) + 1
        self.rows = np.flatnonzero(fold_of >= 0)  # the rows that are held out once each
        self.fold, self.labels = fold_of[self.rows], target.take(self.rows)
        self.scores: dict[Candidate, np.ndarray] = {}  # normalised, of those rows
        self.column_means: dict[Candidate, np.ndarray] = {}
        alone = replace(job.alone(), cache=job.cache)
        self._stages = {
            fold: Stages(features, target.hide(fold_of == fold), config, alone, fold=True)
            for fold in range(job.ranks.rank, self.count, job.ranks.size)
        }
        self._fold_scores: dict[tuple[int, Candidate], NormalisedScores] = {}

    def run(self, candidates: list[Candidate]) -> None:
        def one_fold(fold: int, stages: Stages) -> list[tuple[np.ndarray, np.ndarray]]:
            for one in candidates:
                tolerance = max(one.method.tolerance, _FOLD_TOLERANCE)
                quick = replace(one, method=replace(one.method, tolerance=tolerance))
                self._fold_scores[fold, one] = normalise(stages, quick)
            stages.release(keep=())
            rows, scores = self.rows[self.fold == fold], self._scores_in(fold, candidates)
            return [(one[rows], one.scaler.column_mean) for one in scores]

        by_fold = self._in_each_fold("choose", one_fold)
        for place, candidate in enumerate(candidates):
            self.scores[candidate] = np.empty((len(self.rows), self.target.width), np.float32)
            for fold, results in enumerate(by_fold):
                self.scores[candidate][self.fold == fold] = results[place][0]
            if by_fold and (self.fair != self.target.labelled).all():
                means = [results[place][1] for results in by_fold]
                self.column_means[candidate] = np.mean(means, axis=0)

    def set_pseudo_labels(self, round: int, ensembles: list[Ensemble]) -> None:
        """Each fold's own ensemble picks the rows from which its next network learns."""
        for fold, stages in self._stages.items():
            predictions = ensembles[fold].predict(self._scores_in(fold, ensembles[fold].members))
            confident = stages.target.pseudo_labels(predictions, stages.job.ranks)
            stages.set_pseudo_labels(round, confident, teacher=ensembles[fold].main)

    def predict_unlabelled(self, ensembles: list[Ensemble]) -> np.ndarray:
        """For some unlabelled rows, each by one fold, as the held-out rows are."""
        rows, width = np.flatnonzero(self.fair), self.target.width
        rows = rows[:: 1 + len(rows) * width // _MOST_VALUES]

        def one_fold(fold: int, _: Stages) -> np.ndarray:
            scores = self._scores_in(fold, ensembles[fold].members)
            return ensembles[fold].blend.predict(one[rows[fold :: self.count]] for one in scores)

        return np.concatenate([np.empty((0, width)), *self._in_each_fold(None, one_fold)])

    def _scores_in(self, fold: int, candidates: list[Candidate]) -> list[NormalisedScores]:
        return [self._fold_scores[fold, one] for one in candidates]

    def _in_each_fold(self, title: str | None, work: Callable[[int, Stages], T]) -> list[T]:
        ranks, results = self.job.ranks, []
        watcher = (self.job if title else self.job.alone()).watcher
        with watcher.progress(title or "", self.count) as advance:
            for first in range(0, self.count, ranks.size):
                fold = first + ranks.rank
                mine = [work(fold, self._stages[fold])] if fold in self._stages else []
                done = [result for part in ranks.gather(mine) for result in part]
                results += done
                advance(len(done))
                self.job.stop_if_asked()
        return results
