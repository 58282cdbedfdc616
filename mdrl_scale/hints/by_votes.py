"""Learn how the classes look from the votes of similar rows."""

import numpy as np

from mdrl_scale.hints.neighbourhoods import LeaveOneOut, Neighbourhoods, row_weights
from mdrl_scale.hints.odds import Odds
from mdrl_scale.labels.labels import Labels, Source

_SCALES = 0.5, 0.75, 1, 1.5, 2, 3, 4  # the deviation of the logits
_AMPLE_A_CLASS = 30  # true labels


class ByVotes:
    """Predicts each row by a regression on what the other rows' own votes and labels say.

    Its predictions never teach it, or it would soon trust itself more than any source. They get
    the scale at which the rows' own votes are likeliest.
    """

    def __init__(
        self, rows: Neighbourhoods, labels: Labels, odds: Odds, shares: np.ndarray
    ) -> None:
        self._odds, self._weights = odds, row_weights(labels.labelled, len(shares), _AMPLE_A_CLASS)
        # Rows that were picked for being hard would call for too vague a scale.
        self._judging = np.where(labels.sources == Source.ANSWER, 1, self._weights)
        self._ridge = LeaveOneOut(rows.basis, self._weights)
        self.shares, self.logits = shares, np.empty(0)

    @property
    def calibrated(self) -> np.ndarray:
        return self.logits

    def step(self, evidence: np.ndarray) -> None:
        odds, weights = self._odds, self._judging
        said = odds.probabilities(odds.of(self.shares) + evidence)
        shares = odds.mean(said)
        # Rules only ever add tags, whose shares would then grow with each step.
        self.shares = shares if odds.compete else np.minimum(shares, self.shares)
        fitted = self._ridge(said)
        scores = odds.standardised(fitted - fitted.mean(axis=0))
        scaled = (odds.with_shares(scale * scores, self.shares) for scale in _SCALES)
        self.logits = max(scaled, key=lambda one: weights @ odds.log_likelihoods(one, evidence))
