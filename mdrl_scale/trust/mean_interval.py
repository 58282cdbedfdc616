"""A 95% interval for the mean of bounded values, which allows for values that a sample missed.

It holds the means of all distributions that the sample does not refute, by the power divergence of
Cressie and Read (1984). For values of 0 and 1, a power of 1 gives Wilson's interval. A power near 0
gives the narrower one of empirical likelihood (Owen 1988). Unlike Wald's, neither shrinks to a
point where all sampled values are equal.
"""

import numpy as np
from scipy.special import ndtri

Z_95 = float(ndtri(0.975))
_LOG_GAPS, _HALVINGS = (-25.0, 10.0), 16


def upper_end(
    values: np.ndarray, most: np.ndarray, size: np.ndarray, power: np.ndarray
) -> np.ndarray:
    """Return the interval's upper end for each column of `values`. Negate them for the lower one.

    By column, `most` is the highest value that there can be, and `size` the effective sample size.
    The end is the least of v - c·M(v - values) over v ≥ `most`, where M is a power mean.
    """
    order = power / (1 + power)
    shrink = (1 + power * (1 + power) * Z_95**2 / (2 * size)) ** (-1 / power)
    gaps = (most - values).clip(0)
    low, high = (np.full(len(most), end) for end in _LOG_GAPS)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        distances = gaps + np.exp(middle)
        powers = distances**order
        mean = powers.mean(axis=0) ** (1 / order)
        rises = shrink * mean * (powers / distances).mean(axis=0) < powers.mean(axis=0)
        low, high = np.where(rises, low, middle), np.where(rises, middle, high)
    return most + np.exp(middle) - shrink * mean
