"""Smooth features over a graph, so that a plain classifier sees each row's neighbourhood."""

import numpy as np

from mdrl_scale.backend import Operator
from mdrl_scale.data.rows import Rows
from mdrl_scale.graph import Graph
from mdrl_scale.runtime.job import Job

# Steps, and the share of a row that each keeps, over a graph that was built from the rows
_STRENGTHS = {"smoothed": (20, 0.05), "denoised": (3, 0.5)}
_UNIT_FROM_COLUMNS = 32


def smooth_local_rows(graph: Graph, kind: str, scaled: Rows, job: Job) -> np.ndarray:
    """A collective: return this rank's local rows, smoothed over the graph.

    `kind` is "smoothed" or "denoised", or "given" if the graph is the user's own.
    """
    operator, points = graph.operator(job), scaled[graph.rows]
    if kind == "given":
        points = smooth(operator, points)
    else:
        points = smooth(operator, points, *_STRENGTHS[kind], loop=0)
        if points.shape[1] >= _UNIT_FROM_COLUMNS:  # rows have shrunk unevenly towards the mean
            points /= np.sqrt(np.mean(points**2, axis=1, keepdims=True)).clip(1e-12)
    return job.ranks.send_to_owners(points, graph.rows, graph.size)


def smooth(
    operator: Operator, points: np.ndarray, steps: int = 10, keep: float = 0.1, loop: float = 1
) -> np.ndarray:
    """A collective: repeat H ← (1 − keep) S H + keep X, from H = X, the `points`.

    S is the graph, normalised symmetrically after self-loops of weight `loop` are added.
    """
    degrees = np.asarray(operator.degrees, np.float32)[:, None]
    scale = 1 / np.sqrt(degrees + loop).clip(1e-12)
    smoothed, kept = points, keep * points
    for _ in range(steps):
        scaled = scale * smoothed
        smoothed = operator.multiply(scaled)
        if loop:
            smoothed += loop * scaled
        smoothed *= (1 - keep) * scale
        smoothed += kept
    return smoothed
