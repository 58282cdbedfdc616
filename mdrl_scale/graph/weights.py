"""Turn squared distances into edge weights, in numpy arrays or torch tensors."""

from typing import Any

import numpy as np

from mdrl_scale.backend.arrays import namespace
from mdrl_scale.config.graph import GraphSettings
from mdrl_scale.errors import InputError

_LOCAL_SHARPNESS = 4
# An outlier's Gaussian weights would underflow, and cut it off from every label.
LEAST_WEIGHT = 1e-12


def weights_name(settings: GraphSettings) -> str:
    """Return the kind of weights to use. Giving σ implies Gaussian ones."""
    if settings.sigma is not None and settings.weights == "binary":
        raise InputError("graph.sigma is for Gaussian weights. Drop it or graph.weights=binary.")
    return settings.weights if settings.sigma is None else "gaussian"


def weigh(name: str, squared: Any, reach: Any, sigma: float | None) -> Any:
    """Return the binary, Gaussian or local weights of these squared distances.

    Local weights are exp(−4d²/r²), where `reach` is r²: the row's k-th d², or ε².
    """
    if name == "binary":
        return namespace(squared).ones_like(squared)
    return _gaussian(squared, reach / _LOCAL_SHARPNESS if name == "local" else sigma)


def _gaussian(squared: Any, sigma: Any) -> Any:
    """Return exp(−d²/σ) as float32. Where σ is 0, so is d, and the weight is 1."""
    xp, single = namespace(squared), np.finfo(np.float32)
    if isinstance(sigma, int | float | np.floating):
        sigma = np.float64(sigma)
    sigma = sigma.clip(float(single.tiny), float(single.max))
    with np.errstate(over="ignore"):
        weights = squared / -xp.asarray(sigma, dtype=xp.float32)
    xp.exp(weights, out=weights)
    return xp.clip(weights, LEAST_WEIGHT, None, out=weights)
