"""Draw labels by class, as when fully labelled rows are made into a semi-supervised task."""

import numpy as np

from mdrl_scale.errors import InputError


def hide_labels(
    truth: np.ndarray, per_class: int | None = None, share: float | None = None, seed: int = 0
) -> np.ndarray:
    """Return `truth` with -1 on all but `per_class` random rows of each class, or a `share`.

    Every class keeps at least one label. With one seed, a larger draw holds every smaller one.
    """
    if (per_class is None) == (share is None):
        raise InputError("Give either per_class or share.")
    if (per_class is not None and per_class < 1) or (share is not None and not 0 < share <= 1):
        raise InputError("per_class must be at least 1, and share above 0 and at most 1.")
    truth = np.asarray(truth, np.int64)
    counts = np.bincount(truth[truth >= 0])
    if share is not None:
        return keep_labels(truth, np.maximum(1, np.round(share * counts)), seed)
    return keep_labels(truth, np.full(len(counts), per_class), seed)


def keep_labels(truth: np.ndarray, quota: np.ndarray, seed: int) -> np.ndarray:
    """Return `truth` with -1 on all but `quota[c]` random rows of each class c."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(truth >= 0))
    rows = rows[place_in_class(truth[rows]) < quota[truth[rows]]]
    y = np.full(len(truth), -1, np.int32)
    y[rows] = truth[rows]
    return y


def place_in_class(codes: np.ndarray) -> np.ndarray:
    """Return, for each entry, how many earlier entries have the same class."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    place = np.empty(len(codes), np.int64)
    place[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return place


def first_in_group_and_class(groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the place of the first entry of each class in each group."""
    return np.unique(np.column_stack([groups, classes]), axis=0, return_index=True)[1]
