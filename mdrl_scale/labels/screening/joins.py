"""Find the labelled rows that a join repeated: equal in all but the columns that it added.

Those columns can move a copy as far from its row as any neighbour is, so distances do not show it.
"""

import numpy as np

from mdrl_scale.data.rows import draw_rows
from mdrl_scale.labels.screening.copies import equal_rows, twins_are_usual

_PROBED_ROWS, _COMPARED_ROWS, _MOST_PASSES = 300, 20_000, 3
_SHARED = 0.9  # of the closest pairs, that agree in a column which the join did not add
_NATURAL_TWINS = 0.1  # labelled rows that independent columns would give the same values
_LEAST_SHARE, _FEWEST = 0.1, 10  # of the labelled rows that must be copies, and their number


def joined_rows(labelled: np.ndarray, unlabelled: np.ndarray, seed: int) -> np.ndarray:
    """Return, for each labelled row, the first row that a join made it from, or else itself.

    Each column of the two tables holds codes, which are equal where the user's cells are.
    """
    sets = np.arange(len(labelled))
    # The closest copies may share an added column by chance, which shows once they are merged.
    for _ in range(_MOST_PASSES):
        firsts, places = np.unique(sets, return_inverse=True)
        found = firsts[_equal_but_for_a_join(labelled[firsts], unlabelled, seed)]
        if (found == firsts).all():
            break
        sets = found[places]
    return sets


def _equal_but_for_a_join(labelled: np.ndarray, unlabelled: np.ndarray, seed: int) -> np.ndarray:
    """Return the first row that equals each labelled row in the columns that no join added."""
    rows = np.arange(len(labelled))
    rarity = np.column_stack([-np.log(np.bincount(one)[one] / len(one)) for one in labelled.T])
    shared = _shared_columns(labelled, rarity, seed)
    if shared.all() or shared.sum() < 2:
        return rows
    patterns = equal_rows(np.vstack([labelled, unlabelled])[:, shared].astype(np.float32))
    own, others = patterns[: len(rows)], patterns[len(rows) :]
    if twins_are_usual(own, others):
        return rows
    _, first, counts = np.unique(own, return_index=True, return_counts=True)
    outnumbered = np.bincount(others, minlength=patterns.max() + 1)[own] >= counts[own]
    common = np.log(len(rows)) - rarity[:, shared].sum(axis=1) > np.log(_NATURAL_TWINS)
    sets = np.where(outnumbered | common, rows, first[own])
    return sets if np.sum(sets != rows) >= max(_LEAST_SHARE * len(rows), _FEWEST) else rows


def _shared_columns(cells: np.ndarray, rarity: np.ndarray, seed: int) -> np.ndarray:
    """Mark the columns in which the rows that share the most rare values nearly always agree."""
    cells, rarity = cells[:_COMPARED_ROWS], rarity[:_COMPARED_ROWS]
    probes = draw_rows(len(cells), _PROBED_ROWS, seed)
    likeness = np.zeros((len(probes), len(cells)), np.float32)
    for column, weights in zip(cells.T, rarity.T.astype(np.float32), strict=True):
        likeness += (column[probes, None] == column) * weights
    likeness[np.arange(len(probes)), probes] = -1
    closest = np.argsort(-likeness.max(axis=1), kind="stable")[: len(probes) // 4 + 1]
    partners = likeness.argmax(axis=1)[closest]
    return (cells[probes[closest]] == cells[partners]).mean(axis=0) >= _SHARED
