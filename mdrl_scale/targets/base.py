"""What the pipeline asks of labels, so that it need not know what kind they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from mdrl_scale.backend.arrays import Array
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import AcceptSettings
from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.labels.splits import place_in_class
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.scores import Scores

CONFIDENT_SHARE = 0.7  # of the unlabelled rows, that teach the next round unless the plan says more
_LEAST_SAMPLED = 5  # labels of a group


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
    picked: bool = False  # the labelled rows seem to have been picked by their features


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """The labels of some rows. Methods score each row, and `Blend` links that to a prediction."""

    name: ClassVar[str]
    measure: ClassVar[str]  # the one that is shown first. It is at most 1, and higher is better
    lowest: ClassVar[float] = 0  # that measure, on rows where the model fails outright
    has_classes: ClassVar[bool] = True  # a row is in exactly one, so its scores compete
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
    def width(self) -> int:
        """The columns of a prediction."""

    @property
    def score_width(self) -> int:
        """The columns that a method scores."""
        return self.width

    @property
    @abstractmethod
    def labelled(self) -> np.ndarray:
        """A mask over the rows."""

    @property
    def complete(self) -> np.ndarray:
        """A mask of the rows of which nothing is left to predict."""
        return self.labelled

    @property
    @abstractmethod
    def counts(self) -> np.ndarray:
        """The labelled rows in each group."""

    @property
    def stage_key(self) -> object:
        """All of this that a stage's result depends on."""
        return self.values

    @property
    @abstractmethod
    def key(self) -> tuple[object, ...]:
        """All of this that selection depends on."""

    # Fitting

    @property
    @abstractmethod
    def groups(self) -> np.ndarray:
        """A number a row, -1 if unlabelled. Folds and batches take some of each group."""

    def groups_of(self, values: np.ndarray) -> np.ndarray:
        return values

    @property
    @abstractmethod
    def group_names(self) -> list[str]: ...

    @property
    def gaps(self) -> Gaps | None:
        """By which triplets rank the rows. With None, rows are alike just if they share a group."""
        return None

    def parts(self) -> list[tuple[np.ndarray, Self]]:
        """Sets of scored columns that the same rows have labels for, each with those labels."""
        return [(np.arange(self.score_width), self)]

    @abstractmethod
    def right_hand_side(self, columns: range | None = None) -> np.ndarray:
        """The scores that are exactly right, for the labelled rows alone."""

    def with_given(self, predictions: np.ndarray) -> np.ndarray:
        """The predictions of these rows, all labelled, with what is given made certain."""
        return self.right_hand_side().astype(np.float32)

    @abstractmethod
    def pseudo_labels(self, predictions: Scores, ranks: Ranks, share: float) -> Self:
        """A collective: these labels, and the surest of the local rows' predictions."""

    # Cross-validation and blending

    def sample_labelled(self, size: int, random: np.random.Generator) -> np.ndarray:
        """About `size` labelled rows that stand for all, or all if there are no more."""
        rows = np.flatnonzero(self.labelled)
        if len(rows) <= size:
            return rows
        rows = random.permutation(rows)
        quota = np.maximum(self.counts * size // len(rows), _LEAST_SAMPLED)
        return rows[place_in_class(self.groups[rows]) < quota[self.groups[rows]]]

    def folds(self, count: int, seed: int, together: np.ndarray | None = None) -> np.ndarray:
        """Each row's fold, balanced by group; -1 if it is unlabelled, or a class's only label.

        Rows that have the same number in `together` share a fold.
        """
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(self.labelled))
        rows = rows[self.counts[self.groups[rows]] > self.has_classes]
        folds = np.full(len(self), -1)
        if together is None:
            dealt = rows[np.argsort(self.groups[rows], kind="stable")]
            folds[dealt] = np.arange(len(dealt)) % count
            return folds
        # Each set is dealt as a row of its rarest class, so that this class reaches most folds.
        rows = rows[np.lexsort([self.groups[rows], self.counts[self.groups[rows]]])]
        _, first, sets = np.unique(together[rows], return_index=True, return_inverse=True)
        folds[rows] = (np.argsort(np.argsort(first)) % count)[sets]
        if self.has_classes:  # a class that lies in one fold would be missing from its training
            classes = np.unique(np.column_stack([self.groups[rows], folds[rows]]), axis=0)[:, 0]
            folds[rows[np.bincount(classes)[self.groups[rows]] < 2]] = -1
        held = folds >= 0
        folds[held] = np.unique(folds[held], return_inverse=True)[1]
        return folds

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

    def log_loss(self, losses: np.ndarray) -> float:
        """Of all those rows together, up to a constant."""
        return losses.sum()

    @abstractmethod
    def label_shift(
        self,
        held_out: Self,
        predictions: np.ndarray,
        unlabelled: Callable[[], np.ndarray] | None,
        by_features: float = 0.0,
    ) -> LabelShift:
        """How all rows differ from the labelled ones, if stated, or if `unlabelled` predicts it.

        `by_features` is the evidence, a label, that the rows were picked by their features instead.
        """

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

    def calibrated(self, held_out: HeldOut, accept: AcceptSettings) -> Self:
        """With what the decision learns from held-out rows, such as thresholds."""
        return self

    def humbled(self, audit: HeldOut) -> Self:
        """Return this with the confidence that an audit supports, if the decision holds one."""
        return self

    @abstractmethod
    def decide(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value, and the confidence in it."""

    def outcome(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        """As `decide`, for the predictions of these very rows: a given value is not rounded."""
        return self.decide(predictions)

    def bounds(self, predictions: Scores, values: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of an interval around each decided value, if there is one."""
        return {}

    def right(self, values: np.ndarray) -> np.ndarray:
        """Whether each decided value agrees with the row's label."""
        return values == self.values

    def distance(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Between two predictions of each row."""
        return np.abs(one - other).sum(axis=1) / 2

    @abstractmethod
    def unsure(self, predictions: Array) -> Array:
        """The same decisions with next to no confidence."""

    def extrapolated(self, predictions: Array) -> Array:
        """Lower the confidence of predictions for rows that the labels do not cover."""
        return (predictions + self.unsure(predictions)) / 2

    @abstractmethod
    def vote(self, neighbours: np.ndarray) -> np.ndarray:
        """A prediction from each line of labelled rows."""

    @abstractmethod
    def suspicion(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From 0 to 1, how firmly each row's prediction contradicts its label; and the suspects."""

    def chance(self, predictions: np.ndarray) -> np.ndarray:
        """That each row's label is right."""
        return np.exp(-self.losses(predictions))

    # Metrics and output

    def headline(self, predictions: np.ndarray) -> float:
        """Return `measure` for these rows, which are all labelled."""
        return float(self.right(self.decide(Scores(predictions, self.width))[0]).mean())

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

    def for_review(self, values: np.ndarray) -> list[Any]:
        """Class numbers, or else the text of each value's cell."""
        return values.tolist()

    def likeliest(self, predictions: Scores, count: int) -> list[list[tuple[int, float]]]:
        """The numbers of each row's likeliest classes or labels, with their probabilities."""
        return predictions.pairs(count)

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
