"""Draw the rows that selection works on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.labels import Labels, Source
from mdrl_scale.select.effort import effort_for

_MOST_HOPS = 10
_GRAPH_FACTOR = 10  # a given graph needs no search, so a larger sample costs no more


@dataclass(frozen=True)
class Sample:
    """The rows that are cross-validated."""

    rows: np.ndarray
    fair: np.ndarray  # a mask over them, of the unlabelled ones that were drawn at random
    added: np.ndarray  # the rows of an audit that the draw had missed

    @classmethod
    def draw(cls, features: FeatureSet, labels: Labels, config: Config, seed: int) -> "Sample":
        """Draw the rows. An audit's answers always join, so that they can contradict the rest."""
        drawn, fair = selection_rows(labels, features.edges, features.left_out, config, seed)
        added = np.setdiff1d(labels.rows_from(Source.AUDIT), drawn)
        rows = np.union1d(drawn, added)
        return cls(rows, np.isin(rows, drawn[fair]), added)


def sample_rows(labels: Labels, size: int, edges: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return about `size` unlabelled rows and up to half as many labelled ones, and `Sample.fair`.

    A random sample would tear a given graph apart. So with `edges` only some unlabelled rows are
    drawn at random, and the rest are the neighbourhoods of those and of the labels.
    """
    total, unlabelled = len(labels), ~labels.labelled
    if total <= (1.5 if edges is None else _GRAPH_FACTOR) * size and labels.labelled.sum() <= size:
        return np.arange(total), unlabelled
    random = np.random.default_rng(seed)
    labelled = labels.sample_labelled(size // 2, random)
    wanted = (size if edges is None else size // 10) / max(unlabelled.mean(), 1 / total)
    drawn = random.choice(total, int(min(total, wanted)), replace=False)
    drawn = drawn[unlabelled[drawn]]
    rows = np.union1d(labelled, drawn)
    if edges is not None:
        rows = _surroundings(rows, unlabelled, _GRAPH_FACTOR * size, edges, random)
    return rows, np.isin(rows, drawn)


def selection_rows(
    labels: Labels, edges: Any, left_out: np.ndarray, config: Config, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Call `sample_rows` as the settings ask, and drop the unlabelled rows that are `left_out`."""
    size = effort_for(config.effort, labels).sample
    edges = edges if config.graph.name in ("auto", "given") else None
    rows, fair = sample_rows(labels, size, edges, seed)
    kept = ~np.isin(rows, unlabelled_among(left_out, labels))
    return rows[kept], fair[kept]


def unlabelled_among(rows: np.ndarray, labels: Labels) -> np.ndarray:
    return rows[~labels.take(rows).labelled]


def _surroundings(
    rows: np.ndarray, unlabelled: np.ndarray, size: int, edges: Any, random: np.random.Generator
) -> np.ndarray:
    """Add unlabelled neighbours to `rows`, hop by hop, up to `size` in all."""
    frontier = rows
    for _ in range(_MOST_HOPS):
        frontier = np.setdiff1d(edges[frontier].indices, rows)
        frontier = random.permutation(frontier[unlabelled[frontier]])[: max(size - len(rows), 0)]
        rows = np.union1d(rows, frontier)
    return rows
