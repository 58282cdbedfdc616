"""What tags and numbers have in common, since each of their columns of scores stands alone."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Self

import numpy as np

from mdrl_scale.data.rows import draw_among
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.parts import LabelShift, Measures, Shares
from mdrl_scale.targets.scores import Scores

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

FEWEST_OPEN = 100  # rows with no label, from which they alone set the scale of a column's scores
_CLEAR_EVIDENCE = 3  # in log likelihood, that rows were picked by their features
_SCORED_VALUES = 5_000_000
_RESAMPLES, _RESAMPLED_VALUES = 200, 200_000
_FEWEST_RESAMPLED, _FEWEST_JUDGES, _WIDE = 10, 20, 0.25
_FEWEST_DRAWN = 10


class LabelShares(Shares):
    """Takes the labelled rows for a fair sample, so that no shift is estimated."""

    def as_set(self, setting: str | Mapping[str, float], labels: Labels) -> Self:
        if isinstance(setting, Mapping):
            raise InputError(
                f"class_shares is for one class a row, not {labels.target.name}. Leave it out."
            )
        return self

    def shift(
        self,
        labels: Labels,
        held_out: Labels,
        predictions: np.ndarray,
        unlabelled: Callable[[], np.ndarray] | None,
        by_features: float = 0.0,
    ) -> LabelShift:
        picked = by_features * len(held_out) > _CLEAR_EVIDENCE
        shares = labels.counts / labels.counts.sum()
        return LabelShift(np.ones(labels.target.width), shares, picked=picked)

    def weights(self, labels: Labels, shares: np.ndarray) -> np.ndarray:
        return np.full(len(labels), 1 / max(len(labels), 1))


class BootstrapMeasures(Measures):
    """Metrics that are not a mean over rows, so their interval comes from the bootstrap."""

    @abstractmethod
    def all_of(self, labels: Labels, predictions: np.ndarray) -> Bundle:
        """Return every measure by name, the main one among them."""

    @abstractmethod
    def details(
        self, labels: Labels, predictions: Scores, judges: Labels, judged: HeldOut, job: Job
    ) -> Bundle:
        """A collective: return the `baselines` and the rest of `metrics.json`.

        `labels` are those of all rows, and `judges` those of the rows of `judged`.
        """

    @abstractmethod
    def rows_a_count(self, labels: Labels) -> int:
        """Return how many rows `task=evaluate` shows for each of `labels_per_class`."""

    def of_candidate(self, labels: Labels, predictions: np.ndarray, losses: np.ndarray) -> Bundle:
        plain = labels.target.decision.as_set(None, None).untuned(predictions)
        score = self.headline(labels.with_decision(plain), predictions)
        return {self.name: score, "loss": float(losses.mean())}

    def of_run(
        self,
        labels: Labels,
        predictions: Scores,
        sources: dict[str, np.ndarray],
        held_out: HeldOut,
        truth: np.ndarray | None,
        job: Job,
    ) -> Bundle:
        judged = held_out.best_judges()
        judges = labels.take(judged.rows)
        scored = {} if truth is None else self._against(labels, truth, predictions, job)
        unknown = {"accuracy": None, "estimated_accuracy": None, **scored}
        if not len(judges):
            details = self.details(labels, predictions, judges, judged, job)
            estimates = dict.fromkeys((f"estimated_{self.name}", f"estimated_{self.name}_interval"))
            return unknown | details | estimates | {"baselines": None}
        if judged is held_out:
            judges = judges.with_decision(labels.target.decision.untuned(judged.predictions))
        found = {f"estimated_{k}": v for k, v in self.all_of(judges, judged.predictions).items()}
        found.pop("estimated_interval_coverage", None)  # these very rows set the interval
        found[f"estimated_{self.name}_interval"] = ends = self._interval(judges, judged)
        found["estimate_from"] = "cross-validation" if judged is held_out else "audit"
        found |= self.details(labels, predictions, judges, judged, job)
        if ends[1] - ends[0] > _WIDE or len(judges) < _FEWEST_JUDGES:
            job.warn(
                "There are too few labels to estimate the quality closely.",
                "Label more rows, drawn at random.",
            )
        constant = found["baselines"]["constant"]
        found["verdict"] = {
            "lead": "clear" if ends[0] > constant else "unclear",
            "score": found[f"estimated_{self.name}"],
            "constant": constant,
            "weighted": False,
        }
        if ends[0] <= constant:
            job.warn(
                "The result may be no better than giving every row the same answer.",
                "Check that the features tell of the labels, and that the labels line up. If they "
                "do, label more rows.",
            )
        return unknown | found

    def where_uncovered(self, metrics: Bundle, confidence: float) -> float:
        return metrics["baselines"]["constant"]

    def quotas(self, full: Labels, counts: list[int]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        most, each = int(full.labelled.sum()), self.rows_a_count(full)
        quotas = {n: np.array([n * each]) for n in counts if _FEWEST_DRAWN <= n * each <= most / 2}
        if not quotas:
            raise InputError(
                f"A draw takes {each} times the count, and must have from {_FEWEST_DRAWN} rows to "
                f"half of the {most:,} labelled ones. Change evaluate.labels_per_class, or give a "
                "fully labelled set."
            )
        return np.where(full.labelled, 0, -1), quotas

    def of_draw(self, shown: Labels, full: Labels, predictions: Scores, job: Job) -> float:
        return self._against(shown, full.values, predictions, job)[self.name]

    def _against(self, labels: Labels, truth: np.ndarray, predictions: Scores, job: Job) -> Bundle:
        """A collective: return the measures where the truth is known, and no label was given."""
        target = labels.target
        hidden = np.where(labels.known.reshape(truth.shape), target.encoding.unlabelled, truth)
        true = labels.with_values(hidden.astype(truth.dtype))
        rows = draw_among(np.flatnonzero(true.labelled), _SCORED_VALUES // target.width, job.seed)
        sample = predictions.gather(rows, len(labels), job.ranks)[:]
        return self.all_of(true.take(rows), sample) if len(rows) else {}

    def _interval(self, judges: Labels, judged: HeldOut) -> list[float]:
        """Return the main measure's 95% interval, by an m-out-of-n bootstrap."""
        predictions = judged.predictions
        middle = self.headline(judges, predictions)
        effect = judged.design_effect(judges.losses(predictions), judges.weights(judged.shares))
        count = len(judges) / effect
        if count < _FEWEST_RESAMPLED:
            return [min(middle, 0), 1]
        random = np.random.default_rng(0)
        size = min(len(judges), _RESAMPLED_VALUES // judges.target.width)
        draws = (random.integers(len(judges), size=size) for _ in range(_RESAMPLES))
        found = [self.headline(judges.take(rows), predictions[rows]) for rows in draws]
        gaps = (np.quantile(found, [0.025, 0.975]) - middle) * np.sqrt(size / count)
        # Rows with no mistake never draw one. By the rule of three, 3 in n may still be wrong.
        return [
            middle + min(float(gaps[0]), -3 * max(middle, 0) / count),
            min(middle + max(float(gaps[1]), 0), 1.0),
        ]
