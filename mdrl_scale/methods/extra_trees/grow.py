"""Grow the trees of scikit-learn's `ExtraTreeClassifier`, in one compiled loop.

The random draws are scikit-learn's, in its order, so fully grown trees are the same as its own.
This loop is kept for its speed. With input checks off, scikit-learn took 7 times as long on 150
labels and twice as long on 10,000, which made a whole default fit 4 to 6% slower.
"""

import heapq

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.store import Bundle

_CONSTANT = np.float32(1e-7)  # a column with no more range than this in a node cannot split it
_LARGEST_DRAW = 2**31 - 1


def grow_trees(
    points: np.ndarray, y: np.ndarray, count: int, most_leaves: int, seed: int, fewest: int = 2
) -> Bundle:
    """Return a `Forest`'s arrays. Each tree grows until its leaves are pure or too many.

    A node with under `fewest` rows is not split.
    """
    most_nodes = count * (2 * max(most_leaves, 1) - 1)
    nodes: dict[str, np.ndarray] = {
        "children": np.full((most_nodes, 2), -1, np.int32),
        "columns": np.zeros(most_nodes, np.int32),
        "thresholds": np.zeros(most_nodes),
        "shares": np.zeros((most_nodes, int(y.max()) + 1), np.float32),
    }
    by_column, roots = np.array(points.T, np.float32, order="C"), np.zeros(count, np.int32)
    seeds = np.random.RandomState(seed).randint(0, _LARGEST_DRAW, (count, 1), np.int64)
    used = grow_into(
        by_column, y.astype(np.uint32), most_leaves, fewest, seeds, roots, *nodes.values()
    )
    return {"roots": roots, **{name: array[:used].copy() for name, array in nodes.items()}}


@kernel
def grow_into(
    by_column: np.ndarray,
    y: np.ndarray,
    most_leaves: int,
    fewest: int,
    seeds: np.ndarray,
    roots: np.ndarray,
    children: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    shares: np.ndarray,
) -> int:
    """Fill the nodes' arrays, and return the number of nodes.

    A tree grows depth first or, if it may reach `most_leaves`, by the best split first.
    """
    rows = np.arange(len(y), dtype=np.uint32)  # each node owns a run of these
    counts, left = np.zeros(shares.shape[1], np.int64), np.zeros(shares.shape[1], np.int64)
    labels, present, values = np.empty_like(y), np.empty_like(y), np.empty(len(y), np.float32)
    depth_first, used = most_leaves >= len(y), 0
    for tree in range(len(roots)):
        roots[tree], leaves = used, 1
        pool, constants = np.arange(len(by_column)), np.arange(len(by_column))
        new = [(-1, 0, 0, len(y), 0)]  # parent, side, start, stop, columns known to be constant
        splits = [(0.0, 0, 0, 0, 0) for _ in range(0)]  # a heap of -gain, node, and the last three
        while len(new):
            parent, side, start, stop, known = new.pop()
            if parent >= 0:
                children[parent, side] = used
            classes = 0
            for place in range(stop - start):
                code = labels[place] = y[rows[start + place]]
                present[classes] = code
                classes += counts[code] == 0
                counts[code] += 1
            if classes > 1 and stop - start >= fewest:
                tally = labels, present[:classes], counts, left
                gain, columns[used], thresholds[used], known = _best_split(
                    by_column, rows[start:stop], tally, pool, constants, known, values, seeds[tree]
                )
                if gain > -np.inf:
                    heapq.heappush(splits, (-gain, used, start, stop, known if depth_first else 0))
            for code in present[:classes]:
                shares[used, code], counts[code] = counts[code] / (stop - start), 0
            used += 1
            if len(splits) and leaves < most_leaves and (depth_first or len(new) == 0):
                _, node, start, stop, known = heapq.heappop(splits)
                column = by_column[columns[node]]
                middle = start + _partition(column, thresholds[node], rows[start:stop])
                new.append((node, 1, middle, stop, known))
                new.append((node, 0, start, middle, known))
                leaves += 1
    return used


@kernel(_nrt=False)
def _best_split(
    by_column: np.ndarray,
    rows: np.ndarray,
    tally: tuple[np.ndarray, ...],
    pool: np.ndarray,
    constants: np.ndarray,
    known: int,
    values: np.ndarray,
    state: np.ndarray,
) -> tuple[float, int, float, int]:
    """Return the gain, column and threshold of the best of √columns random cuts, and a new `known`.

    More columns are drawn only if all of those are constant here. `known` counts the columns that
    are constant in an ancestor, and `constants` starts with them. `pool` holds, in turn:
    known constants that were drawn, the other known ones, constants found here, columns that are
    yet to be drawn, and those that were tried.
    """
    best, unseen, redrawn, found = (-np.inf, 0, 0.0), len(pool), 0, 0
    for visited in range(len(pool)):
        if unseen <= known + found or (visited >= int(np.sqrt(len(pool))) and unseen < len(pool)):
            break
        at = redrawn + _draw(state) % (unseen - found - redrawn)
        if at < known:
            pool[at], pool[redrawn] = pool[redrawn], pool[at]
            redrawn += 1
            continue
        at += found
        column = by_column[pool[at]]
        low = high = column[rows[0]]
        for place in range(len(rows)):
            value = values[place] = column[rows[place]]
            low, high = min(low, value), max(high, value)
        if high <= low + _CONSTANT:
            pool[at], pool[known + found] = pool[known + found], pool[at]
            found += 1
            continue
        unseen -= 1
        pool[at], pool[unseen] = pool[unseen], pool[at]
        threshold = (np.float64(high) - low) * _draw(state) / _LARGEST_DRAW + low
        threshold = threshold if threshold < high else low
        purity = -_impurity(values[: len(rows)], threshold, tally)
        if purity > best[0]:
            best = purity, pool[unseen], threshold
    for at in range(known + found):
        pool[at] = constants[at] = constants[at] if at < known else pool[at]
    squares = 0
    for code in tally[1]:
        squares += tally[2][code] ** 2
    return best[0] + len(rows) - squares / len(rows), best[1], best[2], known + found


@kernel(_nrt=False)
def _impurity(values: np.ndarray, threshold: float, tally: tuple[np.ndarray, ...]) -> float:
    """Return the sum, over both sides of a cut, of the Gini impurity times the number of rows."""
    labels, present, counts, left = tally
    for place in range(len(values)):
        left[labels[place]] += values[place] <= threshold
    on_left = squares_left = squares_right = 0
    for code in present:
        on_left += left[code]
        squares_left += left[code] ** 2
        squares_right += (counts[code] - left[code]) ** 2
        left[code] = 0
    on_right = len(values) - on_left
    return on_right * (1 - squares_right / on_right**2) + on_left * (1 - squares_left / on_left**2)


@kernel(_nrt=False)
def _draw(state: np.ndarray) -> int:
    """Advance `state` by Marsaglia's 32-bit xorshift, and return a random number of 31 bits."""
    bits = max(state[0], 1)
    bits ^= bits << 13 & 0xFFFFFFFF
    bits ^= bits >> 17
    bits ^= bits << 5 & 0xFFFFFFFF
    state[0] = bits
    return bits & _LARGEST_DRAW


@kernel(_nrt=False)
def _partition(column: np.ndarray, threshold: float, rows: np.ndarray) -> int:
    """Put the rows that go left first, and count them."""
    count = 0
    for place in range(len(rows)):
        row = rows[place]
        rows[place], rows[count] = rows[count], row
        count += column[row] <= threshold
    return count
