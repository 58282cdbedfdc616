"""Assess all the rows of a job. The model scores those that the graphs did not hold."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import to_device, to_host
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import blocks, draw_among, draw_rows
from mdrl_scale.fit import Fit
from mdrl_scale.graph.reference import Reference
from mdrl_scale.model.model import Model
from mdrl_scale.model.student import Student, saves_time
from mdrl_scale.predictions import PREDICTED, UNREACHED, Assessment
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.plan import Plan
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores, Target

_TEACHING_VALUES = 32_000_000
_REFERENCE_ROWS = 100_000
_PIECE_ROWS = 2_000_000  # of a rank

_Assess = Callable[[slice, Job], Iterator[Assessment]]  # a run of rows, a block at a time
_CutOff = Callable[[Any, Job], np.ndarray]


def with_student(model: Model, fit: Fit, plan: Plan) -> Model:
    """A collective: where the graphs held only a draw of the rows, teach the model's student.

    Unless the user set the size of the draw, that is done only if it saves time.
    """
    if plan.graph_rows is None:
        return model
    features, config, size = fit.stages.features, fit.stages.config, len(fit.given)
    raw = features.raw_space(config.embed)
    scaling = features.scalings.of(raw)
    rows = draw_rows(size, _TEACHING_VALUES // max(scaling.width, 128), fit.stages.job.seed)
    total = len(fit.all_rows.labels)
    if not (config.graph_rows or saves_time(total, len(rows), scaling.width, model.target.width)):
        return model

    def teach(job: Job) -> Bundle:
        inputs, teacher = features.scaled(raw)[rows], fit.predictions.gather(rows, size, job.ranks)
        taught = scaling, inputs, teacher, model.target, config.trainer, job
        return Student.fit(*taught, given=fit.given.labelled[rows]).state()

    state = fit.stages.job.stage("distil", (fit.key, "gauged"), teach)
    return replace(model, student=Student.from_state(state))


def assess_all_rows(model: Model, fit: Fit, data: Dataset) -> Assessment:
    """A collective: return the assessment of this rank's local rows."""
    local = fit.stages.job.ranks.local_rows(len(data))
    if not fit.drawn:
        found = _by_the_fit(model, fit, data.partly_read[local], local)
    else:
        found = _by_the_model(model, fit, local)
    if data.unreadable is not None:
        lost = data.unreadable[local]
        found.unreadable[lost & (found.sources == PREDICTED)] = True
        found.sources[found.unreadable] = UNREACHED
        found.novelty[lost] = 0  # nothing is known of their class, and no answer would help
    return found


def _by_the_fit(model: Model, fit: Fit, partly_read: np.ndarray, local: slice) -> Assessment:
    """A collective: assess the local rows, where the graphs held all but blank rows and copies."""
    measure, job = fit.all_rows.features.measure_local_rows, fit.stages.job
    novelty = measure(
        "novelty", lambda block: model.novelty.measure(block, job)[0], np.float32, job
    )
    covered = model.coverage.covers_novelty(novelty)
    if model.coverage.resemblance is not None:
        covered &= measure("coverage", partial(model.coverage.covers, device=job.device), bool, job)
    far, unreadable = np.zeros((2, len(novelty)), bool)
    doubts = novelty, covered, far, unreadable, partly_read
    if isinstance(fit.rows, slice):
        return Assessment(fit.predictions, fit.sources, *doubts)
    found = Assessment(*_guess(model, fit, local), *doubts)
    _take_over_graph_rows(found, fit, local)
    return found


def _guess(model: Model, fit: Fit, local: slice) -> tuple[Scores, np.ndarray]:
    """Give every local row one guess, where the graphs lack only blank rows and copies.

    All blank rows have the same features, and a copy's guess is replaced by its label later.
    """
    features, target = fit.all_rows.features, model.target
    first = np.append(features.blank, features.copies)[:1]
    guess = model.scores(features.rows[first], fit.stages.job.alone())
    guesses = (guess.repeat(span.stop - span.start, 0) for span in blocks(local, target.width))
    sources = np.full(len(features), UNREACHED, np.int8)
    # `assess_all_rows` doubts only predicted rows as unreadable.
    sources[np.setdiff1d(features.blank, np.asarray(fit.rows))] = PREDICTED
    return target.collect(guesses), sources[local]


