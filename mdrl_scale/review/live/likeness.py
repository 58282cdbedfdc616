"""How alike the rows of a pool are: their neighbours, and the features of a kernel."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import euclidean_distances

from mdrl_scale.data.rows import draw_among
from mdrl_scale.graph.picking import random_walk, spread

_LANDMARKS, _WIDTH_AT, _WIDTH = 512, 10, 0.7
_SMOOTHING_HOPS = 3


@dataclass(frozen=True)
class Likeness:
    points: np.ndarray
    walk: sp.csr_matrix  # one step to a neighbour
    features: np.ndarray  # of unit length. Their inner products are the kernel

    @classmethod
    def of(cls, points: np.ndarray) -> "Likeness":
        """Approximate a Gaussian kernel by Nyström's method, and smooth it along the graph."""
        points = points.astype(np.float32)
        walk, landmarks = random_walk(points).astype(np.float32), draw_among(points, _LANDMARKS, 0)
        apart, between = (euclidean_distances(one, landmarks) for one in (points, landmarks))
        place = min(_WIDTH_AT, len(landmarks) // 4)
        gaps = np.partition(apart, place, axis=1)[:, place]
        width = _WIDTH * np.median(gaps[gaps > 0]) if gaps.any() else 1
        values, vectors = np.linalg.eigh(np.exp(-np.square(between / width, dtype=float)))
        kept = values > 1e-4
        whitening = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        # Rows are scaled to unit length anyway, and far ones would underflow.
        exponents = np.square(apart / width)
        near = np.exp((exponents.min(axis=1, keepdims=True) - exponents).clip(-30))
        features = spread(walk, _unit(near @ whitening), _SMOOTHING_HOPS)
        return cls(points, walk, _unit(features))

    def nearest(self, place: int, among: np.ndarray, count: int) -> np.ndarray:
        """Return those of the places `among` that lie nearest to this one, the nearest first."""
        among = among[among != place]
        gaps = np.square(self.points[among] - self.points[place]).sum(axis=1)
        return among[np.argsort(gaps, kind="stable")[:count]]


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
