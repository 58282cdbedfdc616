"""Pick the rows whose labels would teach the most."""

import numpy as np
import scipy.sparse as sp

from mdrl_scale.graph import knn_graph

_HOPS = 2  # over which the doubt around a row is gathered
_SHADOW = 0.3  # a row that a choice reaches this strongly loses half its doubt


def rows_to_label(
    points: np.ndarray, doubt: np.ndarray, labelled: np.ndarray, count: int, hops: int = _HOPS
) -> np.ndarray:
    """Pick greedily the row around which most doubt lies, and then lower the doubt around it.

    That favours rows that are uncertain and central, and keeps the choices apart.
    """
    count = min(count, int((~labelled).sum()))
    if count == 0 or len(points) < 2:
        return np.flatnonzero(~labelled)[:count]
    walk = random_walk(points)
    back = walk.T.tocsr()
    doubt = np.where(labelled, 0, doubt + 1e-6)
    open_rows, chosen = ~labelled, []
    for _ in range(count):
        row = int(np.where(open_rows, spread(back, doubt, hops) * doubt, -1).argmax())
        chosen.append(row)
        open_rows[row] = False
        reach = spread(walk, (np.arange(len(points)) == row).astype(float), 2 * hops)
        doubt = doubt / (1 + reach / (_SHADOW * reach.max()))
    return np.array(chosen, np.int64)


def random_walk(points: np.ndarray) -> sp.csr_matrix:
    """Return the chances of a step from each row to its neighbours, or of staying put."""
    weights = knn_graph(points, k=min(10, len(points) - 1), device="cpu")
    weights = weights + sp.diags(np.asarray(weights.sum(axis=1)).ravel() * 0.25 + 1e-12)
    return (sp.diags(1 / np.asarray(weights.sum(axis=1)).ravel()) @ weights).tocsr()


def spread(matrix: sp.spmatrix, values: np.ndarray, hops: int) -> np.ndarray:
    """Multiply the values by the matrix, so many times."""
    for _ in range(hops):
        values = matrix @ values
    return values


def worth_of_labels(walk: sp.csr_matrix, doubt: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Return what `rows_to_label` picks by, for one more row after those that are `asked`."""
    reach = spread(walk, asked.astype(walk.dtype), 2 * _HOPS)
    usual = np.median(reach[asked]) if asked.any() else 1
    doubt = np.where(asked, 0, doubt + 1e-6) / (1 + reach / (_SHADOW * usual))
    return spread(walk.T, doubt, _HOPS) * doubt
