"""Give a row each tag whose probability reaches that tag's threshold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from mdrl_scale.backend.arrays import Array, constant_like
from mdrl_scale.config import AcceptSettings
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.multilabel.confidence import UNSCALED, fit_scaling, scaled
from mdrl_scale.targets.multilabel.encoding import Tags
from mdrl_scale.targets.multilabel.thresholds import UNTUNED, half_f1, tuned_thresholds
from mdrl_scale.targets.parts import Decision
from mdrl_scale.targets.scores import Scores
from mdrl_scale.targets.wording import stated_costs

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

_FEWEST_TUNING = 5  # held-out rows


@dataclass(frozen=True, eq=False)
class Thresholds(Decision):
    encoding: Tags
    tuned: np.ndarray | None = None  # the thresholds for micro-F1, and under them for macro-F1
    balanced: bool = False
    costs: np.ndarray | None = None
    scaling: tuple[float, float] = UNSCALED  # of a row's confidence

    @property
    def thresholds(self) -> np.ndarray:
        """Each tag's threshold. One that costs c times as much to miss is given at 1/c the odds."""
        if self.tuned is None:
            plain = np.full(self.encoding.width, UNTUNED)
        else:
            plain = self.tuned[int(self.balanced)]
        return plain if self.costs is None else plain / (plain + self.costs * (1 - plain))

    def as_set(
        self,
        objective: str | None,
        costs: Mapping[str, float] | None,
        mean_prediction: np.ndarray | None = None,
    ) -> Self:
        weights = stated_costs(costs, self.encoding.classes) if costs else None
        return replace(self, balanced=objective == "balanced", costs=weights)

    def calibrated(self, labels: Labels, held_out: HeldOut, accept: AcceptSettings) -> Self:
        # An audit has no say in this, or it could not judge the result.
        p, judges = held_out.predictions, labels.take(held_out.rows)
        if len(judges) < _FEWEST_TUNING:
            return self
        tuned = np.array([tuned_thresholds(p, judges.values, on) for on in (False, True)])
        chosen = p >= self.untuned(p).thresholds
        products = np.where(judges.known, np.where(chosen, p, 1 - p), 1).prod(axis=1)
        return replace(self, tuned=tuned, scaling=fit_scaling(products, judges.right(chosen)))

    def untuned(self, predictions: np.ndarray) -> Self:
        """Return a copy whose thresholds follow from the probabilities alone, with no labels."""
        halves = [half_f1(predictions, predictions, on) for on in (False, True)]
        return replace(self, tuned=np.array(halves).clip(0.01))

    def decide(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's tags, and the chance that every answer of the row is right."""
        p = predictions.values
        chosen = p >= self.thresholds
        return chosen.astype(np.int8), scaled(np.where(chosen, p, 1 - p).prod(axis=1), self.scaling)

    def right(self, given: np.ndarray, decided: np.ndarray) -> np.ndarray:
        known = given >= 0
        return ((decided == given) | ~known).all(axis=1) & known.any(axis=1)

    def extrapolated(self, predictions: Array) -> Array:
        unsure = (predictions + constant_like(self.encoding.shares, predictions)) / 2
        return (predictions + unsure) / 2
