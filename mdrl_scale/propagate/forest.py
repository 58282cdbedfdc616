"""Walk a forest that is stored as flat arrays, so that a saved model needs no pickle."""

import numpy as np

from mdrl_scale.backend.jit import kernel
from mdrl_scale.errors import InputError


def mean_leaf_shares(
    points: np.ndarray,
    roots: np.ndarray,
    children: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """The class shares of the leaf that each row falls in, averaged over the trees."""
    # The compiled walk checks no index, and these arrays may come from a file.
    nodes, inner = len(children), np.flatnonzero(children[:, 0] >= 0)
    if not (
        len(columns) == len(thresholds) == len(shares) == nodes
        and ((roots >= 0) & (roots < nodes)).all()
        and ((children[inner] > inner[:, None]) & (children[inner] < nodes)).all()
        and ((columns[inner] >= 0) & (columns[inner] < points.shape[1])).all()
    ):
        raise InputError("The model's trees are damaged. Copy the model folder again.")
    total = np.zeros((len(points), shares.shape[1]), np.float32)
    arrays = (points, roots, children, columns, thresholds, shares)
    _walk(*(np.require(array, requirements=["C", "W", "E"]) for array in arrays), total)
    return total / len(roots)


@kernel
def _walk(
    points: np.ndarray,
    roots: np.ndarray,
    children: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    shares: np.ndarray,
    total: np.ndarray,
) -> None:
    # Sixteen rows descend side by side, so that their memory loads overlap.
    nodes = np.empty(16, np.int32)
    for start in range(0, len(points), 16):
        count = min(16, len(points) - start)
        for root in roots:
            nodes[:] = root
            moving = True
            while moving:
                moving = False
                for lane in range(count):
                    node = nodes[lane]
                    if children[node, 0] >= 0:
                        right = points[start + lane, columns[node]] > thresholds[node]
                        nodes[lane] = children[node, np.int32(right)]
                        moving = True
            for lane in range(count):
                for code in range(shares.shape[1]):
                    total[start + lane, code] += shares[nodes[lane], code]
