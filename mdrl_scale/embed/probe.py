"""Fixed triplets on which a network is judged while it trains, and when it is done."""

import numpy as np
import torch

from mdrl_scale.data.rows import Rows
from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.mining import spread
from mdrl_scale.embed.training_config import TrainingConfig

_TRIPLETS = 2048
_COLLAPSED_BELOW = 0.05  # of the margin


class Probe:
    """Anchors are drawn from `anchors`; positives and negatives from the training rows.

    So a class needs only one held-out label to be judged.
    """

    def __init__(
        self, features: Rows, y: np.ndarray, training: RowsByClass, anchors: np.ndarray, seed: int
    ) -> None:
        random = np.random.default_rng(seed)
        anchors = np.resize(random.permutation(anchors), _TRIPLETS)
        codes = y[anchors]
        triplets = [anchors, training.draw(codes, random), training.draw_outside(codes, random)]
        rows, places = np.unique(np.concatenate(triplets), return_inverse=True)
        self.inputs = np.asarray(features[rows], np.float32)
        self._places = places.reshape(3, -1)

    @classmethod
    def on_training_rows(
        cls, features: Rows, y: np.ndarray, training: RowsByClass, seed: int
    ) -> "Probe":
        anchors = training.draw(np.resize(training.present, _TRIPLETS), np.random.default_rng(seed))
        return cls(features, y, training, anchors, seed)

    def loss(self, points: np.ndarray, config: TrainingConfig) -> float:
        """The mean loss of the triplets, where `points` embeds `inputs`."""
        near, far = self._distances(points, config)
        return float(np.maximum(config.margin + near - far, 0).mean())

    def collapsed(self, points: np.ndarray, config: TrainingConfig) -> bool:
        """Whether nearly all rows of different classes lie together, or any is not finite."""
        if not np.isfinite(points).all():
            return True
        far = self._distances(points, config)[1]
        return not np.quantile(far, 0.75) > _COLLAPSED_BELOW * config.margin

    def _distances(self, points: np.ndarray, config: TrainingConfig) -> np.ndarray:
        triplets = torch.from_numpy(points[self._places])
        distances = torch.linalg.vector_norm(triplets[1:] - triplets[0], dim=2)
        return (distances / (spread(triplets.flatten(0, 1)) if config.relative else 1)).numpy()
