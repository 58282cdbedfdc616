"""Choose a graph's ε or k on held-out labels, as the thesis does."""

from dataclasses import replace

import numpy as np

from mdrl_scale.config import GraphSettings, PropagateSettings
from mdrl_scale.graph import build_graph
from mdrl_scale.propagate import solve
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidates import NEIGHBOUR_COUNTS
from mdrl_scale.select.epsilon import bisect

_THESIS_GRAPH = GraphSettings()


def choose_epsilon(
    points: np.ndarray,
    y: np.ndarray,
    held_out: np.ndarray,
    job: Job,
    settings: GraphSettings = _THESIS_GRAPH,
) -> GraphSettings:
    """The ε graph that best recovers the labels under the mask `held_out`.

    The search is over the mean degree, which fixes ε and has the same range for any data.
    """

    def graph(degree: float) -> GraphSettings:
        return replace(settings, name="epsilon", degree=degree)

    def loss(degree: float) -> float:
        return _held_out_loss(points, y, held_out, graph(degree), job)

    return graph(bisect(loss, 4, max(5, min(len(points) / 2, 400))))


def choose_k(
    points: np.ndarray,
    y: np.ndarray,
    held_out: np.ndarray,
    job: Job,
    settings: GraphSettings = _THESIS_GRAPH,
) -> GraphSettings:
    """The k-nn graph that best recovers the labels under the mask `held_out`."""
    graphs = [replace(settings, name="knn", k=k) for k in NEIGHBOUR_COUNTS]
    return min(graphs, key=lambda graph: _held_out_loss(points, y, held_out, graph, job))


def _held_out_loss(
    points: np.ndarray, y: np.ndarray, held_out: np.ndarray, settings: GraphSettings, job: Job
) -> float:
    """The error rate, with the squared error to part ties and steady it on few labels."""
    graph, classes = build_graph(points, settings, job), int(y.max()) + 1
    shown = np.where(held_out, -1, y)[graph.rows]
    result = solve(graph.operator(job), shown, classes, PropagateSettings(name="thesis"), job)
    judged = (held_out & (y >= 0))[graph.rows]
    answers = y[graph.rows][judged]
    wrong = (result.scores[judged].argmax(axis=1) != answers) | ~result.reached[judged]
    squared = np.square(result.scores[judged] - np.eye(classes)[answers]).sum(axis=1)
    return float(wrong.mean() + 0.25 * squared.mean())
