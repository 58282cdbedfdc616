"""Any number of labels a row."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pyarrow as pa

from mdrl_scale.backend.arrays import Array, constant_like
from mdrl_scale.config import AcceptSettings
from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.labels.reading.spellings import join_tags
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.columnwise import FEWEST_OPEN, Columnwise
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.multiclass.shares import stated_costs
from mdrl_scale.targets.multilabel.blend import SigmoidBlend, fit_blend
from mdrl_scale.targets.multilabel.confidence import UNSCALED, fit_scaling, scaled
from mdrl_scale.targets.multilabel.thresholds import half_f1, tuned_thresholds
from mdrl_scale.targets.scores import Scores

PREFIX = "probability_"  # of a label's column in scores.parquet
_UNTUNED = 0.3  # the threshold, before any label is held out
_SUSPECT = 0.95


@dataclass(frozen=True, eq=False)
class Multilabel(Columnwise):
    """A value is a line of 1, 0, and -1 for unknown. A prediction is each label's probability."""

    name = "multilabel"
    measure = "micro_f1"
    UNLABELLED = -1
    trusts_models = False

    classes: np.ndarray  # the labels' names
    shares: np.ndarray  # of the known cells that say yes, kept away from 0 and 1
    tuned: np.ndarray | None = None  # the thresholds for micro-F1, and under them for macro-F1
    balanced: bool = False
    costs: np.ndarray | None = None  # of missing each label
    scaling: tuple[float, float] = UNSCALED  # of a row's confidence

    @classmethod
    def of(cls, values: np.ndarray, classes: np.ndarray) -> Self:
        known = (values >= 0).sum(axis=0)
        shares = ((values == 1).sum(axis=0) + 0.5) / (known + 1)
        return cls(values, len(values) - known < FEWEST_OPEN, classes, shares)

    @property
    def width(self) -> int:
        return len(self.classes)

    @property
    def known(self) -> np.ndarray:
        return self.values >= 0

    @property
    def stage_key(self) -> object:
        return self.name, self.values, self.shares, self.nearly_all_known

    def groups_of(self, values: np.ndarray) -> np.ndarray:
        """A row's rarest label. The last group has none."""
        order = np.append(np.argsort(self.shares, kind="stable"), self.width)
        has = np.pad(values == 1, ((0, 0), (0, 1)), constant_values=True)
        return order[has[:, order].argmax(axis=1)]

    @property
    def group_names(self) -> list[str]:
        return [*map(str, self.classes), "(no label)"]

    @property
    def gaps(self) -> Gaps:
        """Jaccard's distance, over the labels that are known of both rows."""

        def between(rows: np.ndarray) -> np.ndarray:
            yes, known = ((self.values[rows] >= least).astype(np.float32) for least in (1, 0))
            both, one = yes @ yes.swapaxes(-1, -2), yes @ known.swapaxes(-1, -2)
            either = one + one.swapaxes(-1, -2) - both
            strangers = known @ known.swapaxes(-1, -2) == 0
            return (either - both) / np.maximum(either, 1) + strangers / np.float32(2)

        return between

    def parts(self) -> list[tuple[np.ndarray, Self]]:
        known = self.known[self.labelled]
        if known.all():
            return [(np.arange(self.width), self)]
        part_of = np.unique(np.packbits(known, axis=0), axis=1, return_inverse=True)[1].ravel()
        parts = (np.flatnonzero(part_of == part) for part in range(part_of.max() + 1))
        return [(own, self.of(self.values[:, own], self.classes[own])) for own in parts]

    def right_hand_side(self, columns: range | None = None) -> np.ndarray:
        return self.values[self.labelled][:, columns or slice(None)] == 1

    def with_given(self, predictions: np.ndarray) -> np.ndarray:
        return np.where(self.known, self.values, predictions).astype(np.float32)

    def fit_blend(
        self, scores: np.ndarray, prior_weights: np.ndarray, biased: bool
    ) -> SigmoidBlend:
        return fit_blend(scores, self.values, prior_weights, self.shares)

    def load_blend(self, state: Bundle) -> SigmoidBlend:
        return SigmoidBlend(**state["blend"])

    def losses(self, predictions: np.ndarray) -> np.ndarray:
        return -np.log(self._own(predictions)).sum(axis=1)

    def deciding(
        self,
        objective: str | None,
        costs: Mapping[str, float] | None,
        mean_prediction: np.ndarray | None = None,
    ) -> Self:
        weights = stated_costs(costs, self.classes) if costs else None
        return replace(self, balanced=objective == "balanced", costs=weights)

    def calibrated(self, held_out: HeldOut, accept: AcceptSettings) -> Self:
        """An audit has no say in it, or it could not judge the result."""
        p, labels = held_out.predictions, self.take(held_out.rows).untuned(held_out.predictions)
        tuned = np.array([tuned_thresholds(p, labels.values, on) for on in (False, True)])
        chosen = p >= labels.thresholds
        products = np.where(labels.known, np.where(chosen, p, 1 - p), 1).prod(axis=1)
        return replace(self, tuned=tuned, scaling=fit_scaling(products, labels.right(chosen)))

    def untuned(self, predictions: np.ndarray) -> Self:
        """With the thresholds that the probabilities themselves call for."""
        p = predictions
        return replace(self, tuned=np.array([half_f1(p, p, on) for on in (False, True)]).clip(0.01))

    @property
    def thresholds(self) -> np.ndarray:
        """A label that costs c times as much to miss is given at 1/c of the odds."""
        plain = (
            np.full(self.width, _UNTUNED) if self.tuned is None else self.tuned[int(self.balanced)]
        )
        return plain if self.costs is None else plain / (plain + self.costs * (1 - plain))

    def decide(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        """The confidence is the chance that every answer of the row is right."""
        p = predictions.values
        chosen = p >= self.thresholds
        return chosen.astype(np.int8), scaled(np.where(chosen, p, 1 - p).prod(axis=1), self.scaling)

    def right(self, values: np.ndarray) -> np.ndarray:
        return ((values == self.values) | ~self.known).all(axis=1) & self.labelled

    def unsure(self, predictions: Array) -> Array:
        return (predictions + constant_like(self.shares, predictions)) / 2

    def vote(self, neighbours: np.ndarray) -> np.ndarray:
        yes, known = (sum(self.values[one] >= least for one in neighbours.T) for least in (1, 0))
        return ((yes + self.shares) / (known + 1)).astype(np.float32)

    def suspicion(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of a row's most doubtful cell. A rare answer is unlikely anywhere, so that is no sign."""
        own = self._own(predictions)
        scores = (1 - own / self._own(self.shares)).max(axis=1, initial=0)
        return scores, scores >= _SUSPECT

    def marks(self, scores: np.ndarray, losses: np.ndarray) -> Bundle:
        own = replace(self, balanced=False, costs=None).untuned(scores)
        return {self.measure: own.headline(scores), "loss": float(losses.mean())}

    def headline(self, predictions: np.ndarray) -> float:
        found, actual, guessed = self._totals(predictions).sum(axis=1)
        return float(2 * found / max(actual + guessed, 1))

    def measures(self, predictions: np.ndarray) -> Bundle:
        """The means are over the labels that some row has."""
        found, actual, guessed = self._totals(predictions)
        seen = np.flatnonzero(actual).tolist()
        precisions = [self._average_precision(predictions, label) for label in seen]
        f1 = 2 * found[seen] / (actual + guessed)[seen]
        whole = self.right(predictions >= self.thresholds)[self.complete]
        return {
            "micro_f1": self.headline(predictions),
            "macro_f1": float(f1.mean()) if len(seen) else None,
            "mean_average_precision": float(np.mean(precisions)) if len(seen) else None,
            "exact_match": float(whole.mean()) if len(whole) else None,
        }

    def details(self, predictions: Scores, labels: Self, judged: HeldOut, job: Job) -> Bundle:
        local = self.take(job.ranks.local_rows(len(self)))
        found, actual, guessed = labels._totals(judged.predictions).tolist()
        predicted = job.ranks.sum((self.decide(predictions)[0] & ~local.known).sum(axis=0))
        given, thresholds = (self.values == 1).sum(axis=0), self.thresholds
        per_label = [
            {
                "class": str(name),
                "labelled": int(given[label]),
                "predicted": int(predicted[label]),
                "precision": found[label] / guessed[label] if guessed[label] else None,
                "recall": found[label] / actual[label] if actual[label] else None,
                "threshold": float(thresholds[label]),
            }
            for label, name in enumerate(self.classes)
        ]
        # The best constant answer is some number of the commonest labels.
        order, known = np.argsort(-self.shares), labels.known.sum(axis=0)
        f1 = (
            2 * np.cumsum(np.array(actual)[order]) / (np.cumsum(known[order]) + sum(actual)).clip(1)
        )
        return {"baselines": {"constant": float(f1.max())}, "per_class": per_label}

    def facts(self) -> Bundle:
        return {**super().facts(), "classes": self.group_names[:-1]}

    def as_given(self, values: np.ndarray) -> pa.Array:
        chosen = values == 1
        names = pa.array(self.classes).take(np.nonzero(chosen)[1])
        return pa.ListArray.from_arrays(np.append(0, np.cumsum(chosen.sum(axis=1))), names)

    def for_review(self, values: np.ndarray) -> list[str]:
        return [join_tags(tags) for tags in self.as_given(values).to_pylist()]

    def score_columns(self, predictions: Scores) -> dict[str, pa.Array]:
        columns = zip(self.classes, np.ascontiguousarray(predictions.values.T), strict=True)
        return {f"{PREFIX}{name}": pa.array(cells) for name, cells in columns}

    def state(self) -> Bundle:
        return {"name": self.name, **{one.name: getattr(self, one.name) for one in fields(self)}}

    @classmethod
    def from_state(cls, state: Bundle) -> Self:
        return cls(**{name: value for name, value in state.items() if name != "name"})

    def _own(self, predictions: np.ndarray) -> np.ndarray:
        """The probability of each cell's own answer, and 1 where it has none."""
        own = np.where(self.values == 1, predictions, 1 - predictions)
        return np.where(self.known, own.clip(1e-12), 1)

    def _totals(self, predictions: np.ndarray) -> np.ndarray:
        """By label: the known cells that are found, that say yes, and that are given it."""
        yes, chosen = self.values == 1, (predictions >= self.thresholds) & self.known
        return np.array([cells.sum(axis=0) for cells in (yes & chosen, yes, chosen)])

    def _average_precision(self, predictions: np.ndarray, label: int) -> float:
        from sklearn.metrics import average_precision_score

        rows = self.values[:, label] >= 0
        return average_precision_score(self.values[rows, label], predictions[rows, label])
