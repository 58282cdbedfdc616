"""Find the confidence from which rows can be used without review, at a wanted precision.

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
_SURE_MISTAKES = (
    0.2  # the share of the allowed error that even the surest rows are expected to have
)
_PROVEN_SHARE, _PROOF_CHANCE = 0.7, 0.8  # what `answers_needed` aims for
_AUDIT_SIZES = np.outer(10 ** np.arange(1, 5), [1, 1.5, 2, 3, 4, 5, 7.5]).ravel().astype(int)


@dataclass(frozen=True)
class Checked:
    """Predictions whose true label is known."""

    confidence: np.ndarray
    right: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Threshold:
    """The confidence from which rows are accepted, and whether an audit proves their precision."""

    precision: float
    confidence: float | None  # the least that is accepted; None if no row is
    guaranteed: bool

    def passes(self, confidence: np.ndarray) -> np.ndarray:
        return confidence >= (np.inf if self.confidence is None else self.confidence)


@dataclass(frozen=True)
class Acceptance:
    """The evidence from which a threshold can be set, for any precision."""

    precision: float  # that the run asked for
    confidence: np.ndarray  # of evenly spaced predicted rows, the surest first
    held_out: Checked  # by cross-validation or by the audit
    audit: Checked | None  # drawn at random, and never learnt from
    needs_proof: bool = False  # the audit did worse than promised, so no estimate will do

    def threshold(self, precision: float | None = None) -> Threshold:
        """Return the threshold that the audit proves, or else an estimated one."""
        precision = precision or self.precision
        if self.audit is not None:
            proven = self._proven(self.audit, 1 - precision)
            ample = round(len(self.audit.right) * (1 - precision), 6) >= _AMPLE_MISTAKES
            if proven is not None or ample:
                return Threshold(precision, proven, True)
        return Threshold(precision, None if self.needs_proof else self._estimated(precision), False)

    def answers_needed(self, precision: float) -> int | None:
        """Return the audit size likely to prove `precision` for most rows that seem to have it."""
        least = self._estimated(precision)
        if least is None:
            return None
        count = max(int(_PROVEN_SHARE * (self.confidence >= least).sum()), 1)
        share, mistakes = count / len(self.confidence), self._expected_mistakes[count - 1]
        error = 1 - precision
        for answers in _AUDIT_SIZES.tolist():
            allowed = np.count_nonzero(_least_rates(answers, error) <= share * error)
            if allowed and bdtr(allowed - 1, answers, mistakes) >= _PROOF_CHANCE:
                break
        return answers

    def _proven(self, audit: Checked, error: float) -> float | None:
        """Return the lowest confidence above which the audit proves an error rate under `error`.

        Test k allows k mistakes, and takes the fewest rows for which so few would be a proof.
        """
        answers, size = len(audit.right), len(self.confidence)
        counts = np.ceil(_least_rates(answers, error) / error * size).astype(int)
        eligible = np.count_nonzero(self.confidence > NEVER)
        counts = counts[counts <= eligible]
        if not len(counts):
            return None
        # The sequence starts where the confidences promise the best chance. They know no answer.
        expected = self._expected_mistakes[counts - 1] + _SURE_MISTAKES * error * counts / size
        chances = bdtr(np.arange(len(counts)), answers, expected.clip(0, 1))
        bars = self.confidence[np.append(counts[chances.argmax() :], eligible) - 1]
        mistakes = np.sort(audit.confidence[~audit.right])
        seen = len(mistakes) - np.searchsorted(mistakes, bars)
        shares = np.searchsorted(-self.confidence, -bars, "right") / size  # ties come along
        passed = int(np.cumprod(bdtr(seen, answers, shares * error) <= RISK).sum())
        return float(bars[passed - 1]) if passed else None

    def _estimated(self, precision: float) -> float | None:
        """Return the lowest threshold at which confidences and held-out labels both suffice."""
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
        """The expected mistakes among the surest 1, 2, 3... rows, as a share of all rows."""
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
    """Return the lowest error rate that 0, 1, 2... mistakes would refute, up to about `most`."""
    return bdtri(np.arange(min(int(answers * most) + 1, answers)), answers, RISK)
