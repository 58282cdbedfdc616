"""One class a row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from mdrl_scale.backend.arrays import Array, placed_like, row_sums
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.base import LabelShift, Target
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.multiclass import metrics
from mdrl_scale.targets.multiclass.blend import SoftmaxBlend, fit_blend
from mdrl_scale.targets.multiclass.pseudo_labels import confident_labels
from mdrl_scale.targets.multiclass.shares import (
    estimate_shift,
    reweigh,
    stated_costs,
    stated_shares,
)
from mdrl_scale.targets.scores import Scores

_NOISY = 0.05  # share of random labels from which any is left out
_SOFTENING = 6  # held-out labels, with which a blend's log odds are halved
_SUSPECT = 0.9  # the likeliest class's part of what it and the label have together
_DOUBT = 0.45  # of a prediction for a row that the labels do not cover
_LIKELIEST = 3  # classes in scores.parquet


@dataclass(frozen=True, eq=False)
class Multiclass(Target):
    """A value is a class number, and a prediction is a probability for each class."""

    name = "multiclass"
    measure = "accuracy"
    UNLABELLED = -1

    classes: np.ndarray  # sorted, in the user's spelling and type
    shares: np.ndarray | None = None  # of each class in all rows; None if they are to be estimated
    mean_prediction: np.ndarray | None = None  # over the unlabelled rows, once there is one
    costs: np.ndarray | None = None  # of missing a row of each class; None if they are equal

    def with_shares(self, setting: str | Mapping[str, float]) -> Self:
        """With the shares that the setting `class_shares` states."""
        if isinstance(setting, Mapping):
            return replace(self, shares=stated_shares(setting, self.classes))
        return replace(self, shares=self._label_shares if setting == "labels" else None)

    @property
    def width(self) -> int:
        return len(self.classes)

    @property
    def labelled(self) -> np.ndarray:
        return self.values >= 0

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.values[self.labelled], minlength=self.width)

    @property
    def key(self) -> tuple[object, ...]:
        return self.values, self.shares

    @property
    def groups(self) -> np.ndarray:
        return self.values

    @property
    def group_names(self) -> list[str]:
        return [str(name) for name in self.classes]

    def right_hand_side(self, columns: range | None = None) -> np.ndarray:
        return self.values[self.labelled, None] == np.array(columns or range(self.width))

    def pseudo_labels(self, predictions: Scores, ranks: Ranks, share: float) -> Self:
        return replace(self, values=confident_labels(predictions, self.values, ranks, share))

    @staticmethod
    def centre(scores: Array) -> Array:
        return scores - row_sums(scores) / scores.shape[1]

    def fit_blend(
        self, scores: np.ndarray, prior_weights: np.ndarray, biased: bool
    ) -> SoftmaxBlend:
        return fit_blend(scores, self.values, prior_weights, biased=biased)

    def load_blend(self, state: Bundle) -> SoftmaxBlend:
        return SoftmaxBlend.from_state(state)

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        return -np.log(self._own(predictions))

    def label_shift(
        self,
        held_out: Self,
        predictions: np.ndarray,
        unlabelled: Callable[[], np.ndarray] | None,
        by_features: float = 0.0,
    ) -> LabelShift:
        shares = self._label_shares if self.shares is None else self.shares
        shift = LabelShift(shares / self._label_shares, shares)
        if unlabelled is None:
            return shift
        if self.shares is None:
            shift = estimate_shift(
                predictions, held_out.values, unlabelled(), self.counts, by_features
            )
        count = len(held_out)
        return replace(shift, power=count / (count + _SOFTENING) if count else 1)

    def held_out(self, rows: np.ndarray, predictions: np.ndarray, shift: LabelShift) -> HeldOut:
        return HeldOut(rows, reweigh(predictions, shift.ratio, shift.power), shift.shares)

    def weights(self, shares: np.ndarray) -> np.ndarray:
        weights = (shares / np.maximum(self.counts, 1))[self.values]
        return weights / weights.sum()

    def likely_wrong(self, held_out: Self, losses: np.ndarray, blend: Any) -> np.ndarray:
        """Where many labels are wrong, those that noise explains far better than the model does."""
        by_noise = blend.noise / self.width / np.exp(-losses)
        wrong = (by_noise > 0.7) & (blend.noise > _NOISY)
        spared = held_out.take(wrong).counts > self.counts / 2
        return wrong & ~spared[held_out.values]

    def deciding(
        self,
        objective: str | None,
        costs: Mapping[str, float] | None,
        mean_prediction: np.ndarray | None = None,
    ) -> Self:
        """A balanced decision divides by the mean prediction, which is as blurred as each row's."""
        mean = self.mean_prediction if mean_prediction is None else mean_prediction
        weights = stated_costs(costs or {}, self.classes)
        if objective == "balanced":
            weights = weights / (self._label_shares if mean is None else mean).clip(1e-9)
        return replace(self, mean_prediction=mean, costs=weights if np.ptp(weights) else None)

    def decide(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        return predictions.best(self.costs)

    def unsure(self, predictions: Array) -> Array:
        return 0.1 * predictions + 0.9 / self.width

    def extrapolated(self, predictions: Array) -> Array:
        """Move towards the odds at which every class is as good a choice, so no label changes."""
        neutral = np.ones(self.width) if self.costs is None else 1 / self.costs
        neutral = placed_like((neutral / neutral.sum()).astype(np.float32), predictions)
        return (1 - _DOUBT) * predictions + _DOUBT * neutral

    def vote(self, neighbours: np.ndarray) -> np.ndarray:
        votes = np.full((len(neighbours), self.width), 0.5 / self.width, np.float32)
        np.add.at(votes, (np.arange(len(votes))[:, None], self.values[neighbours]), 1)
        return votes / votes.sum(axis=1, keepdims=True)

    def suspicion(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A label that is likelier than a blind guess is a near miss, and no slip."""
        best, own = predictions.max(axis=1, initial=0), self._own(predictions)
        scores = best / (best + own)
        return scores, (scores >= _SUSPECT) & (own < 1 / self.width)

    def marks(self, scores: np.ndarray, losses: np.ndarray) -> Bundle:
        right = scores.argmax(axis=1) == self.values
        return {"accuracy": float(right.mean()), "log_loss": float(losses.mean())}

    def facts(self) -> Bundle:
        return {"classes": self.group_names, "labels_per_class": self.counts.tolist()}

    def metrics(
        self,
        predictions: Scores,
        sources: dict[str, np.ndarray],
        held_out: HeldOut,
        truth: np.ndarray | None,
        job: Job,
    ) -> Bundle:
        return metrics.measure(self, self.costs, predictions, sources, held_out, truth, job)

    def as_given(self, values: np.ndarray) -> pa.Array:
        return pa.array(self.classes).take(np.ascontiguousarray(values))

    def score_columns(self, predictions: Scores) -> dict[str, pa.Array]:
        columns = {}
        codes, probabilities = predictions.top(_LIKELIEST)
        for place in range(codes.shape[1]):
            columns[f"label_{place + 1}"] = self.as_given(codes[:, place])
            columns[f"probability_{place + 1}"] = pa.array(probabilities[:, place].copy())
        return columns

    def state(self) -> Bundle:
        classes = self.classes.tolist() if self.classes.dtype == object else self.classes
        decision = {"mean_prediction": self.mean_prediction, "costs": self.costs}
        return {"name": self.name, "values": self.values, "classes": classes, **decision}

    @classmethod
    def from_state(cls, state: Bundle) -> Self:
        names = state["classes"]
        classes = np.array(names, object) if isinstance(names, list) else names
        return cls(state["values"], classes, None, state["mean_prediction"], state["costs"])

    @property
    def _label_shares(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    def _own(self, predictions: np.ndarray) -> np.ndarray:
        """The probability of each row's own label, kept above 0."""
        return np.maximum(predictions[np.arange(len(self)), self.values], 1e-12)
