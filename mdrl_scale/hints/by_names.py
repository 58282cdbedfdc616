"""Learn the classes as clusters around their names, since a name only points at its rows."""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.hints.neighbourhoods import LeaveOneOut, Neighbourhoods, row_weights, unit_rows
from mdrl_scale.hints.odds import Odds
from mdrl_scale.labels.labels import Labels

# The weights in the logits. The means are of the rows as they are, and whitened.
_NAMES, _NEAR_LABELS, _MEANS, _RIDGE = 2.0, 8.0, (3.0, 2.0), 1.5
_OWN = 0.3  # the weight of a row's own similarities, beside those around it
_FIRST = 0.15  # of the names' weight, in the first beliefs
_SCALING = 0.85  # of the regression's columns. It is partial, as a large class rightly spreads more
_SOFTENING = 0.4  # the terms of the logits repeat each other
_LEAST_SHARE, _LEVELLING_STEPS = 0.01, 3  # the first is of an even share
_AMPLE_A_CLASS = 3  # true labels


@dataclass(frozen=True)
class Leaning:
    """What is supposed of the classes' shares. The default supposes nothing."""

    centring: float = 0.25  # of each name's mean similarity, which a large class raises too
    power: float = 0.0  # of each class's share, in its odds. Below 0, it levels the shares
    sharpness: float = 1.0
    half_trusted: int = 100  # rows a class, with which the clusters have half of their say


class ByNames:
    """Adds to the names what the present beliefs show: each class's mean, and a regression.

    Where few rows have a vote, as from an LLM, those count much as labelled rows do. Otherwise they
    would be lost among the beliefs that the names alone lead to.
    """

    def __init__(
        self,
        rows: Neighbourhoods,
        labels: Labels,
        odds: Odds,
        shares: np.ndarray,
        similarities: np.ndarray,
        voted: np.ndarray,
        leaning: Leaning,
    ) -> None:
        self._rows, self._odds, self.shares = rows, odds, shares
        self._voted, self._scarcity = voted, float(np.mean(~(voted | labels.labelled)))
        self._weights = row_weights(labels.labelled, len(shares), _AMPLE_A_CLASS)
        of_both = row_weights(voted | labels.labelled, len(shares), _AMPLE_A_CLASS)
        self._weights[voted] = of_both[voted]
        self._ridge = LeaveOneOut(rows.basis, self._weights)
        self._trust = len(labels) / (len(labels) + leaning.half_trusted * len(shares))
        smoothed = self._trust * rows.smooth(similarities) + _OWN * similarities
        smoothed -= smoothed.mean(axis=1, keepdims=True)
        smoothed -= self._trust * leaning.centring * smoothed.mean(axis=0)
        true = np.zeros_like(smoothed)
        true[labels.labelled] = labels.right_hand_side()
        names, near = _NAMES * odds.standardised(smoothed), _saturated(rows.smooth(true))
        self._fixed, self._leaning, self._offsets = names + near, leaning, np.float32(0)
        # Vague first beliefs let each class find its cluster.
        self.logits = self._leant(max(1 - self._trust, _FIRST) * names + near)

    @property
    def calibrated(self) -> np.ndarray:
        return self._held(_SOFTENING * self.logits)

    def step(self, evidence: np.ndarray) -> None:
        odds, fixed, logits = self._odds, self._fixed, self.logits
        if self._scarcity and self._voted.any():
            voted = self._voted[:, None]
            said = odds.probabilities(odds.of(self.shares) + evidence) * voted
            fixed = fixed + self._scarcity * _saturated(self._rows.around(said))
            logits = logits + self._scarcity * voted * (self.calibrated - logits)
        beliefs = odds.probabilities(logits + evidence)
        weighted, fitted = beliefs * self._weights[:, None], self._ridge(beliefs)
        fitted = (fitted - fitted.mean(axis=0)) / fitted.std(axis=0).clip(1e-9) ** _SCALING
        learnt = _RIDGE * odds.standardised(fitted)
        for weight, rows in zip(_MEANS, self._rows.directions, strict=True):
            learnt += weight * odds.standardised(rows @ unit_rows(weighted.T @ rows).T)
        if odds.compete:
            self.shares = odds.mean(beliefs)
        self.logits = self._leant(fixed + self._trust * learnt)

    def _leant(self, logits: np.ndarray) -> np.ndarray:
        odds, power, logits = self._odds, self._leaning.power, self._leaning.sharpness * logits
        if power > 0:
            self._offsets = power * odds.of(self.shares + _LEAST_SHARE / len(self.shares))
        for _ in range(_LEVELLING_STEPS if power < 0 else 0):  # damped, or it would overshoot
            shares = odds.mean(odds.probabilities(logits + self._offsets))
            wanted = power * odds.of(shares + _LEAST_SHARE / len(shares))
            self._offsets = self._offsets + (wanted - self._offsets) / (1 - power)
        return self._held(logits + self._offsets)

    def _held(self, logits: np.ndarray) -> np.ndarray:
        """Hold tags to their shares, since no rival keeps one from spreading to all rows."""
        return logits if self._odds.compete else self._odds.with_shares(logits, self.shares)


def _saturated(near: np.ndarray) -> np.ndarray:
    """Turn labels that were spread over the graph into logits, which overrule the names there."""
    total = near.sum(axis=1, keepdims=True)
    return _NEAR_LABELS * near / (total + max(total.mean(), 0.01))
