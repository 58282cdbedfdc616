"""Bayes's rule on logarithms, for classes that compete and for tags that do not."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

_LEAST, _CERTAIN = 1e-6, 60
_LEVELLING_STEPS = 8


@dataclass(frozen=True)
class Odds:
    compete: bool
    weights: np.ndarray | None = None  # by which the rows at hand stand for all

    def mean(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each column's share of all rows."""
        return np.average(probabilities, axis=0, weights=self.weights)

    def of(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the logits of some probabilities."""
        kept = probabilities.clip(_LEAST, 1 - _LEAST).astype(np.float32)
        return np.log(kept) if self.compete else logit(kept)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        # Far smaller numbers would be subnormal, and slow every product that they enter.
        return (softmax(logits, axis=1) if self.compete else expit(logits)).clip(_LEAST**2)

    def moved(self, probabilities: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """Return the probabilities once some evidence is added to their logits."""
        return self.probabilities(self.of(probabilities) + evidence)

    def standardised(self, scores: np.ndarray) -> np.ndarray:
        """Scale scores to deviate by 1: all together if they compete, and else each by itself."""
        if not self.compete:
            return (scores - scores.mean(axis=0)) / scores.std(axis=0).clip(_LEAST)
        centred = scores - scores.mean(axis=1, keepdims=True)
        return centred / np.sqrt(centred.var(axis=0).mean()).clip(_LEAST)

    def with_shares(self, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Shift each column, so that its mean probability nears its share."""
        wanted = self.of(shares)
        logits = logits + wanted - logits.mean(axis=0)
        for _ in range(_LEVELLING_STEPS):
            logits += wanted - self.of(self.mean(self.probabilities(logits)))
        return logits

    def certain(self, true: np.ndarray) -> np.ndarray:
        """Return evidence that outweighs any logits, for the classes or tags that are `true`."""
        return np.where(true, 0 if self.compete else _CERTAIN, -_CERTAIN).astype(np.float32)

    def log_likelihoods(self, logits: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """Return how likely the logits make each row's evidence, but for a constant."""
        if self.compete:
            return logsumexp(logits + evidence, axis=1) - logsumexp(logits, axis=1)
        return (np.logaddexp(0, logits + evidence) - np.logaddexp(0, logits)).sum(axis=1)
