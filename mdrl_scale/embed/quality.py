"""How well distances agree with classes."""

import numpy as np

_MOST_ROWS = 4000
_MOST_PAIRS = 2_000_000


def embedding_quality(points: np.ndarray, y: np.ndarray) -> dict[str, float | None]:
    """Measure how well the distances between labelled rows agree with their classes.

    Ties count against the embedding. Past about 1,400 rows, a fixed sample stands for them all.

    Parameters
    ----------
    points : array of shape (rows, columns)
        The embedded rows. Use rows that the embedding was not trained on.
    y : int array of shape (rows,)
        Class numbers. Rows with -1 are left out.

    Returns
    -------
    dict
        Three shares, which are None if the labels form no triplet:

        - `violated_triplets`: triplets with `d(a, p) ≥ d(a, n)`.
        - `precision_at_1`: rows whose nearest row is of their class.
        - `map_at_r`: the mean of `Σ_{i ≤ R} hit_i · precision_i / R`, for a row with R others in
          its class (Musgrave et al., 2020).

    Examples
    --------
    >>> embedding_quality(np.array([[0.0], [1.0], [5.0], [6.0]]), np.array([0, 0, 1, 1]))
    {'violated_triplets': 0.0, 'precision_at_1': 1.0, 'map_at_r': 1.0}
    """
    from scipy.spatial.distance import cdist

    rows = np.random.default_rng(0).permutation(np.flatnonzero(y >= 0))[:_MOST_ROWS]
    points, y = points[rows], y[rows]
    mates = np.bincount(y)[y] - 1
    anchors = np.flatnonzero(mates > 0)[: _MOST_PAIRS // max(len(y), 1)]
    if len(anchors) == 0 or (y == y[0]).all():
        return dict.fromkeys(("violated_triplets", "precision_at_1", "map_at_r"))

    same, mates = y[anchors, None] == y, mates[anchors]
    distances = cdist(points[anchors], points)
    np.nextafter(distances, np.inf, out=distances, where=same)
    distances[np.arange(len(anchors)), anchors] = -1
    hits = np.take_along_axis(same, distances.argsort(axis=1)[:, 1:], axis=1)
    places, found = np.arange(1, len(y)), hits.cumsum(axis=1)
    violated = (places - found).sum(where=hits)
    precisions = (found / places).sum(axis=1, where=hits & (places <= mates[:, None]))
    return {
        "violated_triplets": float(violated / (mates * (len(y) - 1 - mates)).sum()),
        "precision_at_1": float(hits[:, 0].mean()),
        "map_at_r": float((precisions / mates).mean()),
    }
