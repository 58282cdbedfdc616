"""Poisson learning (Calder et al., 2020)."""

import numpy as np

from mdrl_scale.backend import Operator
from mdrl_scale.propagate.cg import conjugate_gradients
from mdrl_scale.propagate.problem import Problem, Solution
from mdrl_scale.propagate.system import System


def poisson(problem: Problem) -> Solution:
    """Solve (D − W) F = B, where F's degree-weighted mean is 0 in each component.

    B holds the labels, centred within each component, or there would be no solution. That leaves
    nothing in a component with one class, whose rows instead share that class's centred label.
    """
    operator, labelled = problem.operator, problem.labelled
    components = operator.hierarchy.components
    labels = problem.label_rows()
    counts = problem.by_component(labelled)
    shares = problem.by_component(labels, labelled) / np.maximum(counts, 1)[:, None]
    source = problem.spread_out(labels - shares[components[labelled]])
    # Holding one row of each component at 0 removes the constants from the null space.
    free = problem.reached & ~operator.remember("anchors", lambda: _anchors(operator))
    system = System(operator, free)
    scores, run = conjugate_gradients(problem, system, source=source)

    degrees = operator.positive_degrees
    volumes = np.maximum(problem.by_component(degrees), 1e-300)[:, None]
    offsets = -problem.by_component(scores, weights=degrees) / volumes
    pure = _has_one_class(problem, counts)
    sizes = problem.by_component(np.ones(operator.rows))[:, None]
    offsets[pure] = (shares[pure] - 1 / problem.classes) * sizes[pure] / volumes[pure]
    scores += offsets.astype(np.float32).take(components, axis=0)
    return Solution(scores, run)


def _anchors(operator: Operator) -> np.ndarray:
    """Return a mask of the first row of the greatest degree in each component."""
    hierarchy = operator.hierarchy

    def largest(values: np.ndarray) -> np.ndarray:
        best = np.full(hierarchy.count, -np.inf)
        np.maximum.at(best, hierarchy.components, values)
        best[: hierarchy.shared] = operator.ranks.max(best[: hierarchy.shared])
        return values == best[hierarchy.components]

    places = operator.start + np.arange(operator.rows, dtype=np.float64)
    return largest(np.where(largest(operator.degrees), -places, -np.inf))


def _has_one_class(problem: Problem, counts: np.ndarray) -> np.ndarray:
    """Return a mask of the components whose labels, `counts` in number, all agree."""
    codes = problem.labels.strata[problem.labelled].astype(np.float64)
    means = problem.by_component(codes, problem.labelled) / np.maximum(counts, 1)
    gaps = np.abs(codes - means[problem.operator.hierarchy.components[problem.labelled]])
    return (counts > 0) & (problem.by_component(gaps, problem.labelled) == 0)
