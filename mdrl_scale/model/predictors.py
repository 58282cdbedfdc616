"""How the members of an ensemble score rows that were not in the graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from mdrl_scale.embed.space import Space
from mdrl_scale.methods import get_method
from mdrl_scale.model.reference import Reference
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.scaler import ScoreScaler
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores

_NEIGHBOURS = 10


class Predictor(Protocol):
    def scores(self, features: np.ndarray, job: Job) -> np.ndarray:
        """Its part of the blend's sum: normalised, and times its weight."""

    def state(self) -> Bundle:
        """With its key in `KINDS` under "kind"."""


@dataclass(frozen=True)
class NeighbourPredictor:
    """For methods that leave no model: a new row takes the scores of its nearest rows."""

    space: Space
    reference: Reference
    reference_scores: Scores

    def scores(self, features: np.ndarray, job: Job) -> np.ndarray:
        points = self.space.transform(features, job.device)
        distances, ids = self.reference.nearest(points, _NEIGHBOURS, job)
        weights = np.exp(-4 * np.square(distances / np.maximum(distances[:, -1:], 1e-30)))
        weights /= weights.sum(axis=1, keepdims=True)
        nearest = zip(weights.T, ids.T, strict=True)
        return sum(w[:, None] * self.reference_scores[rows] for w, rows in nearest)  # type: ignore[return-value]

    def state(self) -> Bundle:
        return {
            "kind": "neighbours",
            "space": self.space.state(),
            "points": self.reference.points,
            "scores": self.reference_scores.state(),
        }

    @classmethod
    def from_state(cls, state: Bundle) -> "NeighbourPredictor":
        space = Space.from_state(state["space"])
        return cls(space, Reference(state["points"]), Scores(**state["scores"]))


@dataclass(frozen=True)
class ModelPredictor:
    """For methods whose model scores a row itself. With no space, it reads the features."""

    space: Space | None
    model: Bundle
    scaler: ScoreScaler
    weight: float

    def scores(self, features: np.ndarray, job: Job) -> np.ndarray:
        points = features if self.space is None else self.space.transform(features, job.device)
        return np.float32(self.weight) * self.scaler(self._scorer(points))

    @cached_property
    def _scorer(self) -> Callable[[np.ndarray], np.ndarray]:
        return get_method(self.scaler.method).scorer(self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelPredictor, (self.space, self.model, self.scaler, self.weight)  # not the scorer

    def state(self) -> Bundle:
        return {
            "kind": "model",
            "space": self.space and self.space.state(),
            "model": self.model,
            "scaler": dict(vars(self.scaler)),
            "weight": self.weight,
        }

    @classmethod
    def from_state(cls, state: Bundle) -> "ModelPredictor":
        get_method(state["scaler"]["method"])  # an unknown one is refused now, not at the first row
        space = state["space"] and Space.from_state(state["space"])
        return cls(space, state["model"], ScoreScaler(**state["scaler"]), state["weight"])


KINDS: dict[str, Callable[[Bundle], Predictor]] = {
    "neighbours": NeighbourPredictor.from_state,
    "model": ModelPredictor.from_state,
}
