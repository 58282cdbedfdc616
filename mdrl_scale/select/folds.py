"""Which rows the choice is made on, and which labels each fold hides."""

from typing import Any

import numpy as np

_MOST_HOPS = 10


def sample_rows(y: np.ndarray, size: int, edges: Any, seed: int) -> np.ndarray:
    """About `size` unlabelled rows, and up to half as many labelled ones, of every class."""
    if len(y) <= 1.5 * size and (y >= 0).sum() <= size:
        return np.arange(len(y))
    random = np.random.default_rng(seed)
    labelled = np.flatnonzero(y >= 0)
    if len(labelled) > size // 2:
        labelled = random.permutation(labelled)
        quota = np.maximum(np.bincount(y[labelled]) * (size // 2) // len(labelled), 5)
        labelled = labelled[place_in_class(y[labelled]) < quota[y[labelled]]]
    if edges is not None:
        return _surroundings(labelled, y, 4 * size, edges, random)
    # Drawn before the labels are looked at, so that the unlabelled rows are a fair sample.
    share = max((y < 0).mean(), 1 / len(y))
    drawn = random.choice(len(y), int(min(len(y), size / share)), replace=False)
    return np.union1d(labelled, drawn[y[drawn] < 0])


def spread_rows(rows: int, count: int, seed: int) -> np.ndarray:
    """At most `count` row numbers, drawn at random, in order."""
    if rows <= count:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))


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
    labelled: np.ndarray, y: np.ndarray, size: int, edges: Any, random: np.random.Generator
) -> np.ndarray:
    """A random sample would tear a given graph apart, so take the labels' neighbourhoods."""
    rows = frontier = np.sort(labelled)
    for _ in range(_MOST_HOPS):
        frontier = np.setdiff1d(edges[frontier].indices, rows)
        frontier = random.permutation(frontier[y[frontier] < 0])[: max(size - len(rows), 0)]
        rows = np.union1d(rows, frontier)
    return rows
