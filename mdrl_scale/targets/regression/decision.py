"""Give each row its expected value, with a conformal interval around it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import ndtr, stdtrit

from mdrl_scale.backend.arrays import Array, namespace
from mdrl_scale.config import AcceptSettings
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle
from mdrl_scale.targets.held_out import HeldOut
from mdrl_scale.targets.parts import Decision
from mdrl_scale.targets.regression.encoding import Numbers
from mdrl_scale.targets.scores import Scores

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

LEVEL = 0.9  # of the interval
_NORMAL_REACH = 1.645  # deviations that hold `LEVEL` of a normal distribution
_TOLERANCE = 0.5  # of the labels' spread
_NORMAL_QUARTILES = 1.349  # deviations between them
_BEYOND = 2  # times the usual error, for rows that the labels do not cover
# Gauss-Hermite quadrature
_POINTS, _MASSES = np.array([-1, 0, 1]) * math.sqrt(3), np.array([1, 4, 1]) / 6


@dataclass(frozen=True, eq=False)
class ExpectedValue(Decision):
    encoding: Numbers
    tolerance: float  # within which a value counts as right
    reach: float = _NORMAL_REACH  # half the interval's width, in deviations
    stretch: float = 1.0  # the factor on the deviations when the confidence is computed

    @classmethod
    def fit(cls, encoding: Numbers, values: np.ndarray) -> Self:
        given = values[~np.isnan(values)]
        return cls(encoding, _TOLERANCE * _spread(given) if len(given) else 0.0)

    def as_set(
        self,
        objective: str | None,
        costs: Mapping[str, float] | None,
        mean_prediction: np.ndarray | None = None,
    ) -> Self:
        if costs or objective == "balanced":
            raise InputError(
                "`objective` and `costs` weigh classes, and a regression has none. Leave them out."
            )
        return self

    def calibrated(self, labels: Labels, held_out: HeldOut, accept: AcceptSettings) -> Self:
        # An audit has no say in the confidence, or it could not judge that.
        return replace(
            self,
            reach=_conformal_reach(labels, held_out.best_judges()),
            stretch=_conformal_reach(labels, held_out) / _NORMAL_REACH,
            tolerance=accept.tolerance or self.tolerance,
        )

    def humbled(self, labels: Labels, audit: HeldOut) -> Self:
        stretch = _conformal_reach(labels, audit) / _NORMAL_REACH
        return replace(self, stretch=max(self.stretch, stretch))

    def decide(self, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected value, and the chance that the true one is within `tolerance`."""
        scale, (mean, deviation) = self.encoding.scale, predictions.values.T
        # With no power the mean is that already, and points raised to the floor would lift it.
        spread = deviation.clip(0, int(scale.power != 1))
        values = sum(
            mass * scale.inverse(mean + point * spread)
            for point, mass in zip(_POINTS, _MASSES, strict=True)
        )
        return np.asarray(values), self._chance_near(np.asarray(values), predictions.values)

    def outcome(self, given: Labels, predictions: Scores) -> tuple[np.ndarray, np.ndarray]:
        values, confidence = self.decide(predictions)
        own = given.labelled
        return np.where(own, given.values, values), np.where(own, np.float32(1), confidence)

    def bounds(self, predictions: Scores, values: np.ndarray) -> dict[str, np.ndarray]:
        scale, (mean, deviation) = self.encoding.scale, predictions.values.T
        low, high = (scale.inverse(mean + side * self.reach * deviation) for side in (-1, 1))
        low, high = np.minimum(low, values), np.maximum(high, values)
        return {"low": np.where(deviation, low, values), "high": np.where(deviation, high, values)}

    def right(self, given: np.ndarray, decided: np.ndarray) -> np.ndarray:
        return np.abs(decided - given) <= self.tolerance

    def chance(self, labels: Labels, predictions: np.ndarray) -> np.ndarray:
        return self._chance_near(labels.values, predictions)

    def extrapolated(self, predictions: Array) -> Array:
        # The labels' own spread understates that of rows beyond them, so it is only the least.
        mean, deviation = predictions.T
        return namespace(predictions).column_stack([mean, (_BEYOND * deviation).clip(1, None)])

    def facts(self) -> Bundle:
        return {"tolerance": self.tolerance}

    def _chance_near(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        scale = self.encoding.scale
        mean, deviation = predictions[:, 0], predictions[:, 1] * self.stretch
        low, high = (
            ndtr((scale.forward(values + side * self.tolerance) - mean) / (deviation + 1e-6))
            for side in (-1, 1)
        )
        if scale.floor is not None:  # all that lies below it is on it
            low = np.where(values - self.tolerance <= scale.floor, 0, low)
        return (high - low).astype(np.float32)


def _conformal_reach(labels: Labels, judged: HeldOut) -> float:
    """Return how many deviations hold `LEVEL` of the errors.

    Of n held-out rows and a new one, each is as likely to have the largest error.
    """
    losses = labels.take(judged.rows).losses(judged.predictions)
    errors = np.sort(np.sqrt(losses) / judged.predictions[:, 1])
    place = math.ceil(LEVEL * (len(errors) + 1))
    if place <= len(errors):
        return float(errors[place - 1])
    # Too few for that, so the errors are taken to be normal.
    spread = np.sqrt(np.square(errors).sum() / max(len(errors), 1))
    usual = stdtrit(max(len(errors) - 1, 1), (1 + LEVEL) / 2) * spread
    return float(max(usual, errors.max(initial=_NORMAL_REACH)))


def _spread(given: np.ndarray) -> float:
    """Return the standard deviation, or what the quartiles make it if a long tail swells it."""
    by_quartiles = np.ptp(np.quantile(given, [0.25, 0.75])) / _NORMAL_QUARTILES
    return float(min(given.std(), by_quartiles or np.inf))
