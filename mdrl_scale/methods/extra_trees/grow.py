"""Grow trees by the rules of scikit-learn's `ExtraTreeClassifier`, in one compiled loop.

On a few hundred rows, scikit-learn spends far longer around each tree than on it.
"""

import heapq

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.store import Bundle

_CONSTANT = 1e-7  # a column with no more range than this in a node cannot split it


def grow_trees(
    points: np.ndarray, y: np.ndarray, count: int, most_leaves: int, seed: int
) -> Bundle:
    """The arrays of a `Forest`. Each tree grows until its leaves are pure or too many."""
    most_nodes = count * (2 * max(most_leaves, 1) - 1)
    nodes: dict[str, np.ndarray] = {
        "children": np.full((most_nodes, 2), -1, np.int32),
        "columns": np.zeros(most_nodes, np.int32),
        "thresholds": np.zeros(most_nodes),
        "shares": np.zeros((most_nodes, int(y.max()) + 1), np.float32),
    }
    by_column, roots = np.array(points.T, np.float32, order="C"), np.zeros(count, np.int32)
    random = np.random.default_rng(seed)
    used = _grow(by_column, y.astype(np.uint32), most_leaves, random, roots, *nodes.values())
    return {"roots": roots, **{name: array[:used].copy() for name, array in nodes.items()}}


@kernel
def _grow(
    by_column: np.ndarray,
    y: np.ndarray,
    most_leaves: int,
    random: np.random.Generator,
    roots: np.ndarray,
    children: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    shares: np.ndarray,
) -> int:
    """Returns the number of nodes. The split that gains most goes first, in case leaves run out."""
    rows = np.arange(len(y), dtype=np.uint32)  # each node owns a run of these
    deck, values = np.arange(len(by_column)), np.empty(len(y), np.float32)
    counts, left = np.zeros(shares.shape[1], np.int64), np.zeros(shares.shape[1], np.int64)
    labels, present, used = np.empty_like(y), np.empty_like(y), 0
    for tree in range(len(roots)):
        roots[tree], leaves = used, 1
        splits = [(0.0, 0, 0, 0) for _ in range(0)]  # a heap of (-gain, node, start, stop)
        start, middle, stop = 0, len(y), len(y)
        while True:
            for first, last in (start, middle), (middle, stop):
                if first == last:
                    continue  # the root has no sibling
                size, kinds = last - first, 0
                for place in range(size):
                    code = labels[place] = y[rows[first + place]]
                    present[kinds] = code
                    kinds += counts[code] == 0
                    counts[code] += 1
                if kinds > 1:
                    tally = labels, present[:kinds], counts, left
                    gain, columns[used], thresholds[used] = _best_split(
                        by_column, rows[first:last], tally, deck, values, random
                    )
                    if gain > -np.inf:
                        heapq.heappush(splits, (-gain, used, first, last))
                for code in present[:kinds]:
                    shares[used, code], counts[code] = counts[code] / size, 0
                used += 1
            if len(splits) == 0 or leaves >= most_leaves:
                break
            _, node, start, stop = heapq.heappop(splits)
            middle = start + _partition(
                by_column[columns[node]], thresholds[node], rows[start:stop]
            )
            children[node, 0], children[node, 1] = used, used + 1
            leaves += 1
    return used


@kernel(_nrt=False, fastmath={"nnan", "nsz"})
def _best_split(
    by_column: np.ndarray,
    rows: np.ndarray,
    tally: tuple[np.ndarray, ...],
    deck: np.ndarray,
    values: np.ndarray,
    random: np.random.Generator,
) -> tuple[float, int, float]:
    """The fall in Gini impurity, column and threshold of the best of √columns random cuts.

    More columns are drawn only if all of those are constant here.
    """
    labels, present, counts, left = tally
    size, width, best = len(rows), len(deck), (-np.inf, 0, 0.0)
    for drawn in range(width):
        if drawn >= int(np.sqrt(width)) and best[0] > -np.inf:
            break
        other = drawn + int(random.random() * (width - drawn))
        deck[drawn], deck[other] = deck[other], deck[drawn]
        column = by_column[deck[drawn]]
        low = high = column[rows[0]]
        for place in range(size):
            value = values[place] = column[rows[place]]
            low, high = min(low, value), max(high, value)
        if high <= low + _CONSTANT:
            continue
        threshold = low + random.random() * (np.float64(high) - low)
        threshold = threshold if threshold < high else low
        for place in range(size):
            left[labels[place]] += values[place] <= threshold
        on_left = squares_left = squares_right = squares = 0
        for code in present:
            on_left += left[code]
            squares_left += left[code] ** 2
            squares_right += (counts[code] - left[code]) ** 2
            squares += counts[code] ** 2
            left[code] = 0
        gain = squares_left / on_left + squares_right / (size - on_left) - squares / size
        if gain > best[0]:
            best = gain, deck[drawn], threshold
    return best


@kernel(_nrt=False)
def _partition(column: np.ndarray, threshold: float, rows: np.ndarray) -> int:
    """Put the rows that go left first, and count them."""
    count = 0
    for place in range(len(rows)):
        row = rows[place]
        rows[place], rows[count] = rows[count], row
        count += column[row] <= threshold
    return count
