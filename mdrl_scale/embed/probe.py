"""Fixed triplets on which a network is judged while it trains, and when it is done."""

import numpy as np
import torch

from mdrl_scale.embed.classes import RowsByClass
from mdrl_scale.embed.embedding import TrainingData
from mdrl_scale.embed.mining import spread
from mdrl_scale.embed.training_config import TrainingConfig

_TRIPLETS = 2048
_COLLAPSED_BELOW = 0.05  # of the margin


class Probe:
    """Triplets whose positives and negatives are training rows, which `classes` holds.

    Only the `anchors` need be held out, so one held-out label is enough to judge a class. By
    default they are training rows too, equally many of each class.
    """

    def __init__(
        self, data: TrainingData, classes: RowsByClass, seed: int, anchors: np.ndarray | None = None
    ) -> None:
        if anchors is None:
            codes = np.resize(classes.present, _TRIPLETS)
            anchors = classes.draw(codes, np.random.default_rng(seed))
        random = np.random.default_rng(seed)
        anchors = np.resize(random.permutation(anchors), _TRIPLETS)
        codes = data.y[anchors]
        triplets = [anchors, classes.draw(codes, random), classes.draw_outside(codes, random)]
        rows, places = np.unique(np.concatenate(triplets), return_inverse=True)
        self.inputs = np.asarray(data.features[rows], np.float32)
        self._places = places.reshape(3, -1)

    def loss(self, points: np.ndarray, config: TrainingConfig) -> float:
        """Return the mean loss of the triplets, where `points` embeds `inputs`."""
        near, far = self._distances(points, config)
        return float(np.maximum(config.margin + near - far, 0).mean())

    def collapsed(self, points: np.ndarray, config: TrainingConfig) -> bool:
        """Return whether most rows of different classes lie together, or any is not finite."""
        if not np.isfinite(points).all():
            return True
        far = self._distances(points, config)[1]
        return not np.quantile(far, 0.75) > _COLLAPSED_BELOW * config.margin

    def _distances(self, points: np.ndarray, config: TrainingConfig) -> np.ndarray:
        triplets = torch.from_numpy(points[self._places])
        distances = torch.linalg.vector_norm(triplets[1:] - triplets[0], dim=2)
        return (distances / (spread(triplets.flatten(0, 1)) if config.relative else 1)).numpy()
