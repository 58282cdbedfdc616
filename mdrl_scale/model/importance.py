"""Which of a table's columns a model uses: how far its predictions move when one is shuffled.

A column's importance is the mean of ½ Σ |p − p′| over some rows, where p′ is the prediction with
that column taken from another row. For a number it is the mean change, in standard deviations. It
needs no labels, of which there are few.
"""

import re
from collections.abc import Collection

import numpy as np

from mdrl_scale.data import Dataset, Featuriser
from mdrl_scale.data.rows import blocks
from mdrl_scale.model.model import Model
from mdrl_scale.runtime.job import Job

_ROWS = 200
_BUDGET = 1500  # predictions for each of the two passes
_FEWEST_ROWS, _MOST_COLUMNS = 3, 1000
_LEADERS = 15  # columns that the second pass measures closely
_COORDINATE = re.compile(r"(emb|embed|embedding|dim|vec|vector|latent)[ _.-]?\d+", re.IGNORECASE)


def rows_to_shuffle(data: Dataset, seed: int) -> np.ndarray | None:
    """Return a few rows' features in a random order, or None if the columns lack telling names."""
    if not 1 < len(_named_columns(data.featuriser)) <= _MOST_COLUMNS:
        return None
    rows = data.features[data.draw(_ROWS, seed)]
    return np.random.default_rng(seed).permutation(rows)


def column_importance(model: Model, rows: np.ndarray, job: Job) -> dict[str, float]:
    """Return each column's importance, the highest first. Its features are shuffled together."""
    columns, before = _named_columns(model.featuriser), _scores(model, rows, job)
    donors = np.roll(rows, 1, axis=0)
    # A row that gets its own value back cannot move, so it is counted but not predicted.
    changed = {
        name: np.flatnonzero((rows[:, own] != donors[:, own]).any(axis=1))
        for name, own in columns.items()
    }

    def measure(names: Collection[str]) -> dict[str, float]:
        each = max(_BUDGET // len(names), _FEWEST_ROWS)
        pairs = [(name, row) for name in names for row in changed[name][:each]]
        moved = dict.fromkeys(names, 0.0)
        for span in blocks(slice(0, len(pairs)), max(rows.shape[1], model.target.width)):
            picked = [row for _, row in pairs[span]]
            block = rows[picked]
            for line, (name, row) in zip(block, pairs[span], strict=True):
                line[columns[name]] = donors[row, columns[name]]
            gaps = model.target.link.distance(_scores(model, block, job), before[picked])
            for (name, _), gap in zip(pairs[span], gaps.tolist(), strict=True):
                moved[name] += gap * max(len(changed[name]) / each, 1) / len(rows)
        return moved

    found = _highest_first(measure(columns))
    if len(found) > 2 * _LEADERS:
        found |= measure(list(found)[:_LEADERS])
    return _highest_first(found)


def _scores(model: Model, rows: np.ndarray, job: Job) -> np.ndarray:
    """Return the blend's scores. Those of a row that lacks its content are mere guesses."""
    scores, unreadable = model.scores(rows, job), model.featuriser.unreadable(rows)
    if unreadable.any():
        scores[unreadable] = model.target.link.unsure(scores[unreadable])
    return scores


def _highest_first(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda pair: -pair[1]))


def _named_columns(featuriser: Featuriser) -> dict[str, np.ndarray]:
    """Return each column's features, but none of a matrix, even one that is laid out as a table."""
    names = featuriser.table_names
    places = {str(place) for place in range(len(names) + 1)}
    kept = (one.name for one in featuriser.table_columns)
    is_matrix = not names or all(name in places or _COORDINATE.fullmatch(name) for name in kept)
    spans, ngrams = featuriser.spans, featuriser.ngram_spans
    content = {
        name: np.r_[spans[name], ngrams.get(name, slice(0))] for name in featuriser.embedders
    }
    return content if is_matrix else featuriser.table_features | content
