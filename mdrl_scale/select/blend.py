"""Weigh candidates into one calibrated probability, from their out-of-fold evidence.

p = (1 − ρ) softmax(Σ_j w_j z_j + b) + ρ / classes. The weights are drawn towards the candidates'
prior trust, so that a handful of labels gives the robust default and many give what they show.
ρ takes up wrong labels, which would otherwise blur every confidence.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

_USUAL_SHARPNESS = 3.0  # the sum of the weights, before any evidence
_SHARPNESS_SPREAD = 4.0
_WEIGHT_SPREAD = 0.7
_BIAS_SPREAD = 0.5
_CLEAN_LABELS = 5  # the prior on ρ: as if this many labels had been seen to be right
_MOST_VALUES = 8_000_000


@dataclass(frozen=True)
class Blend:
    weights: np.ndarray
    bias: np.ndarray
    noise: float

    def probabilities(self, evidence: Iterable[np.ndarray]) -> np.ndarray:
        """`evidence` has a (rows, classes) array for each weight."""
        weighted = (np.float32(w) * part for w, part in zip(self.weights, evidence, strict=True))
        return self.from_sum(sum(weighted))  # type: ignore[arg-type]

    def from_sum(self, weighted: np.ndarray) -> np.ndarray:
        return self.blurred(softmax(weighted + self.bias.astype(np.float32), axis=1))

    def blurred(self, clean: np.ndarray) -> np.ndarray:
        return (1 - self.noise) * clean + self.noise / len(self.bias)


def fit_blend(
    evidence: np.ndarray, answers: np.ndarray, trust: np.ndarray, *, biased: bool = True
) -> Blend:
    """Fit on `evidence` (candidates, rows, classes). Without `biased`, no label can change."""
    count, rows, classes = evidence.shape
    trust = trust / trust.sum()
    if rows == 0:
        return Blend(trust * _USUAL_SHARPNESS / 1.5, np.zeros(classes), 0.05)
    thinned = slice(None, None, -(-evidence.size // _MOST_VALUES))
    evidence, answers = evidence[:, thinned], answers[thinned]
    flat = np.ascontiguousarray(evidence.transpose(0, 2, 1), np.float64).reshape(count, -1)
    right = answers, np.arange(len(answers))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias, noise = values[:count], values[count:-1], values[-1] / 10
        clean = softmax((weights @ flat).reshape(classes, -1) + bias[:, None], axis=0)
        likelihood = (1 - noise) * clean[right] + noise / classes
        pull = (1 - noise) * clean[right] / likelihood
        slope_noise = ((clean[right] - 1 / classes) / likelihood).sum()
        slopes = clean * pull
        slopes[right] -= pull
        sharpness = weights.sum()
        stray = (weights - sharpness * trust) / _WEIGHT_SPREAD
        excess = (sharpness - _USUAL_SHARPNESS) / _SHARPNESS_SPREAD
        penalty = (stray @ stray + excess**2 + bias @ bias / _BIAS_SPREAD**2) / 2
        total = penalty - np.log(likelihood).sum() - _CLEAN_LABELS * np.log1p(-noise)
        return total, np.concatenate(
            [
                flat @ slopes.ravel()
                + (stray - stray @ trust) / _WEIGHT_SPREAD
                + excess / _SHARPNESS_SPREAD,
                slopes.sum(axis=1) + bias / _BIAS_SPREAD**2,
                [(slope_noise + _CLEAN_LABELS / (1 - noise)) / 10],
            ]
        )

    # Sharp weights with much noise are a second minimum, which only a start near it finds.
    start = np.concatenate([trust * _USUAL_SHARPNESS, np.zeros(classes), [2.0]])
    least_weight = 0.05 if count == 1 else 0.0
    # A class that is never the answer here would only be pushed down.
    bias_range = (None, None) if biased and len(np.unique(answers)) == classes else (0, 0)
    bounds = [(least_weight, None)] * count + [bias_range] * classes + [(5 / (rows + 50), 7)]
    best = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
    return Blend(best[:count], best[count:-1], float(best[-1] / 10))


def log_losses(probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probabilities[np.arange(len(answers)), answers], 1e-12))
