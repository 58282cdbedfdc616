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

_NO_BIAS, _SPREADS = 1e-6, (0.3, 1.5)  # of the prior on the bias: held-out answers choose
_POWER_SPREAD, _POWERS = 0.5, (0.05, 3)
_FOLDS, _LEAST_GAIN = 5, 2.0  # in the log likelihood of held-out answers
_ANSWERS_A_CLASS = 30  # from which so few parameters flatter less than folds would blur
_MOST_VALUES = 1_000_000


@dataclass(frozen=True)
class Correction:
    """The change that an audit calls for in the probabilities of rows that are not accepted."""

    power: float  # below 1, it softens the probabilities
    bias: np.ndarray
    bar: float | None  # the confidence from which rows are accepted
    costs: np.ndarray | None  # with which the class that has this confidence is picked

    def __call__(self, probabilities: Array) -> Array:
        """Return the corrected probabilities, on the same device."""
        xp = namespace(probabilities)
        logs = self.power * xp.log(probabilities.clip(1e-12, None))
        corrected = softmax(logs + constant_like(self.bias, logs))
        if self.bar is None:
            return corrected
        stakes = probabilities * (1 if self.costs is None else constant_like(self.costs, logs))
        confidence = probabilities[xp.arange(len(logs), device=logs.device), stakes.argmax(1)]
        kept = (confidence >= self.bar)[:, None]
        if self.costs is not None:  # under which even odds would favour the costliest class
            kept |= (xp.amax(corrected, 1) >= self.bar)[:, None]
        return xp.where(kept, probabilities, no_surer_than(corrected, self.bar - 1e-4))

    @property
    def moves_shares(self) -> bool:
        return bool(self.bias.any())

    def state(self) -> Bundle:
        return dict(vars(self))


def no_surer_than(probabilities: Array, most: float) -> Array:
    """Mix each row with even odds, just enough that no class has more than `most`."""
    even = 1 / probabilities.shape[1]
    leads = (namespace(probabilities).amax(probabilities, 1) - even).clip(1e-9, None)
    kept = (max(most - even, 1e-6) / leads).clip(None, 1)[:, None]
    return kept * probabilities + (1 - kept) * even


def fit_correction(
    probabilities: np.ndarray,
    classes: np.ndarray,
    bar: float | None,
    costs: np.ndarray | None,
    biased: bool,
) -> tuple[Correction, np.ndarray] | None:
    """Return a correction and the audit's corrected predictions, or None if it would not gain.

    Where answers are few, each prediction is corrected by a fit that did not see its own answer.
    Without `biased`, only the confidence is corrected.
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

    spreads = [_NO_BIAS, *_SPREADS] if biased else [_NO_BIAS]
    tried = {one: [fitted(folds != fold, one) for fold in range(_FOLDS)] for one in spreads}
    free = {one: held_out([replace(fit, bar=None) for fit in tried[one]]) for one in spreads}
    # A bias can fit the probabilities better and still label more rows wrongly.
    hits = {spread: np.sum(found.argmax(axis=1) == classes) for spread, found in free.items()}
    gains = {
        spread: np.sum(np.log(found[places, classes].clip(1e-12)) - logs[places, classes])
        for spread, found in free.items()
        if hits[spread] >= hits[_NO_BIAS]
    }
    best = max(gains, key=gains.__getitem__)
    if gains[best] < max(gains[_NO_BIAS], 0) + _LEAST_GAIN:
        best = _NO_BIAS
    correction = fitted(used, best)
    # Too modest a confidence misleads nobody, so that alone is left as it is.
    needed = gains[best] >= _LEAST_GAIN and (correction.moves_shares or correction.power < 1)
    if not needed:
        return None
    ample = len(logs) >= _ANSWERS_A_CLASS * logs.shape[1]
    return correction, correction(probabilities) if ample else held_out(tried[best])


def audited_shares(shares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Move the classes' `shares` towards an audit's `counts`, by as much as is not chance.

    That is James and Stein's estimate, with Pearson's χ² for the distance.
    """
    gaps = counts / counts.sum() - shares
    distance = counts.sum() * np.sum(gaps**2 / shares.clip(1e-9))
    return shares + gaps * np.clip(1 - (len(shares) - 1) / max(distance, 1e-9), 0, 0.999)


def _fit(logs: np.ndarray, classes: np.ndarray, spread: float) -> tuple[float, np.ndarray]:
    """Return the most probable power and bias, under Gaussian priors."""
    answers, width = np.arange(len(classes)), logs.shape[1]
    prior_mean = np.append(1.0, np.zeros(width))
    spreads = np.append(_POWER_SPREAD, np.full(width, spread))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = log_softmax(values[0] * logs + values[1:], axis=1)
        slopes, z_scores = np.exp(fitted), (values - prior_mean) / spreads
        slopes[answers, classes] -= 1
        slope = np.append((slopes * logs).sum(), slopes.sum(axis=0)) + z_scores / spreads
        return z_scores @ z_scores / 2 - fitted[answers, classes].sum(), slope

    bounds = [_POWERS, *[(None, None)] * width]
    best = minimize(loss, prior_mean, jac=True, bounds=bounds).x
    return float(best[0]), best[1:] * (spread > _NO_BIAS)
