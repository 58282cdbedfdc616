"""Supervised models that need no graph, kept as plain arrays so that no model is a pickle."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from mdrl_scale.backend.arrays import Array, as_float32, namespace, to_host
from mdrl_scale.backend.precision import full_precision
from mdrl_scale.backend.row_runs import blas_threads_for
from mdrl_scale.data.rows import blocks, draw_rows
from mdrl_scale.errors import MDRLError, few_rows_a_class
from mdrl_scale.methods.base import BLOCK_WIDTH, Method, MethodInput, MethodOutput, Scorer
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle


@dataclass(frozen=True)
class TrainingSet:
    points: np.ndarray  # the labelled rows, in the candidate's space
    y: np.ndarray  # class numbers, of every class from 0 up; or columns, for `fit_columns`
    strength: float | None = None
    seed: int = 0
    background: np.ndarray | None = None  # `background_rows` random rows, labelled or not


class Classifier(Method):
    """Every rank fits the same model, and scores its own rows."""

    prior_weight = 1
    background_rows: ClassVar[int] = 0

    @abstractmethod
    def fit(self, training: TrainingSet) -> Bundle:
        """What was learned: arrays and JSON values, by name."""

    def fit_columns(self, training: TrainingSet) -> Bundle:
        """As `fit`, for other `targets`. `y` has columns of 0 and 1, or one of scaled numbers."""
        raise NotImplementedError(f"{self.name} serves {self.targets}, so it needs `fit_columns`.")

    @abstractmethod
    def scores(self, points: Array, fitted: Bundle) -> Array:
        """(rows, classes), higher for a likelier class, on any scale.

        `points` is a numpy array or, only with `runs_on_gpu`, a tensor on the job's GPU.
        """

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """The scores as rough, uncalibrated probabilities."""
        return softmax(scores, axis=1)

    def fit_score(self, inputs: MethodInput, job: Job) -> MethodOutput:
        labels, points = inputs.labels, inputs.points
        labelled = np.flatnonzero(labels.labelled)
        background = draw_rows(len(labels), self.background_rows, job.seed)
        training = TrainingSet(
            points.take(labelled),
            labels.values[labelled]
            if labels.target.encoding.one_hot
            else labels.right_hand_side() * 1.0,
            inputs.candidate.strength,
            job.seed,
            points.take(background) if len(background) else None,
        )
        (rows, columns), scored = training.points.shape, labels.target.encoding.score_width
        fit = self.fit if labels.target.encoding.one_hot else self.fit_columns
        with blas_threads_for(rows * columns * max(columns, scored)), few_rows_a_class():
            model = {"name": self.name, "arrays": fit(training)}
        scorer, read = self.scorer(model), points.on_device if self.runs_on_gpu else points.read
        width = max(columns, scored, BLOCK_WIDTH)
        pieces = map(read, blocks(job.ranks.local_rows(len(labels)), width))
        scores = (self._checked(scorer(piece), piece, scored) for piece in pieces)
        return MethodOutput(labels.target.collect(scores, scored), model=model)

    def scorer(self, model: Bundle) -> Scorer:
        return partial(self._in_float32, fitted=model["arrays"])

    def _checked(self, scores: Array, points: Array, width: int) -> Array:
        """One bad score would spoil the scale of all, and with it the whole blend."""
        if scores.shape != (len(points), width) or not namespace(scores).isfinite(scores).all():
            scores = to_host(scores)
            raise MDRLError(
                f"{self.name} must give {len(points)} × {width} finite scores, but gave an array "
                f"of shape {scores.shape} with {np.sum(~np.isfinite(scores))} that are not. Mend "
                "its `scores`, or name another method with `propagate`."
            )
        return scores

    @full_precision()
    def _in_float32(self, points: Array, fitted: Bundle) -> Array:
        return as_float32(self.scores(as_float32(points), fitted))
