"""Revise a run's predictions by the answers since, with a Gaussian process.

The run's predictions, as logits or as means, are the prior. Each answer says how far its own row's
should move, and the kernel carries that to the rows like it. The run's labelled rows hold still.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from mdrl_scale.targets import Target

_TRUST = 0.9  # in an answer, against the prediction for its row
_WILDEST = 3  # deviations of the labels. A number that is further off may be a slip
_STEP = 0.1  # over which the link's slope is measured
_NOISE, _LEAST_NOISE = 2.0, 0.1  # an answer's variance, as a multiple of the kernel's


@dataclass(frozen=True)
class LightModel:
    """It holds no answer, so that an undo or a restart gives just what the other answers give."""

    target: Target
    prior: np.ndarray  # the run's predictions
    outputs: np.ndarray  # the same, on the scale on which changes add up
    features: np.ndarray
    held: np.ndarray  # the Gram matrix of the labelled rows' features
    scored: int  # columns that the run has. The others are new classes

    @classmethod
    def of(
        cls, target: Target, scores: np.ndarray, features: np.ndarray, labelled: np.ndarray
    ) -> "LightModel":
        """Start from the run's `scores`. The `target` may have more classes than they do."""
        scored, own = scores.shape[1], features[labelled]
        prior = np.pad(scores, ((0, 0), (0, target.width - scored)))
        return cls(target, prior, target.link.student_outputs(prior), features, own.T @ own, scored)

    def fit(self, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the features' weights, from the answers `values` for the rows at `places`."""
        encoding, outputs_of = self.target.encoding, self.target.link.student_outputs
        prior, own = self.prior[places], self.features[places]
        with np.errstate(over="ignore"):
            errors = (encoding.certain(values, prior) - prior).clip(-_WILDEST, _WILDEST)
        errors[:, encoding.score_width :] = 0  # one answer says nothing of a spread
        moves = outputs_of(prior + _TRUST * errors) - self.outputs[places]
        old, new = np.hsplit(moves, [self.scored])
        if encoding.one_hot:  # a choice among many classes tells more than a yes or no does
            noise = max(_NOISE * 2 / self.scored, _LEAST_NOISE)
        else:
            # Every "no" would lower a rare tag's odds. Moves in proportion to the errors cancel.
            even = np.full_like(prior, 0.5)
            linear = (outputs_of(even + _STEP * errors) - outputs_of(even)) / _STEP
            old, noise = linear[:, : self.scored], _NOISE
        gram = self.held + own.T @ own
        # Of a new class, nothing but the answers is known.
        return np.hstack(
            [_ridge(gram, own.T @ old, noise), _ridge(gram, own.T @ new, _LEAST_NOISE)]
        )

    def predict(self, weights: np.ndarray, places: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return the revised predictions for the rows at `places`."""
        moved = self.outputs[places] + self.features[places] @ weights
        return self.target.link.student_predictions(moved)


def _ridge(gram: np.ndarray, right: np.ndarray, noise: float) -> np.ndarray:
    if not right.any():
        return right
    return cho_solve(cho_factor(gram + noise * np.eye(len(gram))), right).astype(np.float32)
