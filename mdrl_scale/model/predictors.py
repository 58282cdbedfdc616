"""How the members of an ensemble score rows that were not in the graph."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from mdrl_scale.backend.arrays import Array, namespace, placed_like, row_sums, to_device, to_host
from mdrl_scale.embed.space import Space
from mdrl_scale.graph.reference import Reference
from mdrl_scale.methods import by_parts, get_method
from mdrl_scale.methods.base import Scorer
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key
from mdrl_scale.targets import Scores
from mdrl_scale.targets.parts import Link
from mdrl_scale.targets.scalers import Scaler

_NEIGHBOURS = 10


class Predictor(Protocol):
    @property
    def space(self) -> Space | None: ...

    def scores(self, features: Any, job: Job, points: Any = None) -> Array:
        """Return its part of the blend's sum: scaled, and times its weight.

        The work is done on the job's device. The result is where `features` is. `points` are
        the rows in its space, if the caller has them.
        """

    def state(self) -> Bundle: ...


@dataclass(frozen=True)
class NeighbourPredictor:
    """Gives a new row the scores of its nearest rows, for methods that leave no model."""

    space: Space
    reference: Reference
    reference_scores: Scores

    def scores(self, features: Any, job: Job, points: Any = None) -> Array:
        points = points_in(self.space, features, job) if points is None else points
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


@dataclass(frozen=True)
class ModelPredictor:
    """Scores a new row with a method's own model. With no space, it reads the features."""

    space: Space | None
    model: Bundle
    scaler: Scaler
    weight: float

    def scores(self, features: Any, job: Job, points: Any = None) -> Array:
        points = points_in(self.space, features, job) if points is None else points
        if not self.scaler.method.runs_on_gpu:
            points = to_host(points)
        scaled = self.scaler(to_device(self._scorer(points), job.device))
        return placed_like(float(self.weight) * scaled, features)

    @cached_property
    def _scorer(self) -> Scorer:
        return by_parts.scorer(self.scaler.method, self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelPredictor, (self.space, self.model, self.scaler, self.weight)  # not the scorer

    def state(self) -> Bundle:
        return {
            "kind": "model",
            "space": self.space and self.space.state(),
            "model": self.model,
            "scaler": self.scaler.state(),
            "weight": self.weight,
        }


def points_in(space: Space | None, features: Any, job: Job) -> Any:
    return features if space is None else space.on_device(features, job.device)


def space_key(space: Space | None) -> Hashable:
    """Return a key that is equal for spaces that surely are. A model stores a copy for each use."""
    return space and (content_key(space.scaling.state()), id(space.embedding), space.join_factor)


def load_predictor(state: Bundle, link: Link) -> Predictor:
    space = state["space"] and Space.from_state(state["space"])
    if state["kind"] == "neighbours":
        return NeighbourPredictor(space, Reference(state["points"]), Scores(**state["scores"]))
    scaler = state["scaler"] | {"method": get_method(state["scaler"]["method"])}
    return ModelPredictor(space, state["model"], link.scaler(**scaler), state["weight"])
