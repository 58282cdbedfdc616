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
    """The labelled rows that a `Classifier` is fitted to.

    Parameters
    ----------
    points : array of shape (rows, columns)
        The labelled rows, in the candidate's space.
    y : array
        For `fit`, each row's class number; every number from 0 up occurs. For `fit_columns`, a
        column of 0 and 1 for each tag, or one column of scaled numbers.
    strength : float, optional
        The value of the classifier's `grid` that is being tried.
    seed : int
        The seed of any random choice.
    background : array, optional
        Random rows, labelled or not, as many as the classifier's `background_rows` asks for.

    Examples
    --------
    >>> from mdrl_scale.methods import get_method
    >>> training = TrainingSet(np.array([[0.0], [1.0], [8.0], [9.0]]), np.array([0, 0, 1, 1]))
    >>> logistic = get_method("logistic")
    >>> logistic.scores(np.array([[2.0], [7.0]]), logistic.fit(training)).argmax(axis=1).tolist()
    [0, 1]
    """

    points: np.ndarray
    y: np.ndarray
    strength: float | None = None
    seed: int = 0
    background: np.ndarray | None = None

    def sample(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the points and `y` of `most` random rows, and of each class's first row."""
        rows = np.random.default_rng(self.seed).permutation(len(self.y))[:most]
        if self.y.ndim == 1:
            rows = np.union1d(rows, np.unique(self.y, return_index=True)[1])
        return self.points[rows], self.y[rows]


class Classifier(Method):
    """A method that learns from the labelled rows, with no graph. Define `fit` and `scores`.

    Every rank fits the same model, and scores its own rows. See `register` for how to use one.

    Attributes
    ----------
    background_rows : int
        The number of random rows that `fit` gets in `training.background`. `Method` lists the
        other attributes.

    Examples
    --------
    >>> from scipy.spatial.distance import cdist
    >>> class NearestRow(Classifier):
    ...     name = "nearest_row"
    ...
    ...     def fit(self, training):
    ...         return {"points": training.points, "y": training.y}
    ...
    ...     def scores(self, points, fitted):
    ...         nearest = cdist(points, fitted["points"]).argmin(axis=1)
    ...         return np.eye(fitted["y"].max() + 1)[fitted["y"][nearest]]
    >>> fitted = NearestRow().fit(TrainingSet(np.array([[0.0], [9.0]]), np.array([0, 1])))
    >>> NearestRow().scores(np.array([[7.0]]), fitted).tolist()
    [[0.0, 1.0]]
    """

    prior_weight = 1
    background_rows: ClassVar[int] = 0

    @abstractmethod
    def fit(self, training: TrainingSet) -> Bundle:
        """Learn the classes. Return arrays and JSON values by name, which a model stores."""

    def fit_columns(self, training: TrainingSet) -> Bundle:
        """Learn tags or numbers, as `fit` learns classes. Define it if `targets` lists them."""
        raise NotImplementedError(f"{self.name} serves {self.targets}, so it needs `fit_columns`.")

    @abstractmethod
    def scores(self, points: Array, fitted: Bundle) -> Array:
        """Return (rows, classes) scores, higher for a likelier class, on any scale.

        `points` is a numpy array or, only with `runs_on_gpu`, a tensor on the job's GPU.
        """

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Turn the scores into rough, uncalibrated probabilities."""
        return softmax(scores, axis=1)

    def fit_score(self, inputs: MethodInput, job: Job) -> MethodOutput:
        labels, points, encoding = inputs.labels, inputs.points, inputs.labels.target.encoding
        labelled = np.flatnonzero(labels.labelled)
        if encoding.one_hot:
            fit, y = self.fit, labels.values[labelled]
        else:
            fit, y = self.fit_columns, labels.right_hand_side() * 1.0
        drawn = draw_rows(len(labels), self.background_rows, job.seed)
        background = points.take(drawn) if len(drawn) else None
        strength = inputs.candidate.strength
        training = TrainingSet(points.take(labelled), y, strength, job.seed, background)
        (rows, columns), scored = training.points.shape, encoding.score_width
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
        """Refuse scores that are not finite, since one would spoil the scale of the whole blend."""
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
