"""Weigh candidates into one value, and say how far it may be off.

m = Σ_j w_j s_j + b, by least squares on out-of-fold scores, with weights that are not negative and
are drawn towards the prior ones. log σ = c₀ + c₁ m + c₂ log d, where d is how far the members
disagree. Each member brings s and s², so that their weighted sum gives both m and d.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize, nnls

from mdrl_scale.backend.arrays import Array, namespace
from mdrl_scale.targets.parts import Blend, Link
from mdrl_scale.targets.regression.power import PowerScale
from mdrl_scale.targets.scalers import NumberScaler

_PRIOR_STRENGTH = 3.0  # times the χ² distance of the weights from the prior's
_LEAST_WEIGHT, _LEAST_ERROR = 1e-4, 1e-4
_SLOPE_SPREADS = np.array([0.2, 0.3])  # of the priors on c₁ and c₂
_USUAL_SLOPES = np.array([0.0, 0.3])
_FARTHEST = 2.5  # deviations of m, beyond which σ does not follow it
_SUSPECT = 3.5  # deviations
_WIDEST = 3.0  # σ, in the labels' own deviations. Beyond the labels, its formula runs away


@dataclass(frozen=True)
class LinearBlend(Blend):
    bias: float
    spread: np.ndarray  # c₀, c₁ and c₂
    usual_variance: float  # among the members

    def link(self, total: Array) -> Array:
        xp, (mean, middle, disagreement) = namespace(total), self._terms(total)
        level, by_mean, by_disagreement = self.spread.tolist()
        deviation = xp.exp(level + by_mean * middle + by_disagreement * disagreement)
        return xp.column_stack([mean, deviation.clip(None, _WIDEST)])

    def _terms(self, total: Array) -> tuple[Array, Array, Array]:
        """Return m, and the two terms of log σ that c₁ and c₂ multiply."""
        mean = total[:, 0] + self.bias
        ratio = _variance(total, self.weights) / self.usual_variance
        return mean, mean.clip(-_FARTHEST, _FARTHEST), namespace(total).log(0.5 + ratio / 2) / 2


@dataclass(frozen=True)
class LinearLink(Link):
    scaler = NumberScaler
    blend = LinearBlend
    most_regret = 0.01

    scale: PowerScale

    def fit_blend(
        self, scores: np.ndarray, values: np.ndarray, prior_weights: np.ndarray, biased: bool
    ) -> LinearBlend:
        return fit_blend(scores, self.scale.forward(values), prior_weights)

    def losses(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.square(self.scale.forward(values) - predictions[:, 0])

    def log_loss(self, losses: np.ndarray) -> float:
        return len(losses) / 2 * math.log(losses.sum() + 1e-12)

    def suspicion(
        self, values: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        deviations = np.sqrt(self.losses(values, predictions)) / predictions[:, 1]
        return deviations / (deviations + 1), deviations >= _SUSPECT

    def vote(self, values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        near = self.scale.forward(values[neighbours])
        spreads = near.std(axis=1)
        deviations = np.maximum(spreads, spreads.mean() + 1e-3)  # ten rows may agree by chance
        return np.column_stack([near.mean(axis=1), deviations]).astype(np.float32)

    def unsure(self, predictions: Array) -> Array:
        """Widen each deviation to at least that of the labels themselves."""
        mean, deviation = predictions.T
        return namespace(predictions).column_stack([mean, deviation.clip(1, None)])

    def distance(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.abs(one - other)[:, 0]

    def teaches(self, teacher: Array) -> Array:
        """Leave out the given rows, which have no deviation, and whose noise must not be learnt."""
        return teacher[:, 1] > 0

    def student_predictions(self, outputs: Array) -> Array:
        xp, log_deviation = namespace(outputs), outputs[:, 1].clip(None, math.log(_WIDEST))
        return xp.column_stack([outputs[:, 0], xp.exp(log_deviation)])

    def student_outputs(self, predictions: np.ndarray) -> np.ndarray:
        return np.column_stack([predictions[:, 0], np.log(predictions[:, 1].clip(_LEAST_ERROR))])

    def student_loss(self, outputs: Any, teacher: Any, weights: Any) -> Any:
        errors = _misses(outputs, teacher) ** 2
        errors = errors + (outputs[:, 1] - teacher[:, 1].clip(_LEAST_ERROR).log()) ** 2
        return (weights[:, 0] * errors * self.teaches(teacher)).sum()

    def sureness(self, predictions: Array) -> Array:
        return 1 / (1 + predictions[:, 1])

    def regrets(self, student: np.ndarray, teacher: np.ndarray) -> np.ndarray:
        """Return the share by which the student's mean raises each row's expected error."""
        return _misses(student, teacher) ** 2 / 2


def _misses(student: Array, teacher: Array) -> Array:
    """Return how far each mean is from the teacher's, in the teacher's deviations."""
    return (student[:, 0] - teacher[:, 0]) / teacher[:, 1].clip(_LEAST_ERROR)


def fit_blend(scores: np.ndarray, y: np.ndarray, prior: np.ndarray) -> LinearBlend:
    """Fit on `scores` (candidates, rows, 2), for labels `y` of about unit variance."""
    prior = prior / prior.sum()
    if len(y) < 3:
        return LinearBlend(prior, 0.0, np.zeros(3), 1.0)
    members = scores[:, :, 0].T.astype(np.float64)
    centred, wanted = members - members.mean(axis=0), y - y.mean()
    # The best member's error is the unit in which the labels are weighed against the prior.
    error = max(np.square(centred - wanted[:, None]).mean(axis=0).min(), _LEAST_ERROR**2)
    pulls = np.sqrt(_PRIOR_STRENGTH * error / prior)
    system = np.vstack([centred, np.diag(pulls)]), np.concatenate([wanted, pulls * prior])
    weights = np.maximum(nnls(*system, maxiter=100 * len(prior))[0], _LEAST_WEIGHT)
    total = np.einsum("j,jrc->rc", weights, scores)
    usual = max(float(np.median(_variance(total, weights))), 1e-5)  # above float32's rounding
    blend = LinearBlend(weights, float(np.mean(y - total[:, 0])), np.zeros(3), usual)
    mean, *terms = blend._terms(total)
    return replace(blend, spread=_fit_spread(np.abs(y - mean) + _LEAST_ERROR, np.array(terms).T))


def _variance(total: Array, weights: np.ndarray) -> Array:
    """Return the weighted variance of the members' scores, from their sums of s and s²."""
    means = total / float(weights.sum())
    return (means[:, 1] - means[:, 0] ** 2).clip(0, None)


def _fit_spread(errors: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Fit c₀, c₁ and c₂ by Laplace's likelihood, which an outlier sways less than Gauss's."""

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs, strays = values[0] + terms @ values[1:], (values[1:] - _USUAL_SLOPES) / _SLOPE_SPREADS
        ratios = errors * np.exp(-logs)
        slopes = [(1 - ratios).sum(), *((1 - ratios) @ terms + strays / _SLOPE_SPREADS)]
        return (logs + ratios).sum() + strays @ strays / 2, np.array(slopes)

    bounds = [(-12, 12), (-1, 1), (0, 1.5)]
    best = minimize(loss, [np.log(errors.mean()), *_USUAL_SLOPES], jac=True, bounds=bounds).x
    best[0] += np.log(np.sqrt(np.pi / 2))  # from a mean error to a deviation
    return best
