"""Weigh candidates into a calibrated probability for each label, from their out-of-fold scores.

u_l = a_l Σ_j w_j z_jl + b_l, and p_l = σ(u_l − c log(0.1 + Σ_{k≠l} σ(u_k))). Each label has its own
slope and offset. c is positive where labels compete, and negative where they come together.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from mdrl_scale.backend.arrays import Array, constant_like, namespace, row_sums
from mdrl_scale.backend.row_runs import blas_threads_for
from mdrl_scale.store import Bundle
from mdrl_scale.targets.multilabel.thresholds import UNTUNED, half_f1
from mdrl_scale.targets.parts import Blend, Link
from mdrl_scale.targets.scalers import ColumnScaler

_SHARPNESS, _SHARPNESS_SPREAD = 1.5, 0.7  # the weights' usual sum, and its logarithm's deviation
_PRIOR_STRENGTH = 10.0  # times the divergence of the weights' shares from the prior's
_SLOPE_SPREAD, _OFFSET_SPREAD, _RIVALRY_SPREAD = 0.25, 2.0, 0.5
_FEWEST_RIVALS = 0.1
_LARGEST_LOGIT = 15  # so that no prediction is as sure as a given label
_SUSPECT = 0.95
_MOST_VALUES = 8_000_000


@dataclass(frozen=True)
class SigmoidBlend(Blend):
    slopes: np.ndarray
    offsets: np.ndarray
    rivalry: float

    def link(self, total: Array) -> Array:
        own = total * constant_like(self.slopes, total) + constant_like(self.offsets, total)
        return _sigmoid(own - self.rivalry * namespace(own).log(_rivals(_sigmoid(own))))


@dataclass(frozen=True, eq=False)
class SigmoidLink(Link):
    scaler = ColumnScaler
    blend = SigmoidBlend

    shares: np.ndarray  # of the known cells that say yes, by tag
    threshold: float = UNTUNED  # at which a student is taken to give a tag

    @property
    def usual_sharpness(self) -> float:
        return _SHARPNESS

    def fit_blend(
        self, scores: np.ndarray, values: np.ndarray, prior_weights: np.ndarray, biased: bool
    ) -> SigmoidBlend:
        return fit_blend(scores, values, prior_weights, self.shares)

    def losses(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return -np.log(_of_answers(values, predictions)).sum(axis=1)

    def suspicion(
        self, values: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # A row's most doubtful cell counts. A rare answer is unlikely anywhere, so that is no sign.
        odds = _of_answers(values, predictions) / _of_answers(values, self.shares)
        scores = (1 - odds).max(axis=1, initial=0)
        return scores, scores >= _SUSPECT

    def vote(self, values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        yes, known = (sum(values[one] >= least for one in neighbours.T) for least in (1, 0))
        return ((yes + self.shares) / (known + 1)).astype(np.float32)

    def unsure(self, predictions: Array) -> Array:
        return (predictions + constant_like(self.shares, predictions)) / 2

    def student_predictions(self, outputs: Array) -> Array:
        return _sigmoid(self._logits(outputs))

    def student_outputs(self, predictions: np.ndarray) -> np.ndarray:
        return logit(predictions.clip(1e-3, 1 - 1e-3)) - logit(self.shares).astype(np.float32)

    def student_loss(self, outputs: Any, teacher: Any, weights: Any) -> Any:
        logits = self._logits(outputs)
        return (weights * (logits.logaddexp(logits.new_zeros(())) - teacher * logits)).sum()

    def gauge(self, teacher: np.ndarray) -> Bundle:
        """Return the threshold of the best micro-F1, near which the decision's own will lie."""
        return {"threshold": float(half_f1(teacher, teacher)[0])}

    def sureness(self, predictions: Array) -> Array:
        """Return how far the closest of a row's tags lies from the threshold."""
        return namespace(predictions).amin(abs(predictions - self.threshold), 1)

    def regrets(self, student: np.ndarray, teacher: np.ndarray) -> np.ndarray:
        """Return each row's part in the loss of micro-F1, from the tags on which the two differ."""
        differ = (student >= self.threshold) != (teacher >= self.threshold)
        return 2 * (differ * np.abs(teacher - self.threshold)).sum(axis=1) / self.shares.sum()

    def _logits(self, outputs: Array) -> Array:
        """Add each tag's usual odds, which a brief training would not reach for a rare one."""
        return outputs + constant_like(logit(self.shares), outputs)


