"""Compress extreme cells and heavy tails, which would otherwise decide every distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import Array, constant_like, namespace
from mdrl_scale.store import Bundle

FAR = 15.0  # in spreads from the median: 17 standard deviations of a normal column
_NEAR = 4.0  # a normal column has next to nothing between this and FAR
_HEAVY_SHARE = 0.01
_SKEWED = 6.0


@dataclass(frozen=True)
class Tails:
    """For some columns, x ↦ centre + scale · asinh((clip(x, low, high) − centre) / scale).

    That is linear near the centre, and logarithmic far from it. A scale of 0 only clips.
    """

    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    def compress(self, block: Any) -> Any:
        """Return a transformed copy of a dense or CSR block, on the block's device."""
        if not sp.issparse(block):
            xp, columns = namespace(block), constant_like(self.columns, block)
            block = xp.asarray(block, dtype=xp.float32, copy=True)
            block[:, columns] = self._of_columns(block[:, columns])
            return block
        part = sp.csr_matrix(self._of_columns(block[:, self.columns].toarray()))
        rest = block.copy()
        rest.data[np.isin(rest.indices, self.columns)] = 0
        placed = part.data, self.columns[part.indices], part.indptr
        return rest + sp.csr_matrix(placed, block.shape)

    def state(self) -> Bundle:
        return dict(vars(self))

    def _of_columns(self, values: Array) -> Array:
        limits = self.low, self.high, self.centre, self.scale
        low, high, centre, scale = (constant_like(one, values) for one in limits)
        values, bent = values.clip(low, high), scale > 0
        values[:, bent] = _bend(values[:, bent], centre[bent], scale[bent])
        return values


def medians_and_spreads(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median, and the third quartile of its cells' distances from it.

    NaN is skipped. So are cells on the median, which gives a sparse column the size of the rest.
    """
    medians = _quantile(sample, 0.5)
    distances = np.abs(sample - medians)
    return medians, _quantile(np.where(distances > 0, distances, np.nan), 0.75)


def fit_tail(values: np.ndarray) -> tuple[float, float, float, float]:
    """Return low, high, centre and scale, from a sample of a column that has a far cell."""
    values = values[~np.isnan(values)].astype(np.float64)
    median, spread = (float(one[0]) for one in medians_and_spreads(values[:, None]))
    distances = np.abs(values - median) / spread
    if np.mean((distances > _NEAR) & (distances <= FAR)) < _HEAVY_SHARE:
        return *_ordinary_range(values), 0.0, 0.0
    least, most = np.quantile(values, [0.01, 0.99])
    centre, scale = median, spread / 3
    # A tail on one side, as of amounts and counts, is measured from the other end.
    for end, tail in (least, most), (most, least):
        if abs(tail - median) > _SKEWED * abs(end - median):
            centre, scale = end, np.quantile(np.abs(values[values != end] - end), 0.25)
    ends = np.array(_ordinary_range(_bend(values, centre, scale)))
    low, high = centre + scale * np.sinh(np.clip((ends - centre) / scale, -80, 80))
    return low, high, centre, scale


def _ordinary_range(values: np.ndarray) -> tuple[float, float]:
    """Return the usual range with a margin. It holds clusters of far values: a rare class, say."""
    median, spread = (float(one[0]) for one in medians_and_spreads(values[:, None]))
    distinct = np.unique(values)  # a code such as 9999 has no company, however often it occurs
    crowded = distinct[3:] - distinct[:-3] < spread
    near = distinct[np.abs(distinct - median) <= FAR * spread]
    ordinary = np.concatenate([near, distinct[:-3][crowded], distinct[3:][crowded]])
    margin = np.ptp(ordinary) / 4
    return ordinary.min() - margin, ordinary.max() + margin


def _bend(values: Array, centre: Any, scale: Any) -> Array:
    return centre + scale * namespace(values).arcsinh((values - centre) / scale)


def _quantile(sample: np.ndarray, share: float) -> np.ndarray:
    """Return each column's lower quantile. numpy's `nanquantile` would loop over the columns."""
    places = (share * np.maximum(np.sum(~np.isnan(sample), axis=0) - 1, 0)).astype(int)
    return np.take_along_axis(np.sort(sample, axis=0), places[None], axis=0)[0]
