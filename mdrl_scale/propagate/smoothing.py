"""Smooth features over a graph, so that a plain classifier sees each row's neighbourhood."""

from typing import Any

import numpy as np

from mdrl_scale.backend import Operator
from mdrl_scale.data.rows import Rows
from mdrl_scale.graph import given_graph
from mdrl_scale.runtime.job import Job


def smooth_local_rows(edges: Any, scaled: Rows, job: Job) -> np.ndarray:
    """A collective: this rank's local rows, smoothed over the user's own graph."""
    graph = given_graph(edges, job)
    points = smooth(graph.operator(job), scaled[graph.rows])
    return job.ranks.send_to_owners(points, graph.rows, graph.size)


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
