"""A small network that stands in for the whole blend, on the rows where it is sure."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import Array
from mdrl_scale.config import TrainerSettings
from mdrl_scale.data.rows import blocks, draw_rows
from mdrl_scale.embed.classes import hold_out
from mdrl_scale.embed.scaling import Scaling
from mdrl_scale.embed.space import Space
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle
from mdrl_scale.targets import Scores, Target
from mdrl_scale.targets.parts import Link

_HELD_OUT = 0.1
_GAUGED = 5000  # rows of the teacher
# The usual blend scores a row in the time that a network of so many weights learns from one.
_BLEND_WEIGHTS, _BLEND_WEIGHTS_AN_OUTPUT = 100_000, 400


@dataclass(frozen=True)
class Student:
    space: Space  # the scaling of the features, and then the network
    least_confidence: float  # the sureness below which the blend's own members label a row
    facts: Bundle
    gauge: Bundle = field(default_factory=dict)  # see `Link.gauge`; older models have none

    @classmethod
    def fit(
        cls,
        scaling: Scaling,
        scaled: np.ndarray,
        teacher: Scores,
        target: Target,
        trainer: TrainerSettings,
        job: Job,
        most_regret: float | None = None,
        given: np.ndarray | None = None,
        tokens: tuple[int, np.ndarray] | None = None,
    ) -> "Student":
        """A collective: train it, and find on held-out rows how sure it must be to be used.

        `given` marks the rows whose label stands in `teacher`. They all teach, and none judges:
        the student's mistakes on them are mostly those that the blend would make as well.
        `tokens` are as for `distil`.
        """
        from mdrl_scale.embed.distil import distil

        link, values = target.link, target.decision.decide(teacher)[0]
        strata = target.encoding.strata(values)
        counts = np.bincount(strata)
        # Half of the weight is shared equally by the rows, and half by the strata.
        weights = 1 / len(strata) + 1 / (np.count_nonzero(counts) * counts[strata])
        held = hold_out(strata, _HELD_OUT, job.seed)
        if given is not None:
            held &= ~given
        chances = weights * ~held
        network = distil(scaled, teacher, chances, link.student_loss, trainer, job, tokens)

        rows = np.flatnonzero(held & link.teaches(teacher.values))
        gauge = job.ranks.agreed(link.gauge(teacher[draw_rows(len(teacher), _GAUGED, job.seed)]))
        link = link.gauged(gauge)
        sureness, regrets, agrees = np.empty((3, len(rows)), np.float32)
        for span in blocks(slice(0, len(rows)), teacher.classes):
            found = link.student_predictions(network.transform(scaled[rows[span]], job.device))
            sureness[span] = link.sureness(found)
            regrets[span] = link.regrets(found, teacher[rows[span]])
            decided = target.decision.decide(Scores.dense(found))[0]
            agrees[span] = target.decision.right(values[rows[span]], decided)
        least = least_confidence(sureness, regrets, weights[rows], most_regret or link.most_regret)
        facts = {
            "agreement": float(agrees.mean(dtype=np.float64)) if len(rows) else None,
            "least_confidence": least,
        }
        return cls(Space(scaling, network), *job.ranks.agreed((least, facts)), gauge)

    def predict(self, block: Any, link: Link, job: Job) -> tuple[Array, Array]:
        """Return the rows' predictions and a mask of the sure ones, on the job's device."""
        found = link.student_predictions(self.space.on_device(block, job.device))
        return found, link.gauged(self.gauge).sureness(found) >= self.least_confidence

    def state(self) -> Bundle:
        return {**vars(self), "space": self.space.state()}

    @classmethod
    def from_state(cls, state: Bundle) -> "Student":
        return replace(cls(**state), space=Space.from_state(state["space"]))


def saves_time(rows: int, taught: int, inputs: int, outputs: int) -> bool:
    """Return whether a student learns from `taught` rows sooner than the blend scores `rows`.

    It counts work and reads no clock, so that a job's result does not depend on its machine.
    """
    from mdrl_scale.embed.training_config import student_config

    config = student_config(taught, inputs, outputs)
    widths = [inputs, *config.architecture["hidden"], outputs]
    weights = sum(before * after for before, after in pairwise(widths))
    blend = _BLEND_WEIGHTS + _BLEND_WEIGHTS_AN_OUTPUT * outputs
    return config.steps * config.batch_size * weights < rows * blend


def least_confidence(
    confidence: np.ndarray, regrets: np.ndarray, weights: np.ndarray, most_regret: float
) -> float:
    """Return the lowest confidence from which the student's rows add at most `most_regret`.

    The regret is averaged over all rows. A result above 1 means that the student is never used.
    """
    order = np.argsort(-confidence, kind="stable")
    passing = int((np.cumsum((weights * regrets)[order]) <= most_regret * weights.sum()).sum())
    if not passing:  # a row that is surer than all of these would do no better
        return 2.0
    if passing == len(order):
        return 0.0
    return float(np.nextafter(confidence[order[passing]], np.float32(2)))
