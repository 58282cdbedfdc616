"""The mean of a Gaussian process (Rasmussen and Williams 2006), for numbers and several labels.

Its kernel is v · exp(−Σ_c ((x_c − x′_c) / ℓ_c)²), and a label has noise of variance n. These are
the values that make the labels likeliest. A prior holds each column's ℓ near a common one, so that
few labels can still tell which columns matter.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.optimize import minimize

from mdrl_scale.backend.arrays import Array, constant_like
from mdrl_scale.methods.classifier import TrainingSet
from mdrl_scale.methods.svm import Svm, gaussian_kernel
from mdrl_scale.store import Bundle

_MOST_TUNING_ROWS, _MOST_ROWS = 500, 3000
_MOST_OWN_LENGTHS = 64  # columns. More than that share one length
_STEPS = 30
# The prior's means and deviations for the logarithms of the common 1/ℓ, v and n, and its
# deviation for the logarithm of each column's own factor
_USUAL, _SPREADS, _OWN_SPREAD = np.array([-0.7, 0, -1.5]), np.array([1, 1.5, 3]), 1.0
# With few labels a second start is tried, since the first may take every bend for noise.
_FEW_ROWS, _LESS_NOISE = 200, np.array([0, 1.5, -2.5])


class GaussianProcess(Svm):
    name = "gaussian_process"
    targets = ("multilabel", "regression")
    prior_weight = 0
    slow_with_many_classes = False

    def fit_columns(self, training: TrainingSet) -> Bundle:
        points, y = training.sample(_MOST_ROWS)
        centre, offsets = training.points.mean(axis=0), training.y.mean(axis=0)
        size = max(float(np.sqrt(training.points.var(axis=0, dtype=np.float64).sum())), 1e-12)
        points, y = (points - centre) / np.float64(size), y - offsets
        spreads, some = training.y.std(axis=0) + 1e-9, slice(_MOST_TUNING_ROWS)
        factors, variance, noise = _tuned(points[some], y[some] / spreads)
        support = points * factors
        kernel = gaussian_kernel(support, 1)(support) + noise / variance * np.eye(len(y))
        arrays = {
            "centre": centre,
            "factors": factors / size,
            "support": support,
            "weights": cho_solve(cho_factor(kernel), y),
            "offsets": offsets,
        }
        return {"gamma": 1.0, **{name: one.astype(np.float32) for name, one in arrays.items()}}

    def scores(self, points: Array, fitted: Bundle) -> Array:
        centre, factors = (constant_like(fitted[name], points) for name in ("centre", "factors"))
        return super().scores((points - centre) * factors, fitted)


def _tuned(points: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the likeliest kernel: each column's 1/ℓ, the variance v and the noise n."""
    own = points.shape[1] * (points.shape[1] <= _MOST_OWN_LENGTHS)
    usual = np.pad(_USUAL, (0, own))
    spreads = np.pad(_SPREADS, (0, own), constant_values=_OWN_SPREAD)

    def unpacked(logs: np.ndarray) -> tuple[np.ndarray, float, float]:
        factors = np.exp(logs[0] + np.pad(logs[3:], (0, points.shape[1] - own)))
        return factors, np.exp(logs[1]), np.exp(logs[2])

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        value, by_factor, by_variance, by_noise = evidence(points, y, *unpacked(logs))
        strays = (logs - usual) / spreads
        slopes = np.array([by_factor.sum(), by_variance, by_noise, *by_factor[:own]])
        return strays @ strays / 2 - value, strays / spreads - slopes

    # More variance over less noise would lose the prediction in float32's rounding.
    bounds = [(-4, 3), (-5, 3), (-7, 1)] + [(-4, 4)] * own
    options = {"maxfun": _STEPS, "ftol": 1e-5}
    starts = [usual] if len(y) > _FEW_ROWS else [usual, usual + np.pad(_LESS_NOISE, (0, own))]
    found = (minimize(loss, start, jac=True, bounds=bounds, options=options) for start in starts)
    return unpacked(min(found, key=lambda one: one.fun).x)


def evidence(
    points: np.ndarray, y: np.ndarray, factors: np.ndarray, variance: float, noise: float
) -> tuple[float, np.ndarray, float, float]:
    """Return the log likelihood of `y`, less a constant, and its gradient.

    The gradient is in the logarithms of `factors`, `variance` and `noise`, in that order.
    """
    scaled, columns = points * factors, y.shape[1]
    kernel = variance * gaussian_kernel(scaled, 1)(scaled)
    root = np.linalg.cholesky(kernel + noise * np.eye(len(y)))
    inverse = lapack.dpotri(root, lower=True)[0]
    inverse += np.tril(inverse, -1).T
    weights = inverse @ y
    value = -(weights * y).sum() / 2 - columns * np.log(root.diagonal()).sum()
    slopes = (weights @ weights.T - columns * inverse) / 2  # in each cell of the covariance
    pulls = slopes * kernel
    by_factor = 4 * ((scaled * (pulls @ scaled)).sum(axis=0) - pulls.sum(axis=1) @ scaled**2)
    return value, by_factor, pulls.sum(), noise * slopes.trace()
