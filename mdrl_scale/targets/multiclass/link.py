"""Weigh candidates into one calibrated probability, from their out-of-fold scores.

p = (1 − ρ) softmax(Σ_j w_j z_j + b) + ρ / classes. The weights are drawn towards the candidates'
prior weights, so that a handful of labels gives the robust default and many give what they show.
ρ takes up wrong labels, which would otherwise blur every confidence.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.optimize import minimize

from mdrl_scale.backend.arrays import Array, constant_like, namespace, softmax
from mdrl_scale.backend.row_runs import blas_threads_for, map_rows
from mdrl_scale.store import Bundle
from mdrl_scale.targets.multiclass.shares import reweigh
from mdrl_scale.targets.parts import Blend, LabelShift, Link
from mdrl_scale.targets.scalers import ClassScaler

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

_SHARPNESS_SPREAD = 0.4  # of the logarithm of the weights' sum, around log₂(classes) − 0.2
_PRIOR_STRENGTH = 3.0  # times the divergence of the weights' shares from the prior's
_BIAS_SPREAD = 0.3
_LEAST_WEIGHT = 1e-4
_CLEAN_LABELS = 5  # the prior on ρ: as if this many labels had been seen to be right
_MOST_VALUES = 8_000_000
_LEAST_LOGIT = -35  # far below the noise, and far above the slow subnormal numbers
_NOISY = 0.05  # share of random labels from which any is left out
_SUSPECT = 0.9  # the likeliest class's part of what it and the label have together


@dataclass(frozen=True)
class SoftmaxBlend(Blend):
    bias: np.ndarray
    noise: float
    share_ratio: np.ndarray | None = None  # see `LabelShift`
    power: float = 1

    def link(self, total: Array) -> Array:
        return map_rows(self._link, total, len(self.bias))

    def _link(self, total: Array) -> Array:
        clean = softmax(total + constant_like(self.bias, total))
        blurred = (1 - self.noise) * clean + self.noise / len(self.bias)
        if self.share_ratio is None:
            return blurred
        return reweigh(blurred, self.share_ratio, self.power)

    def shifted(self, shift: LabelShift) -> Self:
        return replace(self, share_ratio=shift.ratio, power=shift.power)

    def state(self) -> Bundle:
        fitted = {"weights": self.weights, "bias": self.bias, "noise": self.noise}
        fitted |= {} if self.power == 1 else {"power": self.power}  # it is part of stage keys
        return {"blend": fitted, "share_ratio": self.share_ratio}

    @classmethod
    def from_state(cls, state: Bundle) -> Self:
        return cls(**state["blend"], share_ratio=state["share_ratio"])


@dataclass(frozen=True)
class SoftmaxLink(Link):
    scaler = ClassScaler
    blend = SoftmaxBlend

    classes: int
    by_margin: bool = False  # see `gauge`

    @property
    def usual_sharpness(self) -> float:
        return _usual_sharpness(self.classes)

    def fit_blend(
        self, scores: np.ndarray, values: np.ndarray, prior_weights: np.ndarray, biased: bool
    ) -> SoftmaxBlend:
        return fit_blend(scores, values, prior_weights, biased=biased)

    def losses(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return -np.log(_of_label(values, predictions))

    def likely_wrong(
        self, labels: Labels, held_out: Labels, losses: np.ndarray, blend: Any
    ) -> np.ndarray:
        """Where many labels are wrong, mark those that noise explains far better than the model."""
        by_noise = blend.noise / self.classes / np.exp(-losses)
        wrong = (by_noise > 0.7) & (blend.noise > _NOISY)
        spared = held_out.take(wrong).counts > labels.counts / 2
        return wrong & ~spared[held_out.values]

    def suspicion(
        self, values: np.ndarray, predictions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        best, own = predictions.max(axis=1, initial=0), _of_label(values, predictions)
        scores = best / (best + own)
        # A label that is likelier than a blind guess is a near miss, and no slip.
        return scores, (scores >= _SUSPECT) & (own < 1 / self.classes)

    def vote(self, values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        votes = np.full((len(neighbours), self.classes), 0.5 / self.classes, np.float32)
        np.add.at(votes, (np.arange(len(votes))[:, None], values[neighbours]), 1)
        return votes / votes.sum(axis=1, keepdims=True)

    def unsure(self, predictions: Array) -> Array:
        return 0.1 * predictions + 0.9 / self.classes

    def student_predictions(self, outputs: Array) -> Array:
        return softmax(outputs)

    def student_outputs(self, predictions: np.ndarray) -> np.ndarray:
        return np.log(predictions.clip(0.01 / self.classes))

    def student_loss(self, outputs: Any, teacher: Any, weights: Any) -> Any:
        return -(teacher * weights * outputs.log_softmax(1)).sum()

    def gauge(self, teacher: np.ndarray) -> Bundle:
        return {"by_margin": True}

    def sureness(self, predictions: Array) -> Array:
        """Return the likeliest class's probability, or with `by_margin` its lead over the next."""
        xp = namespace(predictions)
        best = xp.amax(predictions, 1)
        if not self.by_margin:
            return best
        codes = xp.arange(self.classes, device=predictions.device)
        return best - xp.amax(predictions * (codes != predictions.argmax(1)[:, None]), 1)

    def regrets(self, student: np.ndarray, teacher: np.ndarray) -> np.ndarray:
        """Return how much less likely the teacher finds the student's class than its own."""
        return teacher.max(axis=1) - teacher[np.arange(len(teacher)), student.argmax(axis=1)]


