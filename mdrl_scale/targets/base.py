"""What the pipeline asks of labels, so that it need not know what kind they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from mdrl_scale.backend.arrays import Array
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.scores import Scores

CONFIDENT_SHARE = 0.7  # of the unlabelled rows, that teach the next round unless the plan says more


@dataclass(frozen=True)
class Blend(ABC):
    """Weights for the members' normalised scores, and the link from their sum to a prediction."""

    weights: np.ndarray

    def predict(self, scores: Iterable[Array]) -> Array:
        """`scores` has a (rows, width) array for each weight."""
        weighted = (float(w) * part for w, part in zip(self.weights, scores, strict=True))
        return self.link(sum(weighted))

    @abstractmethod
    def link(self, total: Array) -> Array:
        """The predictions, where `total` is."""

    @abstractmethod
    def shifted(self, shift: "LabelShift") -> Self:
        """The blend for rows that differ so from the labelled ones."""

    @abstractmethod
    def state(self) -> Bundle: ...


@dataclass(frozen=True)
class LabelShift:
    """How the unlabelled rows differ from the labelled ones."""

    ratio: np.ndarray  # by which each column's prediction is multiplied
    shares: np.ndarray  # of each column among the unlabelled rows
    power: float = 1  # below 1, it softens predictions that rest on few labels


@dataclass(frozen=True)
class Audit:
    """Answers about rows that were drawn at random, and that the model never saw."""

    rows: np.ndarray
    predictions: np.ndarray
    mean_confidence: float  # of all the rows that they were drawn from
    skipped: int  # rows that got no answer, and may have been the hard ones
    taught: int  # others, each of which had to start a class. They count as wrong


@dataclass(frozen=True)
class HeldOut:
    """What cross-validation leaves to estimate the quality of a run from."""

    rows: np.ndarray  # the labelled rows that were held out
    predictions: np.ndarray  # for them, from models and weights that never saw them
    shares: np.ndarray  # of each column among the unlabelled rows
    baseline: np.ndarray | None = None  # a plain supervised model's values for them, if it ran
    tosses: int = 0  # of a coin, counted beside the rows so that a lucky few claim less
    audit: Audit | None = None
    unknown: tuple[float, float] = 0, 0  # the likely and the highest share of unlabelled classes

    def take(self, places: np.ndarray) -> "HeldOut":
        baseline = None if self.baseline is None else self.baseline[places]
        rows, predictions = self.rows[places], self.predictions[places]
        return replace(self, rows=rows, predictions=predictions, baseline=baseline)


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """The labels of some rows. A method gives each row `width` scores, which `Blend` links."""

    name: ClassVar[str]
    UNLABELLED: ClassVar[float]

    values: np.ndarray  # one entry a row

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: slice | np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def hide(self, rows: np.ndarray) -> Self:
        """The same rows, with these unlabelled."""
        return self.label(rows, self.UNLABELLED)

    def label(self, rows: np.ndarray, labels: np.ndarray | float) -> Self:
        """The same rows, with these labelled so."""
        values = self.values.copy()
        values[rows] = labels
        return replace(self, values=values)

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def labelled(self) -> np.ndarray:
        """A mask over the rows."""

    @property
    @abstractmethod
    def counts(self) -> np.ndarray:
        """How many labels each column has to learn from."""

    @property
    @abstractmethod
    def key(self) -> tuple[object, ...]:
        """All of this that selection depends on."""

    # Fitting

    @property
    @abstractmethod
    def groups(self) -> np.ndarray:
        """A number a row, -1 if unlabelled. The network draws rows of one number together."""

    @abstractmethod
    def right_hand_side(self, columns: range | None = None) -> np.ndarray:
        """The scores that are exactly right, for the labelled rows alone."""

    @abstractmethod
    def pseudo_labels(self, predictions: Scores, ranks: Ranks, share: float) -> Self:
        """A collective: these labels, and the surest of the local rows' predictions."""

    # Cross-validation and blending

    @abstractmethod
    def sample_labelled(self, size: int, random: np.random.Generator) -> np.ndarray:
        """About `size` labelled rows that stand for all, or all if there are no more."""

    @abstractmethod
    def folds(self, count: int, seed: int) -> np.ndarray:
        """Each row's fold; -1 if it is unlabelled, or cannot be spared."""

    @staticmethod
    @abstractmethod
    def centre(scores: Array) -> Array:
        """Scores less what the link ignores."""

    @abstractmethod
    def fit_blend(self, scores: np.ndarray, prior_weights: np.ndarray, biased: bool) -> Blend:
        """Fit to (members, rows, width) held-out scores. Without `biased`, only their scale."""

    @abstractmethod
    def load_blend(self, state: Bundle) -> Blend: ...

    @abstractmethod
    def losses(self, predictions: np.ndarray) -> np.ndarray:
        """What `fit_blend` minimises, by row."""

    @abstractmethod
    def label_shift(
        self, held_out: Self, predictions: np.ndarray, unlabelled: Callable[[], np.ndarray] | None
    ) -> LabelShift:
        """How all rows differ from the labelled ones, if stated, or if `unlabelled` predicts it."""

    @abstractmethod
    def held_out(self, rows: np.ndarray, predictions: np.ndarray, shift: LabelShift) -> HeldOut:
        """From predictions that were made before the shift."""

    @abstractmethod
    def weights(self, shares: np.ndarray) -> np.ndarray:
        """By which these rows, all labelled, stand for rows of those `shares`. They sum to 1."""

    @abstractmethod
    def likely_wrong(self, held_out: Self, losses: np.ndarray, blend: Blend) -> np.ndarray:
        """A mask of the held-out labels that are better not spread."""

    # Decisions and review

    @abstractmethod
    def deciding(
        self,
        objective: str | None,
        costs: Mapping[str, float] | None,
        mean_prediction: np.ndarray | None = None,
    ) -> Self:
        """With the decision that those settings ask for. It keeps the last `mean_prediction`."""

    @abstractmethod
    def decide(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value, and the confidence in it."""

    @abstractmethod
    def unsure(self, predictions: Array) -> Array:
        """The same decisions with next to no confidence."""

    @abstractmethod
    def vote(self, neighbours: np.ndarray) -> np.ndarray:
        """A prediction from each line of labelled rows."""

    @abstractmethod
    def suspicion(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From 0 to 1, how firmly each row's prediction contradicts its label; and the suspects."""

    # Metrics and output

    @abstractmethod
    def marks(self, scores: np.ndarray, losses: np.ndarray) -> Bundle:
        """How a candidate or a round did on these rows, all labelled."""

    @abstractmethod
    def facts(self) -> Bundle:
        """What `metrics.json` says of the labels."""

    @abstractmethod
    def metrics(
        self,
        predictions: Scores,
        sources: dict[str, np.ndarray],
        held_out: HeldOut,
        truth: np.ndarray | None,
        job: Job,
    ) -> Bundle:
        """A collective: the estimate, with warnings where it is weak, and the score on `truth`.

        `sources` marks this rank's "predicted" and "unreached" rows.
        """

    @abstractmethod
    def as_given(self, values: np.ndarray) -> pa.Array:
        """Values in the user's own spelling and type."""

    def columns(self, values: np.ndarray, confidence: np.ndarray) -> dict[str, pa.Array]:
        """The columns of `predictions.parquet`, from what `decide` gave."""
        return {"label": self.as_given(values), "confidence": pa.array(confidence)}

    @abstractmethod
    def score_columns(self, predictions: Scores) -> dict[str, pa.Array]:
        """The columns of `scores.parquet`."""

    @abstractmethod
    def state(self) -> Bundle: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: Bundle) -> Self: ...
