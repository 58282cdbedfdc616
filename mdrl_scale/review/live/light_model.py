"""Revise a run's predictions by the answers since, with a Gaussian process.

The run's predictions, as logits or as means, are the prior. Each answer says how far its own row's
should move, and the kernel carries that to the rows like it. The run's labelled rows hold still.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

from mdrl_scale.targets import Target

_TRUST = 0.9  # in an answer, against the prediction for its row
_NOISE_OF_TWO, _LEAST_NOISE = 2.0, 0.1  # variances, as multiples of the kernel's


@dataclass(frozen=True)
class LightModel:
    """It holds no answer, so that an undo or a restart gives just what the other answers give."""

    target: Target
    prior: np.ndarray  # the run's predictions
    outputs: np.ndarray  # the same, on the scale on which changes add up
    features: np.ndarray
    held: np.ndarray  # the Gram matrix of the labelled rows' features
    known: int  # columns that the run scored. The others are new classes

    @classmethod
    def of(
        cls, target: Target, scores: np.ndarray, features: np.ndarray, labelled: np.ndarray
    ) -> "LightModel":
        """`target` may have more classes than the run's `scores`."""
        prior, own = (
            np.pad(scores, ((0, 0), (0, target.width - scores.shape[1]))),
            features[labelled],
        )
        outputs = target.link.student_outputs(prior)
        return cls(target, prior, outputs, features, own.T @ own, scores.shape[1])

    def fit(self, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the features' weights, from the answers `values` for the rows at `places`."""
        encoding, prior, own = self.target.encoding, self.prior[places], self.features[places]
        aims = _TRUST * encoding.certain(values, prior) + (1 - _TRUST) * prior
        moves = self.target.link.student_outputs(aims) - self.outputs[places]
        moves[:, encoding.score_width :] = 0  # one answer says nothing of a spread
        gram, weights = self.held + own.T @ own, own.T @ moves
        # One class of many is less often right by chance, and of a new one nothing else is known.
        noise = (
            max(2 * _NOISE_OF_TWO / self.known, _LEAST_NOISE) if encoding.one_hot else _NOISE_OF_TWO
        )
        for columns, variance in (np.s_[: self.known], noise), (np.s_[self.known :], _LEAST_NOISE):
            if weights[:, columns].size:
                ridged = gram + variance * np.eye(len(gram))
                weights[:, columns] = solve(ridged, weights[:, columns], assume_a="pos")
        return weights

    def predict(self, weights: np.ndarray, places: slice | np.ndarray = slice(None)) -> np.ndarray:
        moved = self.outputs[places] + self.features[places] @ weights
        return self.target.link.student_predictions(moved)
