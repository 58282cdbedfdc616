"""Make a semi-supervised task from fully labelled rows."""

import numpy as np

from mdrl_scale.errors import InputError


def hide_labels(
    truth: np.ndarray, per_class: int | None = None, share: float | None = None, seed: int = 0
) -> np.ndarray:
    """`truth` with -1 on all but `per_class` random rows of each class, or a `share` of each.

    Every class keeps at least one label. With one seed, a larger draw holds every smaller one.
    """
    if (per_class is None) == (share is None):
        raise InputError("Give either per_class or share.")
    if (per_class is not None and per_class < 1) or (share is not None and not 0 < share <= 1):
        raise InputError("per_class must be at least 1, and share above 0 and at most 1.")
    truth = np.asarray(truth)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(truth >= 0))
    order = order[np.argsort(truth[order], kind="stable")]
    y = np.full(len(truth), -1, np.int32)
    for rows in np.split(order, np.flatnonzero(np.diff(truth[order])) + 1):
        kept = rows[: per_class if share is None else max(1, round(share * len(rows)))]
        y[kept] = truth[kept]
    return y
