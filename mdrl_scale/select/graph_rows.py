"""How many unlabelled rows the final graphs hold, and which. The model labels the others."""

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.data.rows import draw_among
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.labels import Labels
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.select.sample import unlabelled_among

_SLACK = 1.5  # so many times the rows cost less in the graph than a student would
ROWS_A_CLASS, _ROWS_A_LABEL = 100, 2


def chooses_graph_rows(features: FeatureSet, config: Config) -> bool:
    """Return whether the settings and the data leave the size of the graphs open."""
    is_auto = config.propagate.name == config.graph.name == "auto" and config.rounds is None
    return is_auto and config.graph_rows is None and features.edges is None


def least_graph_rows(features: FeatureSet, labels: Labels, config: Config) -> int | None:
    """Return the fewest unlabelled rows that the graphs may hold, or None for all.

    What the user names runs on all rows, unless `graph_rows` is set.
    """
    count = int(labels.labelled.sum())
    if config.graph_rows is not None:
        return config.graph_rows if config.graph_rows < len(labels) - count else None
    if not chooses_graph_rows(features, config):
        return None
    least = EFFORTS[config.effort].graph_rows
    return or_all(max(least, ROWS_A_CLASS * labels.target.width, _ROWS_A_LABEL * count), labels)


def draw_graph_rows(
    labels: Labels, size: int | None, seed: int, left_out: np.ndarray
) -> slice | np.ndarray:
    """Return every labelled row, and `size` others that are not `left_out`. A slice means all."""
    if size is None and not len(unlabelled_among(left_out, labels)):
        return slice(None)
    labelled, others = labels.labelled, ~labels.labelled
    others[left_out] = False
    drawn = draw_among(np.flatnonzero(others), size or len(labels), seed)
    return np.union1d(np.flatnonzero(labelled), drawn)


def or_all(size: int, labels: Labels) -> int | None:
    """Return the size, or None if it leaves too few rows out to be worth a draw."""
    return size if len(labels) > _SLACK * (size + labels.labelled.sum()) else None
