"""Put neighbouring rows together, so that a product with W finds them in the CPU's cache."""

from typing import Any

import numpy as np
from scipy import sparse

_FITS_IN_CACHE = 1 << 18  # rows
_BALL = 4096  # rows so near each other count as together


def with_neighbours_together(weights: Any, device: str = "cpu") -> tuple[Any, np.ndarray | None]:
    """Return W[order][:, order] in float32 and the order, or W and None if that would not pay."""
    if device != "cpu" or not sparse.issparse(weights):
        return weights, None
    if weights.shape[0] < _FITS_IN_CACHE or weights.nnz == 0:
        return weights, None
    edges = np.linspace(0, weights.nnz - 1, 1000).astype(weights.indptr.dtype)
    rows = np.searchsorted(weights.indptr, edges, side="right") - 1
    if np.mean(np.abs(rows - weights.indices[edges]) < _BALL) > 0.2:
        return weights, None
    from mdrl_scale.backend.cpu import CpuKernels

    return CpuKernels().reordered(weights)
