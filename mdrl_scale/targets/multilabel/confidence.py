"""The chance that all of a row's answers are right.

The product of the answers' own chances is too low where labels err together. So it is corrected by
Platt's scaling, σ(a · logit(product) + b), fitted to held-out rows.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

UNSCALED = (1.0, 0.0)
_SPREADS = np.array([0.3, 1.0])  # of the priors on log a and on b


def scaled(products: np.ndarray, scaling: tuple[float, float]) -> np.ndarray:
    """Apply Platt's scaling. A product of 1, that of a given row, stays 1."""
    return expit(float(scaling[0]) * logit(products) + float(scaling[1]))


def fit_scaling(products: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    odds = logit(products.astype(np.float64).clip(1e-12, 1 - 1e-7))

    def loss(values: np.ndarray) -> float:
        logits = np.exp(values[0]) * odds + values[1]
        misfit = (np.logaddexp(0, logits) - right * logits).sum()
        return misfit + np.square(values / _SPREADS).sum() / 2

    log_slope, offset = minimize(loss, np.zeros(2), bounds=[(-3, 3), (-10, 10)]).x
    return float(np.exp(log_slope)), float(offset)
