"""Each method's formula in dense float64, sharing no code with the solvers that it checks.

`W` is a small connected graph, and `y` holds class numbers, −1 where unlabelled.
"""

import numpy as np


def one_hot(y: np.ndarray, centre: bool = False) -> np.ndarray:
    labels = (y[:, None] == np.arange(y.max() + 1)).astype(float)
    if centre:
        labels[y >= 0] -= labels[y >= 0].mean(axis=0)
    return labels


def held(matrix: np.ndarray, y: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the F with (matrix F)_U = 0 and F_L = labels_L."""
    free, scores = y < 0, labels.copy()
    scores[free] = np.linalg.solve(matrix[free][:, free], -matrix[free][:, ~free] @ labels[~free])
    return scores


def laplacian_of(W: np.ndarray) -> np.ndarray:
    return np.diag(W.sum(axis=1)) - W


def normalised(W: np.ndarray) -> np.ndarray:
    root = np.sqrt(W.sum(axis=1))
    return W / np.maximum(np.outer(root, root), 1e-300)


def double_centred(W: np.ndarray) -> np.ndarray:
    return W - W.mean(axis=0) - W.mean(axis=1)[:, None] + W.mean()


def harmonic(W: np.ndarray, y: np.ndarray) -> np.ndarray:
    return held(laplacian_of(W), y, one_hot(y))


def spreading(W: np.ndarray, y: np.ndarray, alpha: float) -> np.ndarray:
    return np.linalg.solve(np.eye(len(W)) - alpha * normalised(W), one_hot(y))


def poisson(W: np.ndarray, y: np.ndarray) -> np.ndarray:
    degrees = W.sum(axis=1)
    matrix = laplacian_of(W) + np.outer(degrees, degrees) / degrees.sum()
    return np.linalg.solve(matrix, one_hot(y, centre=True))


def centred(W: np.ndarray, y: np.ndarray, alpha: float, normalise: bool) -> np.ndarray:
    matrix = alpha * np.eye(len(W)) - double_centred(normalised(W) if normalise else W)
    return held(matrix, y, one_hot(y, centre=True))
