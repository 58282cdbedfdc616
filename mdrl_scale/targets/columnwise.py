"""What several labels a row and numbers have in common: each column of scores stands alone.

No shift of the labels' shares is estimated.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from mdrl_scale.backend.arrays import Array
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.data.rows import draw_among
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.base import Blend, LabelShift, Target
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.scores import Scores

FEWEST_OPEN = 100  # rows with no label, from which they alone set the scale of a column's scores
_CLEAR_EVIDENCE = 3  # in log likelihood, that rows were picked by their features
_SCORED_VALUES = 5_000_000
_RESAMPLES, _RESAMPLED_VALUES = 200, 200_000
_FEWEST_RESAMPLED, _WIDE = 10, 0.25


@dataclass(frozen=True, eq=False)
class Columnwise(Target):
    has_classes = False
    trusts_models: ClassVar[bool]  # to score in the units of the right-hand side

    nearly_all_known: np.ndarray  # for each column of scores, when the labels were read

    @property
    @abstractmethod
    def known(self) -> np.ndarray:
        """A mask of (rows, score_width)."""

    @abstractmethod
    def groups_of(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def measures(self, predictions: np.ndarray) -> Bundle:
        """How well these labels are predicted. `measure` is among them."""

    @abstractmethod
    def details(self, predictions: Scores, labels: Self, judged: HeldOut, job: Job) -> Bundle:
        """A collective: the rest of `metrics.json`, with the `baselines`. `labels` are judged."""

    def untuned(self, predictions: np.ndarray) -> Self:
        """With a decision that was not fitted to these labels, and so does not flatter them."""
        return self

    @staticmethod
    def for_blend(scaled: Array) -> Array:
        """From one member's scaled scores, the `width` columns that the blend sums."""
        return scaled

    @cached_property
    def labelled(self) -> np.ndarray:
        return np.asarray(self.known.any(axis=1))

    @property
    def complete(self) -> np.ndarray:
        return np.asarray(self.known.all(axis=1))

    @cached_property
    def groups(self) -> np.ndarray:
        groups = np.full(len(self), -1, np.int32)
        groups[self.labelled] = self.groups_of(self.values[self.labelled])
        return groups

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.groups[self.labelled], minlength=len(self.group_names))

    @property
    def key(self) -> tuple[object, ...]:
        return (self.stage_key,)

    @staticmethod
    def centre(scores: Array) -> Array:
        return scores

    def pseudo_labels(self, predictions: Scores, ranks: Ranks, share: float) -> Self:
        """A share of each group that has labels, so that easy ones do not crowd out the rest."""
        guesses, confidence = map(ranks.concatenate, self.decide(predictions))
        groups, values = np.where(self.labelled, -1, self.groups_of(guesses)), self.values.copy()
        for group in np.flatnonzero(self.counts):
            rows = np.flatnonzero(groups == group)
            rows = rows[np.argsort(-confidence[rows], kind="stable")[: round(share * len(rows))]]
            values[rows] = guesses[rows]
        return replace(self, values=values)

    def label_shift(
        self,
        held_out: Self,
        predictions: np.ndarray,
        unlabelled: Callable[[], np.ndarray] | None,
        by_features: float = 0.0,
    ) -> LabelShift:
        picked = by_features * len(held_out) > _CLEAR_EVIDENCE
        return LabelShift(np.ones(self.width), self.counts / self.counts.sum(), picked=picked)

    def held_out(self, rows: np.ndarray, predictions: np.ndarray, shift: LabelShift) -> HeldOut:
        return HeldOut(rows, predictions, shift.shares)

    def weights(self, shares: np.ndarray) -> np.ndarray:
        return np.full(len(self), 1 / max(len(self), 1))

    def likely_wrong(self, held_out: Self, losses: np.ndarray, blend: Blend) -> np.ndarray:
        """None: an unusual label may well be right. The review lists the doubtful ones."""
        return np.zeros(len(held_out), bool)

    def marks(self, scores: np.ndarray, losses: np.ndarray) -> Bundle:
        return {self.measure: self.headline(scores), "loss": float(losses.mean())}

    def facts(self) -> Bundle:
        return {"target": self.name, "labels": int(self.labelled.sum()), "groups": self.group_names}

    def metrics(
        self,
        predictions: Scores,
        sources: dict[str, np.ndarray],
        held_out: HeldOut,
        truth: np.ndarray | None,
        job: Job,
    ) -> Bundle:
        judged = held_out.best_judges()
        labels = self.take(judged.rows)
        if judged is held_out:
            labels = labels.untuned(judged.predictions)
        found = {f"estimated_{k}": v for k, v in labels.measures(judged.predictions).items()}
        found.pop("estimated_interval_coverage", None)  # these very rows set the interval
        found[f"estimated_{self.measure}_interval"] = ends = labels._interval(judged)
        found["estimate_from"] = "cross-validation" if judged is held_out else "audit"
        found |= self.details(predictions, labels, judged, job)
        if ends[1] - ends[0] > _WIDE or len(labels) < FEWEST_OPEN / 5:
            job.warn(
                "There are too few labels to estimate the quality closely.",
                "Label more rows, drawn at random.",
            )
        constant = found["baselines"]["constant"]
        found["verdict"] = {
            "lead": "clear" if ends[0] > constant else "unclear",
            "score": found[f"estimated_{self.measure}"],
            "constant": constant,
            "weighted": False,
        }
        if ends[0] <= constant:
            job.warn(
                "The result may be no better than giving every row the same answer.",
                "Check that the features tell of the labels, and that the labels line up. If they "
                "do, label more rows.",
            )
        scored = {} if truth is None else self.against(truth, predictions, job)
        return {"accuracy": None, "estimated_accuracy": None, **scored, **found}

    def against(self, truth: np.ndarray, predictions: Scores, job: Job) -> Bundle:
        """A collective: the measures where the truth is known, and no label was given."""
        hidden = np.where(self.known.reshape(truth.shape), self.UNLABELLED, truth)
        true = replace(self, values=hidden.astype(truth.dtype))
        rows = draw_among(np.flatnonzero(true.labelled), _SCORED_VALUES // self.width, job.seed)
        sample = predictions.moved(lambda array: job.ranks.take(array, rows, len(self)))[:]
        return true.take(rows).measures(sample) if len(rows) else {}

    def _interval(self, judged: HeldOut) -> list[float]:
        """95% of `measure`, by the bootstrap. Fewer rows than all are drawn, and scaled up."""
        middle = self.headline(predictions := judged.predictions)
        errors, weights = self.losses(predictions), self.weights(judged.shares)
        if (count := len(self) / judged.design_effect(errors, weights)) < _FEWEST_RESAMPLED:
            return [min(middle, 0), 1]
        random, size = np.random.default_rng(0), min(len(self), _RESAMPLED_VALUES // self.width)
        draws = (random.integers(len(self), size=size) for _ in range(_RESAMPLES))
        found = [self.take(rows).headline(predictions[rows]) for rows in draws]
        gaps = (np.quantile(found, [0.025, 0.975]) - middle) * np.sqrt(size / count)
        # Rows with no mistake never draw one. By the rule of three, 3 in n may still be wrong.
        return [
            middle + min(float(gaps[0]), -3 * max(middle, 0) / count),
            min(middle + max(float(gaps[1]), 0), 1.0),
        ]
