"""How the members of an ensemble score rows that were not in the graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from mdrl_scale.backend.arrays import Array, namespace, placed_like, row_sums, to_device, to_host
from mdrl_scale.embed.space import Space
from mdrl_scale.graph.reference import Reference
from mdrl_scale.methods import by_parts, get_method
from mdrl_scale.methods.base import Scorer
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.scaler import Scaler, ScoreScaler, load_scaler
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores

_NEIGHBOURS = 10


class Predictor(Protocol):
    def scores(self, features: Any, job: Job) -> Array:
        """Its part of the blend's sum: normalised, and times its weight.

        The work is done on the job's device. The result is where `features` is.
        """

    def state(self) -> Bundle:
        """With its key in `KINDS` under "kind"."""


@dataclass(frozen=True)
class NeighbourPredictor:
    """For methods that leave no model: a new row takes the scores of its nearest rows."""

    space: Space
    reference: Reference
    reference_scores: Scores

    def scores(self, features: Any, job: Job) -> Array:
        points = self.space.on_device(features, job.device)
        distances, ids = self.reference.nearest(points, _NEIGHBOURS, job)
        ratios = distances / distances[:, -1:].clip(1e-30, None)
        weights = namespace(ratios).exp(-4 * ratios**2)
        weights /= row_sums(weights)
        return placed_like(self.reference_scores.weighted_sums(ids, weights), features)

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
    scaler: Scaler
    weight: float

    def scores(self, features: Any, job: Job) -> Array:
        points = features if self.space is None else self.space.on_device(features, job.device)
        if not get_method(self.scaler.method).runs_on_gpu:
            points = to_host(points)
        scaled = self.scaler(to_device(self._scorer(points), job.device))
        return placed_like(float(self.weight) * scaled, features)

    @cached_property
    def _scorer(self) -> Scorer:
        method, of_classes = get_method(self.scaler.method), isinstance(self.scaler, ScoreScaler)
        return method.scorer(self.model) if of_classes else by_parts.scorer(method, self.model)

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
        return cls(space, state["model"], load_scaler(state["scaler"]), state["weight"])


KINDS: dict[str, Callable[[Bundle], Predictor]] = {
    "neighbours": NeighbourPredictor.from_state,
    "model": ModelPredictor.from_state,
}
