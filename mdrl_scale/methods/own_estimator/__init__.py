"""A user's own scikit-learn estimator as a member of the blend."""

from functools import partial

import numpy as np

from mdrl_scale.backend.faults import on_first_rank
from mdrl_scale.config.estimators import named_estimators
from mdrl_scale.data.rows import blocks, draw_among, draw_rows, in_span
from mdrl_scale.methods.base import (
    BLOCK_WIDTH,
    EVERY_TARGET,
    Method,
    MethodInput,
    MethodOutput,
    Scorer,
)
from mdrl_scale.methods.own_estimator.building import build_estimator
from mdrl_scale.methods.own_estimator.imitation import Imitation, imitate, lesson_rows
from mdrl_scale.methods.own_estimator.teacher import fit_teacher
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle

_FAITHFUL = 0.7  # R² of the imitation, below which the user is warned


class OwnEstimator(Method):
    """Runs the one of `config.estimators` that the candidate names.

    A fold asks the estimator about all its rows. The final run asks it about a bounded number, and
    trains an `Imitation` on the answers. That scores the other rows, and is all that is stored.
    """

    name = "own_estimator"
    targets = EVERY_TARGET

    def fit_score(self, inputs: MethodInput, job: Job) -> MethodOutput:
        labels, points = inputs.labels, inputs.points
        local, width = job.ranks.local_rows(len(labels)), labels.target.encoding.score_width
        spans = blocks(local, max(points.scaled.shape[1], width, BLOCK_WIDTH))
        if inputs.fold:
            teacher = _teacher(inputs, job.seed)
            return MethodOutput(labels.target.collect(map(teacher, map(points.read, spans)), width))

        lesson = on_first_rank(partial(_lesson, inputs, job), job.ranks)
        student, asked = self.scorer(lesson["model"]), lesson["rows"]

        def scores(span: slice) -> np.ndarray:
            found, here = student(points.read(span)), in_span(asked, span)
            found[asked[here] - span.start] = lesson["scores"][here]
            return found

        if (r2 := lesson["r2"]) is not None and r2 < _FAITHFUL:
            job.warn(
                f"The stored model imitates {inputs.candidate.method.name} poorly (R² {r2:.2f}), "
                "so new rows, and most rows of large data, may be labelled worse than estimated.",
                "Check some with an audit, or leave it out of `estimators`.",
            )
        found = labels.target.collect(map(scores, spans), width)
        return MethodOutput(found, model=lesson["model"], facts={"imitation_r2": r2})

    def scorer(self, model: Bundle) -> Scorer:
        return Imitation.from_state(model).scores


def _teacher(inputs: MethodInput, seed: int) -> Scorer:
    name, labels = inputs.candidate.method.name, inputs.labels
    estimator = build_estimator(name, named_estimators(inputs.config.estimators)[name])
    labelled = np.flatnonzero(labels.labelled)
    return fit_teacher(name, estimator, inputs.points.take(labelled), labels.take(labelled), seed)


def _lesson(inputs: MethodInput, job: Job) -> Bundle:
    """Return the imitation and its R², with the rows that the estimator scored and their scores."""
    labels, teacher = inputs.labels, _teacher(inputs, job.seed)
    most = lesson_rows(inputs.points.scaled.shape[1])
    # A random draw may miss a rare class, which the labelled rows show.
    shown = draw_among(np.flatnonzero(labels.labelled), most // 4, job.seed)
    rows = np.union1d(shown, draw_rows(len(labels), most, job.seed))
    points, labelled = inputs.points.take(rows), labels.labelled[rows]
    scores = teacher(points)
    imitation, r2 = imitate(teacher, points, scores, labelled, inputs.config.trainer, job)
    return {"model": imitation.state(), "r2": r2, "rows": rows, "scores": scores}
