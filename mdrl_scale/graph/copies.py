"""Choose neighbours for rows that have more than k identical copies."""

import numpy as np

from mdrl_scale.backend.arrays import Array, placed_like


def link_copies(ids: Array, rows: np.ndarray, points: np.ndarray, first: int = 0) -> None:
    """Rewrite the lists of `rows`, whose neighbours are all at distance 0. `points` are theirs.

    Any k copies are a right answer. A search gives each copy the same k, which become hubs.
    Here the copies form a ring, each linked both ways in strides from 1 to half way round:
    connected, of even degree, and quick to cross. Row i has the id `first + i`.
    """
    k = ids.shape[1]
    if len(rows) <= k + 1:
        return
    keys = np.ascontiguousarray(points + np.float32(0)).view(f"V{4 * points.shape[1]}")[:, 0]
    _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    members = rows[np.argsort(group, kind="stable")]
    starts, steps = np.cumsum(sizes) - sizes, np.arange((k + 1) // 2)
    for size in np.unique(sizes[sizes > k + 1]):
        spare = (size - 1) // 2 - len(steps)
        strides = steps + ((spare + 1) ** (steps / len(steps))).astype(np.int64)
        rings = members[starts[sizes == size, None] + np.arange(size)]
        for place in range(k):
            linked = first + np.roll(rings, strides[place // 2] * (-1) ** place, axis=1)
            ids[rings, place] = placed_like(linked.astype(np.int32), ids)
