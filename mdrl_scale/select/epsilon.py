"""Choose a graph's ε on held-out labels, as the thesis does."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.selector import EnsembleSelector


def with_best_degree(search: SearchSpace, selector: EnsembleSelector, most: float) -> SearchSpace:
    """A collective: if ε is left open, set it through a mean degree of up to `most`.

    A degree carries over from fold to fold and to all rows, where ε itself would not.
    """
    graph, validation = search.config.graph, selector.validation
    left_open = graph.name == "epsilon" and graph.epsilon is None and graph.degree is None
    if not left_open or not any(one.graph for one in search.candidates(1)):
        return search

    def with_degree(degree: float) -> SearchSpace:
        config = replace(search.config, graph=replace(graph, degree=round(degree, 1)))
        return replace(search, config=config)

    def loss(degree: float) -> float:
        with_graph = (one for one in with_degree(degree).candidates(1) if one.graph)
        probe = max(with_graph, key=lambda one: one.prior_weight)
        validation.run([probe])
        return validation.job.ranks.agreed(float(selector.alone(probe)[1].sum()))

    return with_degree(bisect(loss, 4, max(5, min(len(validation.labels) / 2, most))))


def bisect(loss: Callable[[float], float], low: float, high: float, steps: int = 3) -> float:
    """Halve a range, on a log scale, around the best of its middle and its two quarter points."""
    loss_at = cache(lambda exponent: loss(float(np.exp(exponent))))
    middle, quarter = np.log(low * high) / 2, np.log(high / low) / 4
    for _ in range(steps):
        middle = min((middle, middle + quarter, middle - quarter), key=loss_at)
        quarter /= 2
    return float(np.exp(middle))