def _usual_sharpness(classes: int) -> float:
    return float(np.log2(max(classes, 2)) - 0.2)


def _of_label(values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return the probability of each row's own label, kept above 0."""
    return np.maximum(predictions[np.arange(len(values)), values], 1e-12)


def fit_blend(
    scores: np.ndarray, y: np.ndarray, prior: np.ndarray, *, biased: bool = True
) -> SoftmaxBlend:
    """Fit on `scores` (candidates, rows, classes). Without `biased`, no label can change."""
    count, rows, classes = scores.shape
    prior, usual_sharpness = prior / prior.sum(), _usual_sharpness(classes)
    # Rows of one class would favour whichever member always names it.
    if len(np.unique(y)) < 2:
        return SoftmaxBlend(prior * min(usual_sharpness, 2.0), np.zeros(classes), 0.05)
    thinned = slice(None, None, -(-scores.size // _MOST_VALUES))
    scores, y = scores[:, thinned], y[thinned]
    flat = np.ascontiguousarray(scores.transpose(0, 2, 1), np.float32).reshape(count, -1)
    right = y * np.int64(len(y)) + np.arange(len(y))
    # One float32 table of (classes, rows) serves as logits, their powers, and then slopes.
    table = np.empty((classes, len(y)), np.float32)
    cells = table.ravel()

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias, noise = values[:count], values[count:-1], values[-1] / 10
        np.dot(weights.astype(np.float32), flat, out=cells)
        np.add(table, bias.astype(np.float32)[:, None], out=table)
        np.subtract(table, table.max(axis=0), out=table)
        np.exp(np.maximum(table, _LEAST_LOGIT, out=table), out=table)
        sums = table.sum(axis=0, dtype=np.float64)
        clean = cells[right] / sums
        likelihood = (1 - noise) * clean + noise / classes
        pull = (1 - noise) * clean / likelihood
        slope_noise = ((clean - 1 / classes) / likelihood).sum()
        np.multiply(table, (pull / sums).astype(np.float32), out=table)
        cells[right] = pull * (clean - 1)
        sharpness = weights.sum()
        strays = np.log(weights / (sharpness * prior))
        divergence = weights @ strays / sharpness
        excess = np.log(sharpness / usual_sharpness) / _SHARPNESS_SPREAD
        penalty = _PRIOR_STRENGTH * divergence + (excess**2 + bias @ bias / _BIAS_SPREAD**2) / 2
        pulls = _PRIOR_STRENGTH * (strays - divergence) + excess / _SHARPNESS_SPREAD
        total = penalty - np.log(likelihood).sum() - _CLEAN_LABELS * np.log1p(-noise)
        return total, np.concatenate(
            [
                flat @ cells + pulls / sharpness,
                table.sum(axis=1) + bias / _BIAS_SPREAD**2,
                [(slope_noise + _CLEAN_LABELS / (1 - noise)) / 10],
            ]
        )

    # Sharp weights with much noise are a second minimum, which only a start near it finds.
    start = np.concatenate([prior * usual_sharpness, np.zeros(classes), [2.0]])
    least_weight = 0.05 if count == 1 else _LEAST_WEIGHT
    # A class that is never the label here would only be pushed down.
    bias_range = (None, None) if biased and len(np.unique(y)) == classes else (0, 0)
    bounds = [(least_weight, None)] * count + [bias_range] * classes + [(5 / (rows + 50), 7)]
    with blas_threads_for(flat.size):
        best = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
    return SoftmaxBlend(best[:count], best[count:-1], float(best[-1] / 10))
