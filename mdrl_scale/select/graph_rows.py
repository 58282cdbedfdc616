"""How many unlabelled rows the final graphs hold, and which. A student labels the others."""

from dataclasses import replace

import numpy as np

from mdrl_scale.config import Config
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.data.rows import draw_among
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.labels import Labels
from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.select.sample import unlabelled_among
from mdrl_scale.select.selector import EnsembleSelector, gains
from mdrl_scale.targets.scores import DENSE_UP_TO

_SLACK = 1.5  # so many times the rows cost less in the graph than a student would
_ROWS_A_CLASS, _ROWS_A_LABEL = 100, 2
_GROWTH, _MOST_GROWTHS = 4, 2
_LEAST_GAIN, _STANDARD_ERRORS = 0.1, 2


def least_graph_rows(features: FeatureSet, labels: Labels, config: Config) -> int | None:
    """Return the fewest unlabelled rows that the graphs may hold, or None for all.

    What the user names runs on all rows, unless `graph_rows` is set.
    """
    count = int(labels.labelled.sum())
    if config.graph_rows is not None:
        return config.graph_rows if config.graph_rows < len(labels) - count else None
    chooses = config.propagate.name == config.graph.name == "auto" and config.rounds is None
    if not chooses or features.edges is not None:
        return None
    least = EFFORTS[config.effort].graph_rows
    return _or_all(max(least, _ROWS_A_CLASS * labels.target.width, _ROWS_A_LABEL * count), labels)


def grown_graph_rows(search: SearchSpace, judge: EnsembleSelector, main: Candidate) -> int | None:
    """A collective: raise the least size for as long as the `main` member gains from more rows.

    A learned space carries over to new rows, so only a graph of the features is put to the test.
    """
    features, labels, config = search.features, search.labels, search.config
    size, before = least_graph_rows(features, labels, config), judge.validation
    same_labels = before.labels.labelled.sum() == labels.labelled.sum()
    testable = main.graph and not main.space.sees_labels and before.count and same_labels
    if config.graph_rows or not testable or labels.target.width > DENSE_UP_TO:
        return size
    losses, job = judge.alone(main)[1], before.job
    for _ in range(_MOST_GROWTHS):
        if size is None:
            break
        rows = draw_graph_rows(labels, size, job.seed, features.left_out)
        sample, drawn = features.sample(rows), labels.take(rows)
        larger = CrossValidation(
            sample, drawn, ~drawn.labelled, before.folds, config, job, judged=before.count
        )
        larger.run([main])
        earlier, losses = losses, replace(judge, validation=larger).alone(main)[1]
        if not job.ranks.agreed(gains(earlier, losses, _LEAST_GAIN, _STANDARD_ERRORS)):
            break
        size = _or_all(_GROWTH * size, labels)
    return size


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


def _or_all(size: int, labels: Labels) -> int | None:
    return size if len(labels) > _SLACK * (size + labels.labelled.sum()) else None
