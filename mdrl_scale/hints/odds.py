"""Bayes's rule on logarithms, for classes that compete and for tags that do not."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax

_LEAST = 1e-6
_LEVELLING_STEPS = 8


@dataclass(frozen=True)
class Odds:
    compete: bool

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

    def offsets_for(self, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return what to add to each column, so that its mean probability nears its share."""
        offsets = np.zeros(len(shares), np.float32)
        for _ in range(_LEVELLING_STEPS):
            offsets += self.of(shares) - self.of(self.probabilities(logits + offsets).mean(axis=0))
        return offsets
