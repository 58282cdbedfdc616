"""What a method is given, what it returns, and what it declares about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from mdrl_scale.backend import Operator
from mdrl_scale.backend.arrays import Array, is_tensor, placed_like, to_host
from mdrl_scale.config import Config
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.embed.embedded_rows import EmbeddedRows
from mdrl_scale.graph import Graph
from mdrl_scale.hints.hints import Hints
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores

BLOCK_WIDTH = 512  # rows are scored in blocks that allow for this many columns at least
EVERY_TARGET = "multiclass", "multilabel", "regression"

Reads = Literal["points", "features", "nothing"]
Scorer = Callable[[Array], Array]  # from a block of rows to their scores, on the same device


@dataclass(frozen=True)
class MethodOutput:
    """What a method learnt: scores for this rank's rows, and perhaps a model for new ones."""

    scores: Scores  # of this rank's local rows
    reached: np.ndarray | None = None  # whether a path leads to a label; None with no propagation
    model: Bundle | None = None  # what scores new rows. Without it, their neighbours do
    facts: Bundle = field(default_factory=dict)

    def state(self) -> Bundle:
        return {**vars(self), "scores": self.scores.state()}

    @classmethod
    def from_state(cls, state: Bundle) -> "MethodOutput":
        return cls(**{**state, "scores": Scores(**state["scores"])})


@dataclass(frozen=True)
class MethodInput:
    """Everything that a method may learn from."""

    candidate: Candidate
    labels: Labels  # of all rows
    features: Any  # all rows, unscaled: Rows, or a scipy CSR matrix
    points: EmbeddedRows  # all rows in the candidate's space
    graph: Graph | None  # this rank's part
    operator: Operator | None  # its weights on the job's device
    prior: MethodOutput | None  # of the method's prerequisite
    config: Config = field(default_factory=Config)
    fold: bool = False  # a fold keeps only the scores, so it may do without a model
    hints: Hints | None = None


@dataclass(frozen=True)
class Grid:
    """The values to choose among when a method is named and its strength is not set.

    Parameters
    ----------
    setting : str
        A setting of `propagate`, or "strength", which a classifier finds in `training.strength`.
    values : tuple of float
        The values to try, with the usual one first.
    rivals : tuple of str
        Other settings that fix the same strength. If one of them is set, nothing is searched.

    Examples
    --------
    >>> Grid("strength", (1.0, 0.1, 10.0)).values[0]
    1.0
    """

    setting: str
    values: tuple[float, ...]
    rivals: tuple[str, ...] = ()


class Method(ABC):
    """A way to turn labels into a score for each row and class.

    Extend `Classifier` or `GraphSolver` if one of them fits, and otherwise define `fit_score`.
    A method takes no parameters and holds no state: all that it learns is in its `MethodOutput`.
    It describes itself by class attributes, so that selection never tests its name.

    Attributes
    ----------
    name : str
        What `propagate=NAME` calls it.
    targets : tuple of str
        The kinds of label that it serves.
    needs_graph : bool
        Whether `inputs.graph` and `inputs.operator` must be built.
    reads : {"points", "features", "nothing"}
        Whether it reads the rows in the candidate's space, the unscaled features, or neither.
    runs_on_several_ranks, runs_on_gpu : bool
        Where it can run. With `runs_on_gpu`, it may be given tensors.
    grid : Grid or None
        The values to choose among when it is named.
    prior_weight : float
        Above 0, it joins the default blend with this weight, unless that lists it already.
    sound_with_one_label : bool
        Whether it stays in that blend when most classes have one label.
    slow : bool
        If so, it is tried on one graph, and with no network.
    calibrated : bool
        Whether its scores are logits already, which need no held-out label to be given a scale.
    by_parts : bool
        Whether it runs once for each set of tags that are known of the same rows.
    slow_with_many_classes, most_columns, most_classes
        The data on which the default blend does without it.

    Examples
    --------
    >>> class Commonest(Method):
    ...     name, reads = "commonest", "nothing"
    ...
    ...     def fit_score(self, inputs, job):
    ...         local = inputs.labels.take(job.ranks.local_rows(len(inputs.labels)))
    ...         counts = inputs.labels.counts.astype(np.float32)
    ...         return MethodOutput(Scores.dense(np.tile(counts, (len(local), 1))))
    >>> Commonest().targets
    ('multiclass',)
    """

    name: ClassVar[str]
    targets: ClassVar[tuple[str, ...]] = ("multiclass",)
    needs_graph: ClassVar[bool] = False
    reads: ClassVar[Reads] = "points"
    runs_on_several_ranks: ClassVar[bool] = True
    runs_on_gpu: ClassVar[bool] = False
    grid: ClassVar[Grid | None] = None
    prior_weight: ClassVar[float] = 0
    sound_with_one_label: ClassVar[bool] = False
    slow: ClassVar[bool] = False
    calibrated: ClassVar[bool] = False
    by_parts: ClassVar[bool] = True
    slow_with_many_classes: ClassVar[bool] = False
    most_columns: ClassVar[float] = np.inf
    most_classes: ClassVar[float] = np.inf

    @abstractmethod
    def fit_score(self, inputs: MethodInput, job: Job) -> MethodOutput:
        """A collective: learn from the labels, and score this rank's local rows."""

    def scorer(self, model: Bundle) -> Scorer:
        """Return the function that scores new rows, from the `model` of an output.

        With `runs_on_gpu` it may be given a tensor on the GPU. Otherwise it gets numpy arrays.
        """
        raise NotImplementedError(f"{self.name} returns a model, so it must define `scorer`.")

    def prerequisite(self, candidate: Candidate) -> Candidate | None:
        """Return another candidate, if this one starts from its output."""
        return None

    def normalise(self, scores: Array) -> Array:
        """Make the scores of different rows comparable. With `runs_on_gpu` they may be a tensor."""
        return scores

    def normalised(self, scores: Array) -> Array:
        """Apply `normalise` on any device. A method that knows no tensors does it on the host."""
        on_host = not self.runs_on_gpu and type(self).normalise != Method.normalise
        if on_host and is_tensor(scores):
            return placed_like(self.normalise(to_host(scores)), scores)
        return self.normalise(scores)
