"""A small network that stands in for the whole blend, on the rows where it is sure."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array, softmax
from mdrl_scale.config import TrainerSettings
from mdrl_scale.data.rows import blocks
from mdrl_scale.embed.classes import hold_out
from mdrl_scale.embed.scaling import Scaling
from mdrl_scale.embed.space import Space
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores

_HELD_OUT = 0.1
_MOST_REGRET = 0.005


@dataclass(frozen=True)
class Student:
    space: Space  # whose columns are log probabilities, up to a constant a row
    least_confidence: float  # below it, the blend's own members label a row
    facts: Bundle

    @classmethod
    def fit(
        cls,
        scaling: Scaling,
        scaled: np.ndarray,
        teacher: Scores,
        trainer: TrainerSettings,
        job: Job,
    ) -> "Student":
        """A collective. Some rows are held out, to find how sure the student must be."""
        from mdrl_scale.embed.distil import distil

        codes = teacher.best()[0]
        counts = np.bincount(codes)
        # Half of the weight is shared equally by the rows, and half by the classes.
        weights = 1 / len(codes) + 1 / (np.count_nonzero(counts) * counts[codes])
        held = hold_out(codes, _HELD_OUT, job.seed)
        network = distil(scaled, teacher, weights * ~held, trainer, job)  # type: ignore[arg-type]

        rows = np.flatnonzero(held)
        spans = blocks(slice(0, len(rows)), teacher.classes)
        found = (softmax(network.transform(scaled[rows[span]], job.device)) for span in spans)
        guesses, confidence = Scores.from_rows(found, teacher.classes).best()
        wanted = teacher[rows]
        regrets = wanted.max(axis=1) - wanted[np.arange(len(rows)), guesses]
        least = least_confidence(confidence, regrets, weights[rows])
        facts = {
            "agreement": float(np.mean(guesses == codes[rows])) if len(rows) else None,
            "least_confidence": least,
        }
        return cls(Space(scaling, network), *job.ranks.agreed((least, facts)))

    def probabilities(self, block: Any, job: Job) -> Array:
        """On the job's device."""
        return softmax(self.space.on_device(block, job.device))

    def state(self) -> Bundle:
        return {**vars(self), "space": self.space.state()}

    @classmethod
    def from_state(cls, state: Bundle) -> "Student":
        return replace(cls(**state), space=Space.from_state(state["space"]))


def least_confidence(confidence: np.ndarray, regrets: np.ndarray, weights: np.ndarray) -> float:
    """The lowest bar at which the rows that pass it add up to a small mean regret.

    A row's regret is how much less likely the teacher finds the student's label than its own.
    Above 1, no row passes.
    """
    order = np.argsort(-confidence, kind="stable")
    passing = int((np.cumsum((weights * regrets)[order]) <= _MOST_REGRET * weights.sum()).sum())
    if passing == len(order):
        return 0.0 if passing else 2.0
    return float(np.nextafter(confidence[order[passing]], np.float32(2)))
