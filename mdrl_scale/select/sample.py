"""Which rows the choice is made on."""

from typing import Any

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.select.effort import effort_for
from mdrl_scale.targets import Target

_MOST_HOPS, _FEWEST_TYPICAL = 10, 2
_GRAPH_FACTOR = 10  # a given graph needs no search, so a larger sample costs no more


def sample_rows(target: Target, size: int, edges: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """About `size` unlabelled rows, and up to half as many labelled ones.

    Also a mask over them, of the unlabelled rows that were drawn fairly. A random sample would tear
    a given graph apart, so with `edges` the rest are the neighbourhoods of those and the labels.
    """
    total, unlabelled = len(target), ~target.labelled
    if total <= (1.5 if edges is None else _GRAPH_FACTOR) * size and target.labelled.sum() <= size:
        return np.arange(total), unlabelled
    random = np.random.default_rng(seed)
    labelled = target.sample_labelled(size // 2, random)
    wanted = (size if edges is None else size // 10) / max(unlabelled.mean(), 1 / total)
    drawn = random.choice(total, int(min(total, wanted)), replace=False)
    drawn = drawn[unlabelled[drawn]]
    rows = np.union1d(labelled, drawn)
    if edges is not None:
        rows = _surroundings(rows, unlabelled, _GRAPH_FACTOR * size, edges, random)
    return rows, np.isin(rows, drawn)


def selection_rows(
    target: Target, edges: Any, left_out: np.ndarray, config: Config, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `sample_rows`, for these settings, and with no unlabelled row that is `left_out`."""
    size = effort_for(config.effort, len(target), target.width).sample
    edges = edges if config.graph.name in ("auto", "given") else None
    rows, fair = sample_rows(target, size, edges, seed)
    kept = ~np.isin(rows, unlabelled_among(left_out, target))
    return rows[kept], fair[kept]


def atypical_rows(target: Target, suggested: np.ndarray) -> np.ndarray:
    """A mask of the rows that were picked for being hard, and so do not stand for their class.

    A class with hardly any other label has to make do with them.
    """
    hard = np.zeros(len(target), bool)
    hard[suggested] = True
    return hard & (target.hide(hard).counts >= _FEWEST_TYPICAL)[target.groups]


def unlabelled_among(rows: np.ndarray, target: Target) -> np.ndarray:
    return rows[~target.take(rows).labelled]


def _surroundings(
    rows: np.ndarray, unlabelled: np.ndarray, size: int, edges: Any, random: np.random.Generator
) -> np.ndarray:
    frontier = rows
    for _ in range(_MOST_HOPS):
        frontier = np.setdiff1d(edges[frontier].indices, rows)
        frontier = random.permutation(frontier[unlabelled[frontier]])[: max(size - len(rows), 0)]
        rows = np.union1d(rows, frontier)
    return rows