def assess_in_pieces(
    assess: _Assess, local: slice, piece_rows: int, key: object, target: Target, job: Job
) -> Assessment:
    """A collective: assess the local rows. Each piece is a stage, so a stopped job repeats one."""

    def piece(span: slice, job: Job) -> Bundle:
        parts = [Assessment.empty(target)]
        for found in assess(span, job):
            parts.append(found)
            if job.stop.is_set():
                break
        job.stop_if_asked()
        return {"columns": Assessment.joined(parts).columns}

    size, columns = local.stop - local.start, list[np.ndarray]()
    with job.watcher.progress("label", size) as advance:
        for first in range(0, int(job.ranks.max(size)), piece_rows):
            last = min(first + piece_rows, size)
            span = slice(local.start + first, local.start + last)
            parts = job.stage("label", (key, first), partial(piece, span))["columns"]
            columns = columns or [np.empty((size, *one.shape[1:]), one.dtype) for one in parts]
            for whole, part in zip(columns, parts, strict=True):
                whole[first:last] = part
            advance(last - first)
    return Assessment.from_columns(columns, target.width)


def cover_near_rows(found: Assessment, model: Model) -> None:
    """Cover, in place, the job's near rows that only the ranges meant for new rows uncovered."""
    if model.coverage.resemblance is None:
        near = ~(found.far | found.unreadable)
        found.covered[near] = model.coverage.covers_novelty(found.novelty[near])


def _by_the_model(model: Model, fit: Fit, local: slice) -> Assessment:
    """A collective: assess the local rows as new rows are."""
    assess = partial(_assess_span, model, _cut_off(model, fit), fit.all_rows.features.rows)
    student = model.student and model.student.facts
    key = fit.key, model.novelty.scores, model.coverage.state(), student
    found = assess_in_pieces(assess, local, _PIECE_ROWS, key, model.target, fit.stages.job)
    _take_over_graph_rows(found, fit, local)
    cover_near_rows(found, model)
    return found


def _assess_span(
    model: Model, cut_off: _CutOff | None, features: Any, span: slice, job: Job
) -> Iterator[Assessment]:
    for rows in blocks(span, model.block_width(features)):
        block = to_device(features[rows], job.device)
        found = model.assess(block, job, keep="best")
        if cut_off is not None:
            apart = np.flatnonzero(cut_off(block, job) & (found.sources == PREDICTED))
            found.scores.rewrite(apart, model.target.link.unsure)
            found.sources[apart] = UNREACHED
        yield found


def _cut_off(model: Model, fit: Fit) -> _CutOff | None:
    """A collective: return a test for rows next to a part of the graph that has no label."""
    job, size = fit.stages.job, len(fit.given)
    if not job.ranks.any(bool((fit.sources == UNREACHED).any())):
        return None
    unreached = job.ranks.concatenate(fit.sources) == UNREACHED
    rows = draw_among(np.flatnonzero(unreached), _REFERENCE_ROWS, job.seed)
    rows = np.union1d(rows, draw_rows(size, _REFERENCE_ROWS, job.seed))
    reference = Reference(fit.stages.rows_in(fit.ensemble.main.space).take(rows))

    def test(block: Any, job: Job) -> np.ndarray:
        nearest = reference.nearest(model.space.on_device(block, job.device), 1, job)[1][:, 0]
        return unreached[rows[to_host(nearest)]]

    return test


def _take_over_graph_rows(found: Assessment, fit: Fit, local: slice) -> None:
    """A collective: give the rows that the graphs held what the fit found, in place.

    Where the model has predicted such a row too, it gets the mean of the two predictions.
    """
    assert isinstance(fit.rows, np.ndarray)
    ranks = fit.stages.job.ranks
    places = np.arange(*fit.rows.searchsorted([local.start, local.stop]))
    rows = fit.rows[places] - local.start
    blended = fit.predictions.gather(places, len(fit.rows), ranks)
    sources = ranks.take(fit.sources, places, len(fit.rows))
    both = (sources == PREDICTED) & (found.sources[rows] == PREDICTED)
    for span in blocks(slice(0, len(rows)), 4 * found.scores.classes):
        mean = (blended[span] + found.scores[rows[span]]) / 2
        found.scores.put(rows[span], np.where(both[span, None], mean, blended[span]))
    found.sources[rows], found.far[rows], found.unreadable[rows] = sources, False, False
