"""Which rows the choice is made on, and which labels each fold hides."""

from typing import Any

import numpy as np

_MOST_HOPS = 10
_GRAPH_FACTOR = 10  # a given graph needs no search, so a larger sample costs no more


def sample_rows(y: np.ndarray, size: int, edges: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """About `size` unlabelled rows, and up to half as many labelled ones, of every class.

    Also a mask over them, of the unlabelled rows that were drawn fairly. A random sample would tear
    a given graph apart, so with `edges` the rest are the neighbourhoods of those and the labels.
    """
    if len(y) <= (1.5 if edges is None else _GRAPH_FACTOR) * size and (y >= 0).sum() <= size:
        return np.arange(len(y)), y < 0
    random = np.random.default_rng(seed)
    labelled = np.flatnonzero(y >= 0)
    if len(labelled) > size // 2:
        labelled = random.permutation(labelled)
        quota = np.maximum(np.bincount(y[labelled]) * (size // 2) // len(labelled), 5)
        labelled = labelled[place_in_class(y[labelled]) < quota[y[labelled]]]
    wanted = (size if edges is None else size // 10) / max((y < 0).mean(), 1 / len(y))
    drawn = random.choice(len(y), int(min(len(y), wanted)), replace=False)
    drawn = drawn[y[drawn] < 0]
    rows = np.union1d(labelled, drawn)
    if edges is not None:
        rows = _surroundings(rows, y, _GRAPH_FACTOR * size, edges, random)
    return rows, np.isin(rows, drawn)


def assign_folds(y: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's fold, balanced by class; -1 if unlabelled or its class's only label."""
    labelled = np.random.default_rng(seed).permutation(np.flatnonzero(y >= 0))
    labelled = labelled[np.bincount(y[labelled])[y[labelled]] > 1]
    dealt = labelled[np.argsort(y[labelled], kind="stable")]
    folds = np.full(len(y), -1)
    folds[dealt] = np.arange(len(dealt)) % count
    return folds


def place_in_class(codes: np.ndarray) -> np.ndarray:
    """How many earlier entries have the same class."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    place = np.empty(len(codes), np.int64)
    place[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return place


def _surroundings(
    rows: np.ndarray, y: np.ndarray, size: int, edges: Any, random: np.random.Generator
) -> np.ndarray:
    frontier = rows
    for _ in range(_MOST_HOPS):
        frontier = np.setdiff1d(edges[frontier].indices, rows)
        frontier = random.permutation(frontier[y[frontier] < 0])[: max(size - len(rows), 0)]
        rows = np.union1d(rows, frontier)
    return rows
