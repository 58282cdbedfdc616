"""Boosted oblivious trees, in which all nodes of a level make the same cut.

Each cut is the best of a few random ones, and a leaf holds a score for every class. Both keep the
trees from learning a few labels by heart, and make them quick to grow.
"""

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.methods.classifier import Classifier, TrainingSet
from mdrl_scale.methods.extra_trees import ExtraTrees
from mdrl_scale.store import Bundle

_MOST_ROWS = 20_000
_TREES, _CUTS = 120, 16  # the second are tried for each level
_RATE, _PENALTY = 0.1, 3.0


class ObliviousTrees(ExtraTrees):
    """Its strength is the depth of a tree."""

    name = "oblivious_trees"
    targets = ("multiclass",)
    probabilities = Classifier.probabilities

    def fit(self, training: TrainingSet) -> Bundle:
        points, y = training.sample(_MOST_ROWS)
        random, depth = np.random.default_rng(training.seed), int(training.strength or 4)
        columns, thresholds = _random_cuts(points, (_TREES, depth, _CUTS), random)
        offsets = np.log(np.bincount(y) / len(y))
        totals = np.tile(offsets.astype(np.float32), (len(y), 1))
        leaves = np.zeros((_TREES, 2**depth, len(offsets)), np.float32)
        by_column = np.array(points.T, np.float32, order="C")
        _boost(by_column, y.astype(np.int64), columns, thresholds, totals, leaves)
        return _as_forest(columns[:, :, 0], thresholds[:, :, 0], offsets + _TREES * leaves)


def _random_cuts(
    points: np.ndarray, shape: tuple[int, ...], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return columns and thresholds. Each cut lies between the cells of two random rows.

    So cuts fall where rows are dense, and seldom in a column that is nearly constant.
    """
    size = int(np.prod(shape))
    columns = random.integers(points.shape[1], size=8 * size)
    one, other = points[random.integers(len(points), size=(2, len(columns))), columns]
    kept = np.argsort(one == other, kind="stable")[:size]
    thresholds = (one + (other - one) * random.random(len(columns)))[kept].astype(np.float32)
    order = random.permutation(size).reshape(shape)
    return columns[kept][order], thresholds[order]


def _as_forest(columns: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray) -> Bundle:
    """Return a `Forest`'s arrays, from each tree's cuts by level. Its nodes are laid as a heap."""
    count, depth = columns.shape
    inner, roots = 2**depth - 1, np.arange(count) * (2 ** (depth + 1) - 1)
    children = roots[:, None, None] + 2 * np.arange(inner)[:, None] + [1, 2]
    levels, tail = np.repeat(np.arange(depth), 2 ** np.arange(depth)), ((0, 0), (0, inner + 1))
    children = np.pad(children, (*tail, (0, 0)), constant_values=-1)
    shares = np.pad(leaves, ((0, 0), (inner, 0), (0, 0)))
    return {
        "roots": roots.astype(np.int32),
        "children": children.reshape(-1, 2).astype(np.int32),
        "columns": np.pad(columns[:, levels], tail).ravel().astype(np.int32),
        "thresholds": np.pad(thresholds[:, levels], tail).ravel().astype(np.float64),
        "shares": shares.reshape(-1, leaves.shape[2]).astype(np.float32),
    }


@kernel
def _boost(
    by_column: np.ndarray,
    y: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    totals: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Fill `leaves` by Newton's steps on the log loss, and move each level's best cut first."""
    rows, classes = totals.shape
    slopes, bends = np.empty_like(totals), np.empty_like(totals)
    sums, counts = np.empty_like(leaves[0]), np.empty(leaves.shape[1], np.float32)
    for tree in range(len(leaves)):
        for row in range(rows):
            most, total = totals[row].max(), 0.0
            for code in range(classes):
                slopes[row, code] = np.exp(totals[row, code] - most)
                total += slopes[row, code]
            for code in range(classes):
                share = slopes[row, code] / total
                slopes[row, code], bends[row, code] = (y[row] == code) - share, share * (1 - share)
        leaf = np.zeros(rows, np.int64)
        for level in range(columns.shape[1]):
            best, tried, at = -1.0, columns[tree, level], thresholds[tree, level]
            for cut in range(len(tried)):
                column, threshold, used = by_column[tried[cut]], at[cut], 2 << level
                sums[:used], counts[:used], gain = 0, _PENALTY, 0.0
                for row in range(rows):
                    below = 2 * leaf[row] + (column[row] > threshold)
                    counts[below] += 1
                    for code in range(classes):
                        sums[below, code] += slopes[row, code]
                for below in range(used):
                    for code in range(classes):
                        gain += sums[below, code] ** 2 / counts[below]
                if gain > best:
                    best, tried[0], at[0] = gain, tried[cut], threshold
            for row in range(rows):
                leaf[row] = 2 * leaf[row] + (by_column[tried[0], row] > at[0])
        sums[:] = _PENALTY
        for row in range(rows):
            for code in range(classes):
                leaves[tree, leaf[row], code] += _RATE * slopes[row, code]
                sums[leaf[row], code] += bends[row, code]
        leaves[tree] /= sums
        for row in range(rows):
            for code in range(classes):
                totals[row, code] += leaves[tree, leaf[row], code]
