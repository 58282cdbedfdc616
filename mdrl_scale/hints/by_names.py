"""Learn the classes as clusters around their names, since a name only points at its rows."""

import numpy as np

from mdrl_scale.hints.neighbourhoods import LeaveOneOut, Neighbourhoods, row_weights, unit_rows
from mdrl_scale.hints.odds import Odds
from mdrl_scale.labels.labels import Labels

# The weights in the logits. The means are of the rows as they are, and whitened.
_NAMES, _NEAR_LABELS, _MEANS, _RIDGE = 2.0, 8.0, (3.0, 2.0), 1.5
_OWN = 0.3  # the weight of a row's own similarities, beside those around it
_FIRST = 0.15  # of the names' weight, in the first beliefs
_HALF_TRUSTED = 100  # rows a class, with which the clusters have half of their say
# Classes need not be even, so two corrections go only part of the way. A large class raises its
# name's mean similarity, as a vague name does, and it spreads the regression's scores.
_CENTRING, _SCALING = 0.25, 0.85
_SOFTENING = 0.4  # the terms of the logits repeat each other
_AMPLE_A_CLASS = 3  # true labels


class ByNames:
    """Adds to the names what the present beliefs show: each class's mean, and a regression."""

    def __init__(
        self,
        rows: Neighbourhoods,
        labels: Labels,
        odds: Odds,
        shares: np.ndarray,
        similarities: np.ndarray,
    ) -> None:
        self._rows, self._odds, self.shares = rows, odds, shares
        self._weights = row_weights(labels, _AMPLE_A_CLASS)
        self._ridge = LeaveOneOut(rows.basis, self._weights)
        self._trust = len(labels) / (len(labels) + _HALF_TRUSTED * len(shares))
        smoothed = self._trust * rows.smooth(similarities) + _OWN * similarities
        smoothed -= smoothed.mean(axis=1, keepdims=True)
        smoothed -= self._trust * _CENTRING * smoothed.mean(axis=0)
        names, near = _NAMES * odds.standardised(smoothed), _near_labels(rows, labels)
        self._fixed = names + near
        # Vague first beliefs let each class find its cluster.
        self.logits = self._held(max(1 - self._trust, _FIRST) * names + near)

    @property
    def calibrated(self) -> np.ndarray:
        return self._held(_SOFTENING * self.logits)

    def step(self, evidence: np.ndarray) -> None:
        odds, beliefs = self._odds, self._odds.probabilities(self.logits + evidence)
        weighted, fitted = beliefs * self._weights[:, None], self._ridge(beliefs)
        fitted = (fitted - fitted.mean(axis=0)) / fitted.std(axis=0).clip(1e-9) ** _SCALING
        learnt = _RIDGE * odds.standardised(fitted)
        for weight, rows in zip(_MEANS, self._rows.directions, strict=True):
            learnt += weight * odds.standardised(rows @ unit_rows(weighted.T @ rows).T)
        self.logits = self._held(self._fixed + self._trust * learnt)
        if odds.compete:
            self.shares = odds.mean(beliefs)

    def _held(self, logits: np.ndarray) -> np.ndarray:
        """Hold tags to their shares, since no rival keeps one from spreading to all rows."""
        return logits if self._odds.compete else self._odds.with_shares(logits, self.shares)


def _near_labels(rows: Neighbourhoods, labels: Labels) -> np.ndarray:
    """Return the logits by which a true label overrules the names around it."""
    near = np.zeros((len(labels), labels.target.width), np.float32)
    near[labels.labelled] = labels.right_hand_side()
    near = rows.smooth(near)
    total = near.sum(axis=1, keepdims=True)
    return _NEAR_LABELS * near / (total + max(total.mean(), 0.01))
