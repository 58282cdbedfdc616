"""What a method is given, what it returns, and what it declares about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from mdrl_scale.backend import Operator
from mdrl_scale.backend.arrays import Array, is_tensor, placed_like, to_host
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.embed.embedded_rows import EmbeddedRows
from mdrl_scale.graph import Graph
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores

BLOCK_WIDTH = 512  # rows are scored in blocks that allow for this many columns at least
EVERY_TARGET = "multiclass", "multilabel", "regression"

# Besides its graph: the rows in the candidate's space, the features as they came, or neither.
Reads = Literal["points", "features", "nothing"]
Scorer = Callable[[Array], Array]  # from a block of rows to their scores, on the same device


@dataclass(frozen=True)
class MethodOutput:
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
    candidate: Candidate
    labels: Labels  # of all rows
    features: Any  # all rows, unscaled: Rows, or a scipy CSR matrix
    points: EmbeddedRows  # all rows in the candidate's space
    graph: Graph | None  # this rank's part
    operator: Operator | None  # its weights on the job's device
    prior: MethodOutput | None  # of the method's prerequisite


@dataclass(frozen=True)
class Grid:
    """The values to choose among when a method is named and its strength is not set."""

    setting: str  # of `propagate`, or "strength" for a classifier's own
    values: tuple[float, ...]  # the usual one first
    rivals: tuple[str, ...] = ()  # other settings that fix the same strength


class Method(ABC):
    """Holds no state: all that it learns is in the `MethodOutput`."""

    name: ClassVar[str]
    targets: ClassVar[tuple[str, ...]] = ("multiclass",)
    needs_graph: ClassVar[bool] = False
    reads: ClassVar[Reads] = "points"
    runs_on_several_ranks: ClassVar[bool] = True
    runs_on_gpu: ClassVar[bool] = False
    grid: ClassVar[Grid | None] = None
    # Above 0, it joins the default blend on the scaled features, if that does not name it already.
    prior_weight: ClassVar[float] = 0
    sound_with_one_label: ClassVar[bool] = False  # keeps its weight with one label a class

    # Its cost
    slow: ClassVar[bool] = False  # so it is tried on one graph, and with no network
    slow_with_many_classes: ClassVar[bool] = False
    most_columns: ClassVar[float] = np.inf
    most_classes: ClassVar[float] = np.inf

    @abstractmethod
    def fit_score(self, inputs: MethodInput, job: Job) -> MethodOutput:
        """A collective: learn from the labels, and score this rank's local rows."""

    def scorer(self, model: Bundle) -> Scorer:
        """From the `model` of an output, the function that scores new rows.

        With `runs_on_gpu` it may be given a tensor on the GPU. Otherwise it gets numpy arrays.
        """
        raise NotImplementedError(f"{self.name} returns a model, so it must define `scorer`.")

    def prerequisite(self, candidate: Candidate) -> Candidate | None:
        """Another candidate, whose output this one starts from."""
        return None

    def normalise(self, scores: Array) -> Array:
        """Make the scores of different rows comparable. They come as `scorer`'s rows do."""
        return scores

    def normalised(self, scores: Array) -> Array:
        """Apply `normalise` on any device. A method that knows no tensors does it on the host."""
        on_host = not self.runs_on_gpu and type(self).normalise != Method.normalise
        if on_host and is_tensor(scores):
            return placed_like(self.normalise(to_host(scores)), scores)
        return self.normalise(scores)
