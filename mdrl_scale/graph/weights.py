"""From squared distances to edge weights."""

import numpy as np

from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.errors import InputError

_LOCAL_SHARPNESS = 4
# An outlier's Gaussian weights would underflow, and cut it off from every label.
LEAST_WEIGHT = 1e-12


def weights_name(settings: GraphSettings) -> str:
    if settings.sigma is not None and settings.weights == "binary":
        raise InputError("graph.sigma is for Gaussian weights. Drop it or graph.weights=binary.")
    return settings.weights if settings.sigma is None else "gaussian"


def gaussian(squared: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    """exp(−d²/σ) as float32. Where σ is 0, so is d, and the weight is 1."""
    single = np.finfo(np.float32)
    with np.errstate(over="ignore"):
        weights = squared / -np.clip(sigma, single.tiny, single.max).astype(np.float32)
    np.exp(weights, out=weights)
    return np.maximum(weights, LEAST_WEIGHT, out=weights)


def locally_scaled(squared: np.ndarray, reach: float | np.ndarray) -> np.ndarray:
    """exp(−4d²/r²), where `reach` is r²: the row's k-th squared distance, or ε²."""
    return gaussian(squared, reach / _LOCAL_SHARPNESS)
