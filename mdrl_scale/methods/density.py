"""Tell classes by how crowded a row's surroundings are, among a sample of all rows.

Faults, junk and "other" are often just the rows that lie apart, which few labels cannot map.
"""

from dataclasses import replace

import numpy as np

from mdrl_scale.backend.arrays import Array, derived, namespace
from mdrl_scale.graph import Searcher
from mdrl_scale.methods.classifier import TrainingSet
from mdrl_scale.methods.logistic import Logistic
from mdrl_scale.store import Bundle


class Density(Logistic):
    name = "density"
    targets = ("multiclass",)
    slow_with_many_classes = True
    background_rows = 1000

    def fit(self, training: TrainingSet) -> Bundle:
        background = training.background
        assert background is not None
        floor = max(0.1 * float(_gaps(background, background).mean()), 1e-12)
        levels = np.log(_gaps(training.points, background) + floor)[:, None]
        line = super().fit(replace(training, points=levels))
        return {"background": background, "floor": floor, **line}

    def scores(self, points: Array, fitted: Bundle) -> Array:
        gaps = _gaps(points, fitted["background"])
        levels = namespace(gaps).log(gaps + fitted["floor"])[:, None]
        return super().scores(levels, fitted)


def _searcher(background: np.ndarray) -> Searcher:
    return Searcher(background.copy())


def _gaps(points: Array, background: np.ndarray) -> Array:
    """Return each row's mean distance to its five nearest background rows, other than itself."""
    distances = derived(_searcher, background).nearest(points, 6)[0]
    itself = distances[:, 0] <= 1e-3 * distances[:, -1]
    return namespace(points).where(itself, distances[:, 1:].mean(1), distances[:, :-1].mean(1))
