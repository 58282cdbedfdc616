"""The two ways in which a blend's members speak about rows that were not in the graph."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdrl_scale.embed.space import Space
from mdrl_scale.graph import Searcher
from mdrl_scale.propagate.classifiers import Classifier
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.evidence import Reading
from mdrl_scale.select.scores import Scores
from mdrl_scale.store import Bundle

_NEIGHBOURS = 10


@dataclass
class Reference:
    """Rows of the run in one space, searched through an index that is built on first use."""

    points: np.ndarray
    _searchers: dict[str, Searcher] = field(default_factory=dict, repr=False)

    def nearest(self, points: np.ndarray, k: int, job: Job) -> tuple[np.ndarray, np.ndarray]:
        if job.device not in self._searchers:
            self._searchers[job.device] = Searcher(self.points, Job(device=job.device))
        return self._searchers[job.device].search(points, min(k, len(self.points)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Reference, (self.points,)  # a copy builds its own index


@dataclass(frozen=True)
class NeighbourVoice:
    """Graph methods: a new row takes the weighted evidence of its nearest rows of the run."""

    space: Space
    reference: Reference
    evidence: Scores

    def __call__(self, block: np.ndarray, job: Job) -> np.ndarray:
        points = self.space.transform(block, job.device)
        distances, ids = self.reference.nearest(points, _NEIGHBOURS, job)
        weights = np.exp(-4 * np.square(distances / np.maximum(distances[:, -1:], 1e-30)))
        weights /= weights.sum(axis=1, keepdims=True)
        return sum(
            w[:, None] * self.evidence[rows] for w, rows in zip(weights.T, ids.T, strict=True)
        )  # type: ignore[return-value]

    def state(self) -> Bundle:
        return {
            "kind": "neighbours",
            "space": self.space.state(),
            "points": self.reference.points,
            "evidence": self.evidence.state(),
        }


@dataclass(frozen=True)
class ModelVoice:
    """Classifiers and boosted trees score a new row themselves. Boosting has no space."""

    space: Space | None
    model: Any
    reading: Reading
    weight: float

    def __call__(self, block: np.ndarray, job: Job) -> np.ndarray:
        points = block if self.space is None else self.space.transform(block, job.device)
        return np.float32(self.weight) * self.reading(self.model.scores(points))

    def state(self) -> Bundle:
        return {
            "kind": "boosted" if self.space is None else "classifier",
            "space": self.space and self.space.state(),
            "model": self.model.state(),
            "reading": dict(vars(self.reading)),
            "weight": self.weight,
        }


Voice = NeighbourVoice | ModelVoice


def load_scorer(state: Bundle, boosted: bool) -> Any:
    if not boosted:
        return Classifier(**state)
    from mdrl_scale.propagate.boosted import BoostedModel

    return BoostedModel.from_state(state)


def load_voice(state: Bundle) -> Voice:
    space = state["space"] and Space.from_state(state["space"])
    if state["kind"] == "neighbours":
        return NeighbourVoice(space, Reference(state["points"]), Scores(**state["evidence"]))
    model = load_scorer(state["model"], state["kind"] == "boosted")
    return ModelVoice(space, model, Reading(**state["reading"]), state["weight"])
