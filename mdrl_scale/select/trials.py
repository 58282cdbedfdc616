"""Cross-validation: each fold is a workbench that never sees the labels it is judged on."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidate import Candidate
from mdrl_scale.select.evidence import Evidence
from mdrl_scale.select.folds import assign_folds
from mdrl_scale.select.recipe import Recipe, hear
from mdrl_scale.select.rounds import confident_labels
from mdrl_scale.select.source import Source
from mdrl_scale.select.workbench import Workbench

T = TypeVar("T")

_FOLD_TOLERANCE = 1e-3  # enough to rank candidates
_MOST_VALUES = 5_000_000


class Trials:
    """The folds are dealt among the ranks. Every method is a collective."""

    def __init__(
        self, source: Source, y: np.ndarray, fair: np.ndarray, folds: int, config: Config, job: Job
    ) -> None:
        """`fair` marks the unlabelled rows that stand for all unlabelled rows."""
        self.y, self.job, self.classes = y, job, int(y.max()) + 1
        fold_of = assign_folds(y, folds, job.seed)
        self.rows = np.flatnonzero(fold_of >= 0)  # the rows that are held out once each
        self.fold, self.answers = fold_of[self.rows], y[self.rows]
        self.fair = fair
        self.count = int(fold_of.max()) + 1
        self.held_out: dict[Candidate, np.ndarray] = {}  # evidence on those rows
        self.leans: dict[Candidate, np.ndarray] = {}
        keeper = replace(job.alone(), cache=job.cache)
        self._benches = {
            fold: Workbench(
                source, np.where(fold_of == fold, -1, y), self.classes, config, job.alone(), keeper
            )
            for fold in range(job.ranks.rank, self.count, job.ranks.size)
        }
        self._heard: dict[tuple[int, Candidate], Evidence] = {}

    def run(self, candidates: list[Candidate]) -> None:
        def one_fold(fold: int, bench: Workbench) -> list[tuple[np.ndarray, np.ndarray]]:
            for one in candidates:
                tolerance = max(one.method.tolerance, _FOLD_TOLERANCE)
                quick = replace(one, method=replace(one.method, tolerance=tolerance))
                self._heard[fold, one] = hear(bench, quick)
            bench.release(keep=())
            heard = (self._heard[fold, one] for one in candidates)
            return [(one[self.rows[self.fold == fold]], one.reading.lean) for one in heard]

        by_fold = self._in_each_fold("choose", one_fold)
        for place, candidate in enumerate(candidates):
            self.held_out[candidate] = np.empty((len(self.rows), self.classes), np.float32)
            for fold, results in enumerate(by_fold):
                self.held_out[candidate][self.fold == fold] = results[place][0]
            if by_fold and (self.fair == (self.y < 0)).all():
                self.leans[candidate] = np.mean([results[place][1] for results in by_fold], axis=0)

    def teach(self, round: int, recipes: list[Recipe]) -> None:
        """Each fold's own recipe picks the rows from which its next network learns."""
        for fold, bench in self._benches.items():
            probabilities = recipes[fold].probabilities(self._evidence(fold, recipes[fold]))
            targets = confident_labels(probabilities, bench.y, bench.job.ranks)
            bench.teach(round, targets, recipes[fold].main)

    def on_unlabelled(self, recipes: list[Recipe]) -> np.ndarray:
        """Probabilities of some unlabelled rows, each from one fold, as the held-out rows' are."""
        rows = np.flatnonzero(self.fair)
        rows = rows[:: 1 + len(rows) * self.classes // _MOST_VALUES]

        def one_fold(fold: int, _: Workbench) -> np.ndarray:
            evidence = self._evidence(fold, recipes[fold])
            return recipes[fold].blend.probabilities(
                one[rows[fold :: self.count]] for one in evidence
            )

        return np.concatenate([np.empty((0, self.classes)), *self._in_each_fold(None, one_fold)])

    def _evidence(self, fold: int, recipe: Recipe) -> list[Evidence]:
        return [self._heard[fold, member] for member in recipe.members]

    def _in_each_fold(self, title: str | None, work: Callable[[int, Workbench], T]) -> list[T]:
        ranks, results = self.job.ranks, []
        watcher = (self.job if title else self.job.alone()).watcher
        with watcher.progress(title or "", self.count) as advance:
            for first in range(0, self.count, ranks.size):
                fold = first + ranks.rank
                mine = [work(fold, self._benches[fold])] if fold in self._benches else []
                done = [result for part in ranks.gather(mine) for result in part]
                results += done
                advance(len(done))
                self.job.stop_if_asked()
        return results