def _of_answers(values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return the probability of each cell's own answer, and 1 where it has none."""
    own = np.where(values == 1, predictions, 1 - predictions)
    return np.where(values >= 0, own.clip(1e-12), 1)


def fit_blend(
    scores: np.ndarray, y: np.ndarray, prior: np.ndarray, shares: np.ndarray
) -> SigmoidBlend:
    """Fit on `scores` (candidates, rows, labels). `y` is -1 where it is unknown."""
    count, _, labels = scores.shape
    thinned = slice(None, None, 1 + scores.size // _MOST_VALUES)
    y, prior, usual_offsets = y[thinned], prior / prior.sum(), logit(shares)
    flat = np.ascontiguousarray(scores[:, thinned], np.float32).reshape(count, -1)
    known, yes = (y >= 0).astype(np.float32), (y == 1).astype(np.float32)
    spreads = np.repeat([_SLOPE_SPREAD, _OFFSET_SPREAD, _RIVALRY_SPREAD], [labels, labels, 1])

    def blend(values: np.ndarray) -> SigmoidBlend:
        """Read the weights, and then departures from the usual values in prior deviations."""
        log_slopes, offsets, rivalry = np.split(values[count:] * spreads, [labels, 2 * labels])
        return SigmoidBlend(
            values[:count], np.exp(log_slopes), usual_offsets + offsets, float(rivalry[0])
        )

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        one, departures = blend(values), values[count:]
        slopes = one.slopes.astype(np.float32)
        sloped = (one.weights.astype(np.float32) @ flat).reshape(y.shape) * slopes
        own = sloped + one.offsets.astype(np.float32)
        rivals = _rivals(alone := _sigmoid(own))
        logits = own - one.rivalry * (logs := np.log(rivals))
        errors = known * (_sigmoid(logits) - yes)
        shared = errors / rivals
        by_own = errors - one.rivalry * alone * (1 - alone) * (row_sums(shared) - shared)
        sharpness = one.weights.sum()
        strays = np.log(one.weights / (sharpness * prior))
        divergence = one.weights @ strays / sharpness
        excess = np.log(sharpness / _SHARPNESS) / _SHARPNESS_SPREAD
        total = (known * (np.logaddexp(0, logits) - yes * logits)).sum(dtype=np.float64)
        total += _PRIOR_STRENGTH * divergence + (excess**2 + departures @ departures) / 2
        pulls = _PRIOR_STRENGTH * (strays - divergence) + excess / _SHARPNESS_SPREAD
        by_rest = (by_own * sloped).sum(axis=0), by_own.sum(axis=0), [-(errors * logs).sum()]
        by_weight = flat @ (by_own * slopes).ravel() + pulls / sharpness
        return total, np.concatenate([by_weight, np.concatenate(by_rest) * spreads + departures])

    start = np.concatenate([prior * _SHARPNESS, np.zeros(len(spreads))])
    bounds = [(1e-4, 100)] * count + [(-10, 10)] * len(spreads)
    with blas_threads_for(flat.size):
        return blend(minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-7}).x)


def _sigmoid(logits: Array) -> Array:
    return 1 / (1 + namespace(logits).exp(-logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)))


def _rivals(probabilities: Array) -> Array:
    """Return how many other labels each row is expected to have."""
    return _FEWEST_RIVALS + (row_sums(probabilities) - probabilities).clip(0, None)
