"""Give each row the class whose expected cost is the lowest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from mdrl_scale.backend.arrays import Array, placed_like
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.targets.multiclass.encoding import Classes
from mdrl_scale.targets.parts import Decision
from mdrl_scale.targets.scores import Scores
from mdrl_scale.targets.wording import stated_costs

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

_DOUBT = 0.45  # of a prediction for a row that the labels do not cover
_BINS = 4096


@dataclass(frozen=True, eq=False)
class CheapestClass(Decision):
    encoding: Classes
    mean_prediction: np.ndarray | None = None  # over the unlabelled rows, once there is one
    costs: np.ndarray | None = None

    def as_set(
        self,
        objective: str | None,
        costs: Mapping[str, float] | None,
        mean_prediction: np.ndarray | None = None,
    ) -> Self:
        mean = self.mean_prediction if mean_prediction is None else mean_prediction
        weights = stated_costs(costs or {}, self.encoding.classes)
        if objective == "balanced" and mean is not None:
            # The mean prediction is as blurred as each row's, which the classes' shares are not.
            weights = weights / mean.clip(1e-9)
        return replace(self, mean_prediction=mean, costs=weights if np.ptp(weights) else None)

    def decide(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        return predictions.best(self.costs)

    def likeliest(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        return predictions.best()

    def extrapolated(self, predictions: Array) -> Array:
        """Mix in the odds at which all classes cost the same, so that no label changes."""
        neutral = np.ones(self.encoding.width) if self.costs is None else 1 / self.costs
        neutral = placed_like((neutral / neutral.sum()).astype(np.float32), predictions)
        return (1 - _DOUBT) * predictions + _DOUBT * neutral

    def confident(
        self, labels: Labels, predictions: Scores, ranks: Ranks, share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        # Ranks agree on each class's threshold through a histogram of log doubt, with no sort.
        is_open = ~labels.labelled[ranks.local_rows(len(labels))]
        codes, confidence = predictions.best()
        doubt = np.log(np.maximum(1 - confidence, 1e-6)) / np.log(1e-6)
        bins = np.minimum(doubt * _BINS, _BINS - 1).astype(np.int32)
        cells = codes[is_open] * np.int64(_BINS) + bins[is_open]
        counts = ranks.sum(np.bincount(cells, minlength=predictions.classes * _BINS))
        below = counts.reshape(-1, _BINS).cumsum(axis=1)
        threshold = (below <= (1 - share) * below[:, -1:]).sum(axis=1)
        guesses = ranks.concatenate(np.where(is_open & (bins >= threshold[codes]), codes, -1))
        rows = np.flatnonzero(guesses >= 0)
        return rows, guesses[rows]
