"""The interfaces of a target's parts.

A row's label is a *value*. A method gives each row *scores*, and a `Blend` turns the scores of
several methods into a *prediction*, such as a probability for each class. A `Decision` turns the
prediction into a value and a confidence.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from mdrl_scale.backend.arrays import Array
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import AcceptSettings
from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.scores import Scores

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels
    from mdrl_scale.targets.scalers import Scaler


class Stored:
    """A dataclass whose fields are saved with a model, apart from the encoding that it reads."""

    def state(self) -> Bundle:
        return {name: getattr(self, name) for name in self._stored()}

    @classmethod
    def from_state(cls, state: Bundle, **others: Any) -> Self:
        return cls(**{name: state[name] for name in cls._stored()} | others)

    @classmethod
    def _stored(cls) -> list[str]:
        return [one.name for one in fields(cls) if one.name != "encoding"]  # type: ignore[arg-type]


class Encoding(Stored, ABC):
    """How values are held in an array, and how methods see them.

    A *stratum* is a set of similar values: a class, a row's rarest tag, or a range of numbers.
    Folds and batches take rows from each.
    """

    unlabelled: ClassVar[float]  # the value of a row with no label
    one_hot: ClassVar[bool] = False  # a row is in exactly one column, so its scores compete

    classes: np.ndarray

    @property
    def width(self) -> int:
        """The number of columns of a prediction."""
        return len(self.classes)

    @property
    def score_width(self) -> int:
        """The number of columns that a method scores."""
        return self.width

    @abstractmethod
    def known(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the cells that hold an answer, with a row for each value."""

    @abstractmethod
    def key(self, values: np.ndarray) -> object:
        """Return what stands for these values in the key of a stage."""

    @abstractmethod
    def strata(self, values: np.ndarray) -> np.ndarray:
        """Return the number of each known value's stratum."""

    @property
    @abstractmethod
    def stratum_names(self) -> list[str]: ...

    @abstractmethod
    def right_hand_side(self, values: np.ndarray, columns: range | None = None) -> np.ndarray:
        """Return the scores that methods should fit for these known values, such as one-hot."""

    def certain(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the predictions of labelled rows, with each known cell set to its label."""
        return self.right_hand_side(values).astype(np.float32)

    def gaps(self, values: np.ndarray) -> Gaps | None:
        """Return a function for the distances between rows' labels, or None to use strata."""
        return None

    def parts(self, labels: Labels) -> list[tuple[np.ndarray, Labels]]:
        """Split the scored columns into sets known for the same rows, each with its labels."""
        return [(np.arange(self.score_width), labels)]


@dataclass(frozen=True)
class LabelShift:
    """How the unlabelled rows differ from the labelled ones."""

    ratio: np.ndarray  # by which each column's prediction is multiplied
    shares: np.ndarray  # of each column among the unlabelled rows
    power: float = 1  # below 1, it softens predictions that rest on few labels
    picked: bool = False  # the labelled rows seem to have been picked by their features


@dataclass(frozen=True)
class Blend(ABC):
    """A fitted link: weights for the members' scaled scores, and a map from their sum."""

    weights: np.ndarray

    def predict(self, scores: Iterable[Array]) -> Array:
        """Return the predictions, from a (rows, width) array of scores for each weight."""
        weighted = (float(w) * part for w, part in zip(self.weights, scores, strict=True))
        return self.link(sum(weighted))

    @abstractmethod
    def link(self, total: Array) -> Array:
        """Return the predictions for a weighted sum of scores, on the same device."""

    def shifted(self, shift: LabelShift) -> Self:
        """Return the blend for rows that differ from the labelled ones by `shift`."""
        return self

    def state(self) -> Bundle:
        return {"blend": dict(vars(self))}

    @classmethod
    def from_state(cls, state: Bundle) -> Self:
        return cls(**state["blend"])


class Link(ABC):
    """Turns scores into predictions, and has the losses of the blend and of the student."""

    scaler: ClassVar[type[Scaler]]
    blend: ClassVar[type[Blend]]
    most_regret: ClassVar[float] = 0.002  # the mean of `regrets` that the student may cost

    @property
    def usual_sharpness(self) -> float:
        """The sum of a blend's weights, before any label is seen."""
        return 1.0

    @abstractmethod
    def fit_blend(
        self, scores: np.ndarray, values: np.ndarray, prior_weights: np.ndarray, biased: bool
    ) -> Blend:
        """Fit to (members, rows, width) held-out scores. Without `biased`, fit only their scale."""

    @abstractmethod
    def losses(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return each row's loss, whose sum `fit_blend` minimises."""

    def log_loss(self, losses: np.ndarray) -> float:
        """Return the negative log likelihood of all those rows, up to a constant."""
        return losses.sum()

    def likely_wrong(
        self, labels: Labels, held_out: Labels, losses: np.ndarray, blend: Any
    ) -> np.ndarray:
        """Return a mask of the held-out labels that should not teach.

        By default there are none: an unusual label may be right, and the review lists it.
        """
        return np.zeros(len(held_out), bool)

    @abstractmethod
    def suspicion(
        self, values: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return how firmly each prediction contradicts its label (0 to 1), and the suspects."""

    @abstractmethod
    def vote(self, values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """Predict each row from its `neighbours`, which are indices into `values`."""

    @abstractmethod
    def unsure(self, predictions: Array) -> Array:
        """Return the predictions with their confidence lowered to that of a guess."""

    def distance(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Return how far apart two predictions of each row are."""
        return np.abs(one - other).sum(axis=1) / 2

    def teaches(self, teacher: Array) -> Array:
        """Return a mask of the teacher's rows that the student learns from, and is judged on."""
        return np.ones(len(teacher), bool)

    @abstractmethod
    def student_predictions(self, outputs: Array) -> Array:
        """Return the predictions that a student network's outputs stand for."""

    @abstractmethod
    def student_outputs(self, predictions: np.ndarray) -> np.ndarray:
        """Invert `student_predictions`. The outputs are finite, even for a certain prediction."""

    @abstractmethod
    def student_loss(self, outputs: Any, teacher: Any, weights: Any) -> Any:
        """Return the summed loss of a batch of tensors. `weights` is a column, one for each row."""

    def gauge(self, teacher: np.ndarray) -> Bundle:
        """Return the fields with which `sureness` and `regrets` best suit these predictions.

        A student keeps them, as its bar holds for no others.
        """
        return {}

    def gauged(self, gauge: Bundle) -> Self:
        return replace(self, **gauge)  # type: ignore[type-var]

    @abstractmethod
    def sureness(self, predictions: Array) -> Array:
        """Return a number from 0 to 1 for each row, by which the student's surest are picked."""

    @abstractmethod
    def regrets(self, student: np.ndarray, teacher: np.ndarray) -> np.ndarray:
        """Return what each row loses by the student's prediction, if the teacher's is true."""


class Shares(ABC):
    """Estimates and corrects the label shift between the labelled rows and all rows."""

    is_estimated: bool = False

    @property
    def key(self) -> tuple[object, ...]:
        """What these settings add to the key of the `choose` stage."""
        return ()

    @abstractmethod
    def as_set(self, setting: str | Mapping[str, float], labels: Labels) -> Self:
        """Return a copy that follows the setting `class_shares`."""

    @abstractmethod
    def shift(
        self,
        labels: Labels,
        held_out: Labels,
        predictions: np.ndarray,
        unlabelled: Callable[[], np.ndarray] | None,
        by_features: float = 0.0,
    ) -> LabelShift:
        """Return how all rows differ from the labelled ones, as stated or as `unlabelled` predicts.

        `by_features` is the evidence, for each label, that the rows were picked by their features.
        """

    def shifted(self, predictions: np.ndarray, shift: LabelShift) -> np.ndarray:
        """Apply the shift to predictions that were made without it."""
        return predictions

    @abstractmethod
    def weights(self, labels: Labels, shares: np.ndarray) -> np.ndarray:
        """Return row weights that sum to 1, under which the labels have these `shares`."""


class Decision(Stored, ABC):
    """Turns a prediction into a value, and the confidence in it."""

    costs: np.ndarray | None = None  # of missing each class or tag; None if they are equal

    @abstractmethod
    def as_set(
        self,
        objective: str | None,
        costs: Mapping[str, float] | None,
        mean_prediction: np.ndarray | None = None,
    ) -> Self:
        """Return a copy that follows these settings. With no `mean_prediction`, its own stays."""

    def calibrated(self, labels: Labels, held_out: HeldOut, accept: AcceptSettings) -> Self:
        """Return a copy whose thresholds or intervals are fitted to held-out rows."""
        return self

    def humbled(self, labels: Labels, audit: HeldOut) -> Self:
        """Return a copy that is no more confident than an audit supports."""
        return self

    def untuned(self, predictions: np.ndarray) -> Self:
        """Return a copy that is not fitted to held-out labels, so that they can judge it fairly."""
        return self

    @abstractmethod
    def decide(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's value, and the confidence in it."""

    def likeliest(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's likeliest value and its confidence, whatever mistakes cost."""
        return self.decide(predictions)

    def outcome(self, given: Labels, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Return what `decide` does, but with each `given` label exactly as it was read."""
        return self.decide(predictions)

    def bounds(self, predictions: Scores, values: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns of an interval around each decided value, if there is one."""
        return {}

    def right(self, given: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """Return whether each decided value agrees with the given one."""
        return decided == given

    def chance(self, labels: Labels, predictions: np.ndarray) -> np.ndarray:
        """Return the chance, by the predictions, that each row's label is right."""
        return np.exp(-labels.losses(predictions))

    @abstractmethod
    def extrapolated(self, predictions: Array) -> Array:
        """Lower the confidence of predictions for rows that the labels do not cover."""

    def confident(
        self, labels: Labels, predictions: Scores, ranks: Ranks, share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A collective: return the surest unlabelled rows and their values, from local predictions.

        Each stratum gives the same `share`, so that easy ones do not crowd out the rest.
        """
        guesses, confidence = map(ranks.concatenate, self.decide(predictions))
        strata = np.where(labels.labelled, -1, labels.target.encoding.strata(guesses))
        picked = [np.empty(0, np.int64)]
        for stratum in np.flatnonzero(labels.counts):
            rows = np.flatnonzero(strata == stratum)
            order = np.argsort(-confidence[rows], kind="stable")
            picked.append(rows[order[: round(share * len(rows))]])
        rows = np.concatenate(picked)
        return rows, guesses[rows]

    def facts(self) -> Bundle:
        """Return what the `metrics.json` of new rows says of the decision."""
        return {}


class Measures(ABC):
    """The metrics of a target. A method's `labels` are all known, unless it says otherwise."""

    name: ClassVar[str]  # of the main measure. It is at most 1, and higher is better
    lowest: ClassVar[float] = 0  # that measure, on rows where the model fails outright

    @abstractmethod
    def headline(self, labels: Labels, predictions: np.ndarray) -> float:
        """Return the main measure."""

    @abstractmethod
    def of_candidate(self, labels: Labels, predictions: np.ndarray, losses: np.ndarray) -> Bundle:
        """Return the main measure and the mean loss of a candidate or a round, by name."""

    @abstractmethod
    def of_run(
        self,
        labels: Labels,
        predictions: Scores,
        sources: dict[str, np.ndarray],
        held_out: HeldOut,
        truth: np.ndarray | None,
        job: Job,
    ) -> Bundle:
        """A collective: return the estimate and the score on `truth`, and warn where it is weak.

        `labels` are those of all rows. `sources` marks the local "predicted" and "unreached" ones.
        """

    @abstractmethod
    def where_uncovered(self, metrics: Bundle, confidence: float) -> float:
        """Guess the main measure on rows that no label covers, from their mean `confidence`."""

    @abstractmethod
    def quotas(self, full: Labels, counts: list[int]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """For `task=evaluate`, return each row's stratum, and how many to show of each by count."""

    @abstractmethod
    def of_draw(self, shown: Labels, full: Labels, predictions: Scores, job: Job) -> float:
        """A collective: return the main measure on the labels of `full` that were not `shown`."""


class Display(ABC):
    """How values and predictions are written in tables, in the review and in explanations."""

    unknown_means: ClassVar[str] = "are unlike those that the model knows"  # said of some rows
    draw_size: ClassVar[str] = "{labels:>6,} labels: {measure} "  # in a line of `task=evaluate`

    @abstractmethod
    def as_given(self, values: np.ndarray) -> pa.Array:
        """Return the values in the user's own spelling and type."""

    @abstractmethod
    def as_array(self, values: np.ndarray) -> np.ndarray:
        """Return the values as scikit-learn's estimators give them."""

    @abstractmethod
    def score_columns(self, predictions: Scores, decision: Decision) -> dict[str, pa.Array]:
        """Return the columns of `scores.parquet`."""

    @abstractmethod
    def facts(self, labels: Labels) -> Bundle:
        """Return what `metrics.json` says of the labels."""

    def tally(self, labels: Labels) -> np.ndarray:
        """Return how many rows have each class or tag, or lie in each range of numbers."""
        return labels.counts

    @abstractmethod
    def for_review(self, values: np.ndarray, decision: Decision) -> list[Any]:
        """Return the values as the review holds them: class numbers, or else each cell's text."""

    def review_column(self, cells: list[Any]) -> pa.Array:
        """Return a column of `review.csv`, from what `for_review` gave."""
        return pa.array(cells, pa.string())

    def likeliest(self, predictions: Scores, count: int) -> list[list[tuple[int, float]]]:
        """Return the numbers of each row's likeliest classes or tags, with their probabilities."""
        return predictions.pairs(count)

    def value_range(self, labels: Labels) -> list[float] | None:
        """Return the least and greatest label, if an answer beyond them is likely a typo."""
        return None

    @abstractmethod
    def named_scores(self, cells: dict[str, pa.Scalar]) -> dict[str, float]:
        """Return a row of `scores.parquet` as `explanation.json` has it."""

    def label_by_scores(self, scores: dict[str, float]) -> str | None:
        """Return the likeliest label by a row's `named_scores`, if they alone tell it."""
        return None

    @abstractmethod
    def explained(self, label: str, scores: dict[str, float]) -> str:
        """Say in a line what a row got, from its label and its `named_scores`."""

    def rounded(self, label: str) -> str:
        """Return a label as short as a line of text needs it."""
        return label
