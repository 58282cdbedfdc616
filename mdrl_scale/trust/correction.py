"""Correct the class shares and the confidence by the answers to an audit.

The probabilities become softmax(power · log p + bias), fitted to the answers. For the bias, the
count of each class is all that matters. The audit has already proven the precision of the accepted
rows as they were, so those stay as they are, and no other row may rise to join them.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from mdrl_scale.backend.arrays import Array, constant_like, namespace, softmax
from mdrl_scale.store import Bundle

_SPREADS = 0.03, 0.5, 2.0  # of the prior on the bias, among which held-out answers choose
_POWER_SPREAD, _LEAST_POWER = 0.5, 0.05
_FOLDS, _LEAST_GAIN = 5, 3.0  # in the log likelihood of held-out answers
_MOST_VALUES = 1_000_000


@dataclass(frozen=True)
class Correction:
    power: float  # below 1, it softens the probabilities
    bias: np.ndarray
    bar: float | None  # the confidence from which rows are accepted
    costs: np.ndarray | None  # with which the class that has this confidence is picked

    def __call__(self, probabilities: Array) -> Array:
        """Return the corrected probabilities, where the given ones are."""
        xp = namespace(probabilities)
        logs = self.power * xp.log(probabilities.clip(1e-12, None))
        corrected = softmax(logs + constant_like(self.bias, logs))
        if self.bar is None:
            return corrected
        stakes = (
            probabilities if self.costs is None else probabilities * constant_like(self.costs, logs)
        )
        confidence = probabilities[xp.arange(len(logs), device=logs.device), stakes.argmax(1)]
        accepted = (confidence >= self.bar)[:, None]
        return xp.where(accepted, probabilities, no_surer_than(corrected, self.bar - 1e-4))

    def state(self) -> Bundle:
        return dict(vars(self))


def no_surer_than(probabilities: Array, most: float) -> Array:
    """Mix each row with even odds, just enough that no class has more than `most`."""
    even = 1 / probabilities.shape[1]
    leads = (namespace(probabilities).amax(probabilities, 1) - even).clip(1e-9, None)
    kept = (max(most - even, 1e-6) / leads).clip(None, 1)[:, None]
    return kept * probabilities + (1 - kept) * even


def fit_correction(
    probabilities: np.ndarray, classes: np.ndarray, bar: float | None, costs: np.ndarray | None
) -> tuple[Correction, np.ndarray] | None:
    """Fit to the audit's predictions and answers. None unless held-out answers show a gain.

    Also returns those predictions, each corrected by a fit that did not see its answer.
    """
    logs = np.log(probabilities.astype(np.float64).clip(1e-12))
    places = np.arange(len(logs))
    folds, used = places % _FOLDS, places % (1 + logs.size // _MOST_VALUES) == 0

    def fitted(rows: np.ndarray, spread: float) -> Correction:
        return Correction(*_fit(logs[rows & used], classes[rows & used], spread), bar, costs)

    def held_out(corrections: list[Correction]) -> np.ndarray:
        found = np.empty_like(probabilities)
        for fold, correction in enumerate(corrections):
            found[folds == fold] = correction(probabilities[folds == fold])
        return found

    tried = {one: [fitted(folds != fold, one) for fold in range(_FOLDS)] for one in _SPREADS}
    gains = {
        spread: np.sum(
            np.log(held_out([replace(one, bar=None) for one in own])[places, classes].clip(1e-12))
            - logs[places, classes]
        )
        for spread, own in tried.items()
    }
    best = max(gains, key=gains.__getitem__)
    return (fitted(used, best), held_out(tried[best])) if gains[best] >= _LEAST_GAIN else None


def _fit(logs: np.ndarray, classes: np.ndarray, spread: float) -> tuple[float, np.ndarray]:
    """Return the likeliest power and bias."""
    answers, width = np.arange(len(classes)), logs.shape[1]
    usual, spreads = (
        np.append(1.0, np.zeros(width)),
        np.append(_POWER_SPREAD, np.full(width, spread)),
    )

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = log_softmax(values[0] * logs + values[1:], axis=1)
        slopes, strays = np.exp(fitted), (values - usual) / spreads
        slopes[answers, classes] -= 1
        slope = np.append((slopes * logs).sum(), slopes.sum(axis=0)) + strays / spreads
        return strays @ strays / 2 - fitted[answers, classes].sum(), slope

    bounds = [(_LEAST_POWER, 1), *[(None, None)] * width]
    best = minimize(loss, usual, jac=True, bounds=bounds).x
    return float(best[0]), best[1:]
