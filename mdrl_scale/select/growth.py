"""Grow the final graphs for as long as the blend's held-out loss falls with more rows in them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mdrl_scale.config.candidate import Candidate
from mdrl_scale.graph.sparse import KNN_NAMES
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.graph_rows import (
    chooses_graph_rows,
    draw_graph_rows,
    least_graph_rows,
    or_all,
)
from mdrl_scale.select.sample import unlabelled_among
from mdrl_scale.select.selector import gains
from mdrl_scale.select.shift import shifted
from mdrl_scale.select.thin_shapes import is_thin, score_along
from mdrl_scale.select.trial import Trial
from mdrl_scale.stages import Stages

_GROWTH, _LEAST_GROWTH = 4, 3
_LEAST_WEIGHT = 0.1  # of a graph in the blend, without which its trend would not show
_LEAST_GAIN, _STANDARD_ERRORS = 0.1, 2  # that more rows must bring; the first is of the loss
_MOST_SCORES, _FEWEST_COLUMNS = 16_000_000, 16  # of a fold, which runs on one rank

_Fits = Callable[[int | None], bool]  # a collective: whether memory holds graphs of so many rows


def with_grown_graphs(trial: Trial, fits: _Fits) -> tuple[Trial, int | None]:
    """A collective: return the trial, and the unlabelled rows of the final graphs (None for all).

    The folds run a graph again on more rows, and the blend is fitted again. So a graph for which
    the sample was too sparse also gets the weight that it earns at its final size.
    """
    search, most = trial.search, _most_rows(trial)
    features, labels = search.features, search.labels
    size = least_graph_rows(features, labels, search.config)
    if not (search.blends and trial.validation.count and features.edges is None):
        return trial, size
    graphs, raw = _shared_graphs(trial), features.raw_space(search.config.embed)
    plain = next((solvers for solvers in graphs if solvers[0].space == raw), [])
    held = size or len(labels)
    is_larger = min(held, most) >= _LEAST_GROWTH * len(trial.rows)

    if held > most or not chooses_graph_rows(features, search.config):  # then only refit
        tried = size if held <= most else most
        refits = is_larger and _promises(trial, plain, tried)
        return (refits and _on_more_rows(trial, plain, tried)) or trial, size
    if size is None and not is_larger:
        return trial, size

    heaviest = max(graphs, key=partial(_weight, trial), default=[])
    if _weight(trial, heaviest) >= _LEAST_WEIGHT:
        trial, size = _climb(trial, heaviest, size, fits, patient=False)
    largest = None if len(labels) <= most else most
    if (size or len(labels)) <= most and fits(largest) and _promises(trial, plain, largest):
        trial, size = _climb(trial, plain, size, fits, patient=True)
    return trial, size


def _shared_graphs(trial: Trial) -> list[list[Candidate]]:
    """Return the solvers of each graph of neighbours that no label has shaped.

    A learned space carries over to new rows, so its graphs gain little from holding them.
    """
    graphs: dict[object, list[Candidate]] = {}
    for one in trial.pool:
        if one.graph and one.graph.name in KNN_NAMES and not one.space.sees_labels:
            graphs.setdefault((one.space, one.graph), []).append(one)
    return list(graphs.values())


def _weight(trial: Trial, solvers: list[Candidate]) -> float:
    ensemble = trial.selections[-1].ensemble
    return ensemble.weight_shares @ [member in solvers for member in ensemble.members]


def _most_rows(trial: Trial) -> int:
    """Return the most rows on which the folds may run a graph."""
    return _MOST_SCORES // max(trial.search.labels.target.width, _FEWEST_COLUMNS)


def _climb(
    trial: Trial, solvers: list[Candidate], size: int | None, fits: _Fits, patient: bool
) -> tuple[Trial, int | None]:
    """A collective: try ever more rows while they gain, and if `patient` also until they do."""
    labels, tried = trial.search.labels, size
    while True:
        if grown := _on_more_rows(trial, solvers, tried):
            trial, size, patient = grown, tried, False
        elif not patient:
            return trial, size
        if tried is None or not fits(tried := or_all(_GROWTH * tried, labels)):
            return trial, size
        if (tried or len(labels)) > _most_rows(trial):
            # A gain that has lasted as far as the folds can follow it is taken to go on.
            return trial, size if patient else None if fits(None) else tried


def _promises(trial: Trial, solvers: list[Candidate], size: int | None) -> bool:
    """A collective: return whether the nearest label along their graph clearly beats the blend."""
    validation, search = trial.validation, trial.search
    score = float(np.clip(validation.held_out.score(trial.selections[-1].predictions), 0, 1))
    bar = score + _STANDARD_ERRORS * np.sqrt(0.25 / len(validation.rows))

    def look(job: Job) -> bool:
        if bar >= 1 or not solvers:
            return False
        solver = solvers[0]
        if not is_thin(validation.features.scaled(solver.space)[:], job):
            return False
        rows = _with_draw(trial, size)
        stages = Stages(search.features.sample(rows), search.labels.take(rows), search.config, job)
        graph = stages.graph(solver, stages.rows_in(solver.space))
        return graph is not None and bool(score_along(graph, stages.labels) > bar)

    ranks = validation.job.ranks
    return ranks.agreed(ranks.first and look(validation.job.alone()))


def _with_draw(trial: Trial, size: int | None) -> np.ndarray:
    """Return the rows of the sample, and the unlabelled ones of a draw of that size."""
    labels, left_out = trial.search.labels, trial.search.features.left_out
    drawn = draw_graph_rows(labels, size, trial.validation.job.seed, left_out)
    return np.union1d(trial.rows, unlabelled_among(np.arange(len(labels))[drawn], labels))


def _on_more_rows(trial: Trial, solvers: list[Candidate], size: int | None) -> Trial | None:
    """A collective: return the trial with `size` rows in the solvers' graph, if its blend gains."""
    before, job, rows = trial.validation, trial.validation.job, _with_draw(trial, size)
    sample, given = trial.search.features.sample(rows), trial.search.labels.take(rows)
    larger = CrossValidation(
        sample, given, ~given.labelled, before.folds, before.config, job, judged=before.count
    )
    larger.run(solvers)
    validation = _Spliced(before, larger, rows.searchsorted(trial.rows))
    selector = replace(trial.selector, validation=validation)
    *earlier, last = trial.selections
    new = job.ranks.agreed(selector.select(trial.pool))
    if not gains(last.losses, new.losses, _LEAST_GAIN, _STANDARD_ERRORS):
        return None
    return replace(trial, selector=selector, selections=[*earlier, shifted(new, selector)])


class _Spliced(CrossValidation):
    """The folds of a sample, with the scores that some candidates gave its rows among more rows.

    Both have the same labelled rows, and so hold out the same ones.
    """

    def __init__(
        self, sample: CrossValidation, larger: CrossValidation, places: np.ndarray
    ) -> None:
        vars(self).update(vars(sample))
        self.scores = sample.scores | larger.scores
        self.column_means = sample.column_means | larger.column_means
        self._fold_scores = sample._fold_scores | {
            key: replace(one, scores=one.scores.moved(lambda array: array[places]))
            for key, one in larger._fold_scores.items()
        }
