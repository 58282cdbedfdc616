"""The confidence from which rows can be used unseen, at a wanted precision.

With audit answers it is proven, by a fixed sequence of exact tests (Learn then Test, Angelopoulos
et al. 2021). Suppose that more than a share ε of the surest share t of the rows are wrong. Then n
random rows hold Binomial(n, > tε) such mistakes, so seeing very few refutes it. The share t grows
until a test fails, and one that deserves to fail passes with a chance of at most `RISK`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, bdtri

from mdrl_scale.predictions import NEVER
from mdrl_scale.store import Bundle

RISK = 0.1
_AMPLE_MISTAKES = 10  # an audit that expects so many at the limit is not overruled by an estimate
_SURPRISES = 0.2  # of the allowed mistakes, that even the surest rows are expected to hold
_SETTLED_SHARE, _SETTLED_CHANCE = 0.7, 0.8
_AUDIT_SIZES = np.outer(10 ** np.arange(1, 5), [1, 1.5, 2, 3, 4, 5, 7.5]).ravel().astype(int)


@dataclass(frozen=True)
class Checked:
    """Predictions whose true label is known."""

    confidence: np.ndarray
    right: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Threshold:
    precision: float
    confidence: float | None  # the least that is accepted; None if no row is
    guaranteed: bool

    def passes(self, confidence: np.ndarray) -> np.ndarray:
        return confidence >= (np.inf if self.confidence is None else self.confidence)


@dataclass(frozen=True)
class Acceptance:
    """All that a threshold is set from."""

    precision: float  # that the run asked for
    confidence: np.ndarray  # of evenly spaced predicted rows, the surest first
    held_out: Checked  # by cross-validation or by the audit
    audit: Checked | None  # drawn at random, and never learnt from
    needs_proof: bool = False  # the audit did worse than promised, so no estimate will do

    def threshold(self, precision: float | None = None) -> Threshold:
        precision = precision or self.precision
        if self.audit is not None:
            proven = self._proven(self.audit, 1 - precision)
            ample = round(len(self.audit.right) * (1 - precision), 6) >= _AMPLE_MISTAKES
            if proven is not None or ample:
                return Threshold(precision, proven, True)
        return Threshold(precision, None if self.needs_proof else self._estimated(precision), False)

    def answers_needed(self, precision: float) -> int | None:
        """An audit that would probably prove it for most of the rows that seem to reach it."""
        least = self._estimated(precision)
        if least is None:
            return None
        count = max(int(_SETTLED_SHARE * (self.confidence >= least).sum()), 1)
        share, mistakes = count / len(self.confidence), self._expected_mistakes[count - 1]
        for answers in _AUDIT_SIZES.tolist():
            allowed = np.count_nonzero(
                _least_rates(answers, 1 - precision) <= share * (1 - precision)
            )
            if allowed and bdtr(allowed - 1, answers, mistakes) >= _SETTLED_CHANCE:
                break
        return answers

    def _proven(self, audit: Checked, error: float) -> float | None:
        """Test k allows k mistakes, and takes the fewest rows for which that proves the case."""
        answers, size = len(audit.right), len(self.confidence)
        counts = np.ceil(_least_rates(answers, error) / error * size).astype(int)
        eligible = np.count_nonzero(self.confidence > NEVER)
        counts = counts[counts <= eligible]
        if not len(counts):
            return None
        # The sequence starts where the confidences promise the best chance. They know no answer.
        expected = self._expected_mistakes[counts - 1] + _SURPRISES * error * counts / size
        chances = bdtr(np.arange(len(counts)), answers, expected.clip(0, 1))
        bars = self.confidence[np.append(counts[chances.argmax() :], eligible) - 1]
        mistakes = np.sort(audit.confidence[~audit.right])
        seen = len(mistakes) - np.searchsorted(mistakes, bars)
        shares = np.searchsorted(-self.confidence, -bars, "right") / size  # ties come along
        passed = int(np.cumprod(bdtr(seen, answers, shares * error) <= RISK).sum())
        return float(bars[passed - 1]) if passed else None

    def _estimated(self, precision: float) -> float | None:
        """The lowest bar at which both the confidences and the held-out labels reach it."""
        checked, bars = self.held_out, self.confidence
        if not len(checked.right):
            return None
        order = np.argsort(-checked.confidence, kind="stable")
        surplus = np.cumsum([0, *(checked.weights * (checked.right - precision))[order]])
        shown = surplus[np.searchsorted(-checked.confidence[order], -bars, "right")] >= 0
        counts = np.searchsorted(-bars, -bars, "right")
        promised = self._expected_mistakes[counts - 1] * len(bars) <= (1 - precision) * counts
        fit = bars[shown & promised & (bars > NEVER)]
        return float(fit[-1]) if len(fit) else None

    @property
    def _expected_mistakes(self) -> np.ndarray:
        """Down to each row, as a share of all rows."""
        return np.cumsum(1 - self.confidence.clip(0, 1), dtype=np.float64) / len(self.confidence)

    def state(self) -> Bundle:
        audit = self.audit and dict(vars(self.audit))
        return {**vars(self), "held_out": dict(vars(self.held_out)), "audit": audit}

    @classmethod
    def from_state(cls, state: Bundle) -> "Acceptance":
        audit = state["audit"] and Checked(**state["audit"])
        parts: Bundle = {"held_out": Checked(**state["held_out"]), "audit": audit}
        return cls(**state | parts)


def _least_rates(answers: int, most: float) -> np.ndarray:
    """For 0, 1, 2... mistakes, the lowest rate that so few would refute, until it passes `most`."""
    return bdtri(np.arange(min(int(answers * most) + 1, answers)), answers, RISK)
