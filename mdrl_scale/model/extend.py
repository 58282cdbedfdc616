"""Label the rows that the graphs did not hold, in one pass on the job's device."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like, namespace, to_device, to_host
from mdrl_scale.data.content.featuriser import ContentFeaturiser
from mdrl_scale.data.rows import blocks, draw_among, draw_rows
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.graph.reference import Reference
from mdrl_scale.model.finalise import PREDICTED, UNREACHED
from mdrl_scale.model.flags import Found
from mdrl_scale.model.model import Model
from mdrl_scale.model.student import Student
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.ensemble import Fit
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores

_TEACHING_VALUES = 32_000_000
_REFERENCE_ROWS = 100_000
_PIECE_ROWS = 2_000_000  # of a rank. Each piece is a stage, so a stopped job repeats one at most

# The model with its student, and the local rows' predictions, sources and, if it is known, novelty
Extended = tuple[Model, Scores, np.ndarray, np.ndarray | None]


def extend(model: Model, fit: Fit, features: FeatureSet) -> Extended:
    """A collective. Only classes have a student: otherwise the blend's members label every row."""
    job, total = fit.stages.job, len(features)
    if model.target.has_classes:
        state = job.stage("distil", fit.key, lambda job: _student(fit, job).state())
        model = replace(model, student=Student.from_state(state))
    local, label = job.ranks.local_rows(total), partial(_label, model, _cut_off(model, fit))

    size = local.stop - local.start
    key: tuple[object, ...] = fit.key, model.novelty.scores
    if isinstance(model.featuriser, ContentFeaturiser):
        key = (*key, "unreadable rows are unreached")
    columns: list[np.ndarray] = []
    with job.watcher.progress("label", size) as advance:
        for first in range(0, int(job.ranks.max(size)), _PIECE_ROWS):
            last = min(first + _PIECE_ROWS, size)
            span = slice(local.start + first, local.start + last)
            piece = job.stage("label", (key, first), partial(label, features, span))["columns"]
            columns = columns or [np.empty((size, *one.shape[1:]), one.dtype) for one in piece]
            for whole, part in zip(columns, piece, strict=True):
                whole[first:last] = part
            advance(last - first)

    sources, novelty, values, *others = columns
    predictions = Scores(values, model.target.width, *others)
    _join(fit, predictions, sources, local)
    return model, predictions, sources, novelty


def add_blank_rows(model: Model, fit: Fit, features: FeatureSet) -> Extended:
    """As `extend`, where the graphs lack only copies and blank rows. Those all get one guess."""
    job, width = fit.stages.job, model.target.width
    local = job.ranks.local_rows(len(features))
    first = np.append(features.blank, features.copies)[:1]  # a copy's guess is replaced later
    guess = model.probabilities(features.rows[first], job.alone())
    guesses = (guess.repeat(span.stop - span.start, 0) for span in blocks(local, width))
    predictions = Scores.from_rows(guesses, width, not model.target.has_classes)
    sources = np.full(local.stop - local.start, UNREACHED, np.int8)
    _join(fit, predictions, sources, local)
    return model, predictions, sources, None


def predict_strays_again(model: Model, fit: Fit, features: FeatureSet, found: Found) -> None:
    """A collective: give far and unreadable rows outside the graphs the finished model's answer.

    They were first labelled before the decision, which then adjusted them in another order than
    the model does for a new row. `found` is changed in place.
    """
    assert isinstance(fit.rows, np.ndarray)
    job = fit.stages.job
    first = job.ranks.local_rows(len(features)).start
    rows = np.flatnonzero(found.sources == UNREACHED)
    # A far row's novelty is above 1, and an unreadable one's is 0. The others may be many.
    rows = rows[(found.novelty[rows] > 1) | (found.novelty[rows] == 0)]
    rows = rows[~np.isin(first + rows, fit.rows)]
    for span in blocks(slice(0, len(rows)), model.block_width(features.rows)):
        if job.stop.is_set():
            break
        assessed = model.assess_block(to_device(features.rows[first + rows[span]], job.device), job)
        strays = assessed.unreached
        found.predictions.put(rows[span][to_host(strays)], assessed.probabilities[strays])
    job.stop_if_asked()


def _join(fit: Fit, predictions: Scores, sources: np.ndarray, local: slice) -> None:
    """A collective. A row of the graphs gets the mean of the blend's and the student's prediction.

    One that is given or unreached keeps the blend's.
    """
    assert isinstance(fit.rows, np.ndarray)
    places = np.arange(*np.searchsorted(fit.rows, [local.start, local.stop]))
    take = partial(fit.stages.job.ranks.take, wanted=places, rows=len(fit.rows))
    rows, blended = fit.rows[places] - local.start, fit.predictions.moved(take)
    own = take(fit.sources)
    both = (own == PREDICTED) & (sources[rows] == PREDICTED)
    for span in blocks(slice(0, len(rows)), 4 * predictions.classes):
        mean = (blended[span] + predictions[rows[span]]) / 2
        predictions.put(rows[span], np.where(both[span, None], mean, blended[span]))
    sources[rows] = own


def _student(fit: Fit, job: Job) -> Student:
    features, config, size = fit.stages.features, fit.stages.config, len(fit.given)
    raw = features.raw_space(config.embed)
    scaling = features.scalings.of(raw)
    rows = draw_rows(size, _TEACHING_VALUES // max(scaling.width, 128), job.seed)
    teacher = fit.predictions.moved(lambda array: job.ranks.take(array, rows, size))
    return Student.fit(scaling, features.scaled(raw)[rows], teacher, config.trainer, job)


def _cut_off(model: Model, fit: Fit) -> Callable[[Any, Job], Array] | None:
    """A collective: a test of whether a row lies in a part of the graph that no label reaches."""
    job, size = fit.stages.job, len(fit.given)
    if not job.ranks.any(bool((fit.sources == UNREACHED).any())):
        return None
    unreached = job.ranks.concatenate(fit.sources) == UNREACHED
    rows = draw_among(np.flatnonzero(unreached), _REFERENCE_ROWS, job.seed)
    rows = np.union1d(rows, draw_rows(size, _REFERENCE_ROWS, job.seed))
    reference = Reference(fit.stages.rows_in(fit.ensemble.main.space).take(rows))
    flags = unreached[rows]

    def test(block: Any, job: Job) -> Array:
        nearest = reference.nearest(model.space.on_device(block, job.device), 1, job)[1][:, 0]
        return constant_like(flags, nearest)[nearest]

    return test


def _label(
    model: Model,
    cut_off: Callable[[Any, Job], Array] | None,
    features: FeatureSet,
    span: slice,
    job: Job,
) -> Bundle:
    sources, novelties = [np.empty(0, np.int8)], [np.empty(0, np.float32)]

    def predictions() -> Iterator[Array]:
        for rows in blocks(span, model.block_width(features.rows)):
            if job.stop.is_set():
                return
            block = to_device(features.rows[rows], job.device)
            assessed = model.assess_block(block, job)
            found, lost = assessed.probabilities, assessed.unreached
            novelties.append(to_host(assessed.novelty))
            if cut_off is not None:
                apart = cut_off(block, job) & ~lost
                found[apart] = model.target.unsure(found[apart])
                lost |= apart
            xp = namespace(lost)
            sources.append(to_host(xp.asarray(xp.where(lost, UNREACHED, PREDICTED), dtype=xp.int8)))
            yield found

    scores = Scores.from_rows(predictions(), model.target.width, not model.target.has_classes)
    job.stop_if_asked()
    return {"columns": [np.concatenate(sources), np.concatenate(novelties), *scores.arrays]}
