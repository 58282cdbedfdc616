"""`embed=lmnn`: large-margin nearest neighbours (Weinberger and Saul 2009), by L-BFGS.

With `d` the squared distance after a linear map, and j over the nearest rows of i's class in the
input space, it minimises `Σ d(i, j) + Σ_l max(0, 1 + d(i, j) − d(i, l))`, l in other classes.
"""

import numpy as np

from mdrl_scale.embed.linear import Linear

MOST_ROWS = 2000  # a step is quadratic in them
TARGETS = 3
_STEPS = 60
_MOST_WIDTH = 128
_BLOCK = 256


def fit_lmnn(points: np.ndarray, y: np.ndarray, width: int | None, steps: int | None) -> Linear:
    from scipy.optimize import OptimizeResult, minimize

    points = points - points.mean(axis=0)
    inputs = points.shape[1]
    width = min(width or _MOST_WIDTH, inputs)
    start = np.eye(inputs)
    if width < inputs:
        start = np.linalg.svd(points, full_matrices=False).Vh[:width].T
    targets = target_neighbours(points, y)
    history: list[dict[str, float]] = []

    def flat_objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(flat.reshape(start.shape), points, y, targets)
        return loss, gradient.ravel().astype(np.float64)

    def record(intermediate_result: OptimizeResult) -> None:
        history.append({"step": len(history) + 1, "loss": float(intermediate_result.fun)})

    steps = steps or _STEPS
    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-5}
    found = minimize(
        flat_objective, start.ravel(), jac=True, method="L-BFGS-B", callback=record, options=options
    )
    matrix = found.x.reshape(start.shape).astype(np.float32)
    return Linear(matrix, history, collapsed=not (points @ matrix).std() > 1e-6 * points.std())


def target_neighbours(points: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each row's nearest rows of its class, padded with its own number."""
    distances = np.where(y[:, None] == y, _squared_distances(points, points), np.inf)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :TARGETS]
    found = np.isfinite(np.take_along_axis(distances, nearest, axis=1))
    return np.where(found, nearest, np.arange(len(y))[:, None])


def objective(
    matrix: np.ndarray, points: np.ndarray, y: np.ndarray, targets: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the mean loss of a row, and its gradient in `matrix`."""
    mapped = points @ matrix.astype(points.dtype)
    loss, gradient = 0.0, np.zeros_like(mapped)
    for start in range(0, len(y), _BLOCK):
        rows = np.arange(start, min(start + _BLOCK, len(y)))
        lines = rows - start
        distances = _squared_distances(mapped[rows], mapped)
        to_others = np.where(y[rows, None] == y, np.inf, distances)
        weights = np.zeros_like(distances)  # how often each distance enters the loss
        for target in targets[rows].T:
            real = target != rows
            active = to_others < np.where(real, 1 + distances[lines, target], -np.inf)[:, None]
            impostors = np.count_nonzero(active, axis=1)
            weights -= active
            weights[lines, target] += real + impostors
            loss += impostors.sum()
        loss += (weights * distances).sum(dtype=np.float64)
        gradient[rows] += weights.sum(axis=1)[:, None] * mapped[rows] - weights @ mapped
        gradient += weights.sum(axis=0)[:, None] * mapped - weights.T @ mapped[rows]
    return float(loss) / len(y), 2 * points.T @ gradient / len(y)


def _squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.square(left).sum(axis=1)[:, None] + np.square(right).sum(axis=1) - 2 * left @ right.T
