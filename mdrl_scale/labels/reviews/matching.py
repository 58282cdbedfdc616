"""Decide which row each line of a review belongs to, after the rows of the data have changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdrl_scale.labels.reviews.fingerprints import Fingerprint

_FEW_EDITS = 0.1  # of the rows. More changes than this in one column are an edit of the column.
_TELLING = 0.25  # of the lines. A column that agrees with fewer was rewritten, or renumbered.


@dataclass(frozen=True)
class Lookalikes:
    """The rows that have a fingerprint's features, in order."""

    rows: np.ndarray
    agree: np.ndarray  # for each of them, whether each of its other parts is as in the fingerprint


def only_columns_changed(wanted: np.ndarray, agree: np.ndarray, forgiving: bool) -> bool:
    """Tell whether the columns that are as they were show that every row is still in its place.

    `wanted` has a hash for each line and part, and `agree` says if the line's old place has it.
    Changes to only a few rows could be other rows in their place, so they need `forgiving`.
    """
    steady, changed = agree.all(axis=0), (~agree).sum(axis=0).max()
    told_apart = len(np.unique(wanted[:, steady], axis=0)) if steady.any() else 0
    widespread = forgiving or changed > max(2, _FEW_EDITS * len(agree))
    return bool(widespread and steady.mean() >= 0.5 and 2 * told_apart > len(agree))


def possible_rows(
    prints: Sequence[Fingerprint], found: Sequence[Lookalikes], is_label: np.ndarray, count: int
) -> list[np.ndarray]:
    """Return, for each fingerprint, those of the `count` rows that it could be of.

    `is_label` marks the other parts that hold labels. There are several rows only if they are
    identical, their number has changed, and the rows around them do not show which is meant.
    """
    agreeing = np.sum([one.agree.any(axis=0) for one in found], axis=0)
    telling = agreeing > _TELLING * sum(len(one.rows) > 0 for one in found)
    masks = telling & ~is_label, is_label
    options = [_copies(one, alike, *masks) for one, alike in zip(prints, found, strict=True)]
    options = _by_order(prints, options, count)
    taken = {int(rows[0]) for rows in options if len(rows) == 1}
    for line, (one, alike) in enumerate(zip(prints, found, strict=True)):
        # Only labels were edited among these identical rows, so any of them will do.
        if len(options[line]) > 1 and len(alike.rows) == one.alike:
            options[line] = np.setdiff1d(options[line], list(taken))[:1]
            taken.update(options[line].tolist())
    return options


def _copies(
    one: Fingerprint, alike: Lookalikes, naming: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Narrow down rows with equal features by the parts that name them, and by their labels."""
    none_came_or_went = len(alike.rows) == one.alike
    if none_came_or_went and one.alike == 1:
        return alike.rows
    named = alike.agree[:, naming].all(axis=1)
    copies = alike.rows[named & alike.agree[:, labels].all(axis=1)]
    if 0 < len(copies) == one.copies:
        return copies[one.place : one.place + 1]
    return alike.rows[named] if none_came_or_went or naming.any() else copies


def _by_order(
    prints: Sequence[Fingerprint], options: list[np.ndarray], count: int
) -> list[np.ndarray]:
    """Narrow down each line's rows by those of its neighbours, if the rows kept their order."""
    before = np.array([one.row for one in prints])
    growth = count - prints[0].rows if prints[0].rows else None
    for shift in 0, growth or 0:  # rows came or went only at the end, or only at the start
        if all(row + shift in rows for row, rows in zip(before, options, strict=True)):
            return list(before[:, None] + shift)
    known = np.array([line for line in np.argsort(before) if len(options[line]) == 1], int)
    after = np.array([options[line][0] for line in known], int)
    if len(known) < 2 or (np.diff(after) < 0).any():
        return options
    shifts = [0, *(after - before[known]), count if growth is None else growth]

    def between_neighbours(row: int, rows: np.ndarray) -> np.ndarray:
        gap = np.searchsorted(before[known], row)
        low, high = row + np.sort(shifts[gap : gap + 2])
        return rows[(rows >= low) & (rows <= high)] if len(rows) > 1 else rows

    return list(map(between_neighbours, before, options))
