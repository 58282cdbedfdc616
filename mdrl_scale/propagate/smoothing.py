"""Smooth features over a graph, so that a plain classifier sees each row's neighbourhood."""

import numpy as np

from mdrl_scale.backend import Operator


def smooth(
    operator: Operator, points: np.ndarray, steps: int = 10, keep: float = 0.1
) -> np.ndarray:
    """Repeat H ← (1 − keep) S H + keep X, with S the graph normalised after adding self-loops."""
    degrees = np.asarray(operator.degrees, np.float32)[:, None]
    scale = 1 / np.sqrt(degrees + 1)
    smoothed = points
    for _ in range(steps):
        scaled = scale * smoothed
        smoothed = (1 - keep) * scale * (operator.multiply(scaled) + scaled) + keep * points
    return smoothed
