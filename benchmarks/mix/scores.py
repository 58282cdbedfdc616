"""Run every member of the pool on a task, and keep what a blend of any of them would need."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.mix.pool import Member, pool
from benchmarks.mix.tasks import Source
from mdrl_scale.config import Config
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.fold_training import train_folds
from mdrl_scale.store import atomic_file, content_key

_JUDGES = 1000  # unlabelled rows


@dataclass(frozen=True)
class Scored:
    """A task's scores. The arrays are (members, rows, columns)."""

    name: str
    way: str
    kind: str  # "table" or "signal"
    members: list[Member]  # those of the pool that suit the task
    labels: Labels  # of all rows, as they were shown
    held_out: Labels
    judges: Labels  # some unlabelled rows, with their true labels
    of_held_out: np.ndarray
    of_judges: np.ndarray  # by the run on all labels
    of_judges_by_folds: np.ndarray  # from which the class shares are estimated
    seconds: np.ndarray  # (members, 3): for its space, for its graph, and for itself

    @property
    def family(self) -> str:
        """Sets whose names agree up to a hyphen, such as views of one source, count as one."""
        return self.name.split("-")[0]


def scored(source: Source, way: str, seed: int, folder: Path) -> Scored:
    """Return a task's scores. Only the members that its file in `folder` lacks are run."""
    job, config, labels = Job("cpu", seed), Config(), source.shown(way, seed)
    features = FeatureSet.of(source.data, job)
    kind = "signal" if features.scalings.is_signal(None) else "table"
    search, unlabelled = SearchSpace(config, features, labels, 1), ~labels.labelled
    validation = CrossValidation(
        features, labels, unlabelled, search.effort.folds, config, job, with_final_fold=True
    )
    judges = np.flatnonzero(unlabelled)[:_JUDGES]
    key = content_key(source.data.stage_key, labels.key)[:8]
    file = folder / f"{source.path.stem}-{way}-{seed}-{key}.npz"
    stored = dict(np.load(file)) if file.exists() else {}
    found = {one: search.of_entry(one.entry()) for one in pool(labels.target.name, kind)}
    members = [one for one in found if found[one]]
    if missing := [one for one in members if f"{one.name}/seconds" not in stored]:
        runner = _Runner(validation, judges)
        for one in missing:
            stored |= {f"{one.name}/{k}": v for k, v in runner.run(found[one][0]).items()}
        with atomic_file(file) as partial, partial.open("wb") as out:
            np.savez(out, **stored)
    parts = "held_out", "judges", "by_folds", "seconds"
    arrays = (np.array([stored[f"{one.name}/{k}"] for one in members], np.float32) for k in parts)
    truth, name = source.data.labels.take(judges), source.path.stem
    return Scored(name, way, kind, members, labels, validation.held_out, truth, *arrays)


class _Runner:
    """Runs candidates in every fold. It times apart what they share, and builds that once."""

    def __init__(self, validation: CrossValidation, judges: np.ndarray) -> None:
        self.validation, self.judges, self.seconds = validation, judges, dict[object, float]()

    def run(self, candidate: Candidate) -> dict[str, np.ndarray]:
        validation, space, judges = self.validation, candidate.space, self.judges
        folds = list(validation.own.values())
        clock = [time.process_time()]
        if space.round:
            train_folds(folds, space, validation.job)
        for stages in folds:
            stages.rows_in(space).take(judges[:1])
        clock.append(time.process_time())
        for stages in folds:
            stages.graph(candidate, stages.rows_in(space))
        clock.append(time.process_time())
        validation.run([candidate])
        *by_fold, final = (validation.scores_in(fold, [candidate])[0] for fold in validation.own)
        clock.append(time.process_time())

        of_judges = final[judges]
        by_folds = np.empty_like(of_judges)
        for fold, scores in enumerate(by_fold):
            by_folds[fold :: len(by_fold)] = scores[judges[fold :: len(by_fold)]]
        of_space, of_graph, own = np.diff(clock)
        shared = space.round or space, (space, candidate.graph)
        seconds = [*map(self.seconds.setdefault, shared, (of_space, of_graph)), own]
        arrays = {
            "held_out": validation.scores[candidate],
            "judges": of_judges,
            "by_folds": by_folds,
        }
        return {"seconds": np.array(seconds), **arrays}
