"""Put features on a footing where Euclidean distance means something. No label is used."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import Array, as_float32, constant_like, namespace
from mdrl_scale.backend.precision import full_precision
from mdrl_scale.data.table.extremes import ALIKE
from mdrl_scale.data.table.tails import Tails
from mdrl_scale.embed.column_ranks import ColumnRanks
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle

# A standardised column that is nearly always constant would otherwise dwarf all the others.
_MOST_DEVIATIONS = 8.0
_SIGNAL_COLUMNS = 50
_WHITENING_FLOOR = 0.03  # of the mean variance


@dataclass(frozen=True)
class Scaling:
    """The map x ↦ ((x, x/‖x‖ or ranks) · factor − centre) @ projection, to a mean variance of 1.

    Extreme cells and heavy tails are drawn in first.
    """

    kind: str
    factor: np.ndarray
    centre: np.ndarray
    projection: np.ndarray | None = None
    tails: Tails | None = None
    ranks: ColumnRanks | None = None
    columns: list[int] | None = None  # start and stop of the columns that it reads; None for all

    @property
    def width(self) -> int:
        return len(self.factor) if self.projection is None else self.projection.shape[1]

    @full_precision()
    def transform(self, block: Any) -> Array:
        """Scale a dense or sparse block of rows to a dense one, on the block's device."""
        block = self._prepared(block)
        if sp.issparse(block) and self.projection is not None:
            scaled = self._times_factor(block) @ self.projection
            return np.asarray(scaled - self._projected_centre, np.float32)
        block = block.toarray() if sp.issparse(block) else block
        scaled = block * constant_like(self.factor, block)
        scaled -= constant_like(self.centre, block)
        if self.projection is not None:
            scaled = as_float32(scaled) @ constant_like(self.projection, block)
        return as_float32(scaled)

    def squared_lengths(self, block: sp.csr_matrix) -> np.ndarray:
        """Return the squared lengths of scaled rows before projection, keeping them sparse."""
        scaled = self._times_factor(self._prepared(block)).astype(np.float64)
        scaled.data *= scaled.data - 2 * self.centre[scaled.indices]
        return np.asarray(scaled.sum(axis=1)).ravel() + np.square(self.centre, dtype=float).sum()

    def state(self) -> Bundle:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        ranks = self.ranks and dict(vars(self.ranks))
        return state | {"tails": self.tails and self.tails.state(), "ranks": ranks}

    @classmethod
    def from_state(cls, state: Bundle) -> "Scaling":
        tails, ranks = state.get("tails"), state.get("ranks")  # format 1 has neither
        parts: Bundle = {"tails": tails and Tails(**tails), "ranks": ranks and ColumnRanks(**ranks)}
        return cls(**state | parts)

    def _prepared(self, block: Any) -> Any:
        block = block if self.columns is None else block[:, slice(*self.columns)]
        block = block if self.tails is None else self.tails.compress(block)
        if self.ranks is not None:
            return self.ranks.transform(block.toarray() if sp.issparse(block) else block)
        return _unit_rows(block) if self.kind == "unit" else block

    def _times_factor(self, block: sp.csr_matrix) -> sp.csr_matrix:
        values = block.data * self.factor[block.indices]
        return sp.csr_matrix((values, block.indices, block.indptr), block.shape)

    @cached_property
    def _projected_centre(self) -> np.ndarray:
        assert self.projection is not None
        return self.centre @ self.projection


def likely_scaling(sample: Any) -> str:
    """Guess a scaling: `unit` for word counts, `common` if columns share a unit, or `standard`."""
    if sp.issparse(sample) and sample.nnz < 0.1 * np.prod(sample.shape) and _ranges_alike(sample):
        return "unit"  # counts of words: a row's length says little
    return "common" if _ranges_alike(sample) else "standard"


def is_signal(sample: Any) -> bool:
    """Return whether the columns are many measurements of one kind, as in an embedding.

    Then no single one decides, as it may in a table.
    """
    if sp.issparse(sample):
        return True
    two_valued = ((sample == sample.min(axis=0)) | (sample == sample.max(axis=0))).all(axis=0)
    varied = np.count_nonzero(~two_valued)
    return bool(varied >= _SIGNAL_COLUMNS and varied > (two_valued & (_ranges(sample) > 0)).sum())


def fit_scaling(
    sample: Any, kind: str, components: int | None, seed: int, parts: Collection[slice] = ()
) -> Scaling:
    """Fit on a sample of rows. Past `components` columns, keep that many principal ones.

    `parts` are runs of columns that get the same total variance, however wide each is.
    """
    width = sample.shape[1]
    if kind == "none":
        scaling = Scaling(kind, np.ones(width, np.float32), np.zeros(width, np.float32))
    else:
        if kind in ("rank", "whiten") and sp.issparse(sample):
            raise InputError(f"embed.scaling={kind} is not for sparse rows. Use unit, or auto.")
        ranks = ColumnRanks.fit(sample) if kind == "rank" else None
        rows = _unit_rows(sample) if kind == "unit" else sample
        rows = rows if ranks is None else ranks.transform(rows)
        mean, deviation = _moments(rows)
        if kind == "standard" or (kind == "whiten" and not _ranges_alike(rows)):
            spread = np.maximum(deviation, _ranges(rows) / (2 * _MOST_DEVIATIONS))
        else:
            spread = np.full(width, np.sqrt(np.mean(deviation**2)))
        factor = 1 / np.where(spread > 0, spread, 1)
        for part in parts:
            variance = np.square(deviation * factor)[part].sum()
            factor[part] *= np.sqrt(width / len(parts) / variance) if variance else 1
        centre = (mean * factor).astype(np.float32)
        scaling = Scaling(kind, factor.astype(np.float32), centre, ranks=ranks)
    if kind == "whiten":
        return replace(scaling, projection=_whitening(scaling.transform(sample), components))
    if components is None or width <= components:
        return scaling
    return replace(scaling, projection=_principal_axes(sample, scaling, components, seed))


def _whitening(rows: np.ndarray, components: int | None) -> np.ndarray:
    """Return the matrix that decorrelates the columns. It damps the faintest axes."""
    variances, axes = np.linalg.eigh(rows.T.astype(np.float64) @ rows / len(rows))
    variances, axes = variances[::-1][:components].clip(0), axes[:, ::-1][:, :components]
    padded = variances + max(_WHITENING_FLOOR * variances.mean(), 1e-12)
    return (axes / np.sqrt(padded * (np.mean(variances / padded) or 1))).astype(np.float32)


def _principal_axes(sample: Any, scaling: Scaling, components: int, seed: int) -> np.ndarray:
    from sklearn.decomposition import PCA

    if min(sample.shape) <= components + 1 or not sp.issparse(sample):
        rows, solver = scaling.transform(sample), "auto"
    else:
        rows = _unit_rows(sample) if scaling.kind == "unit" else sample
        rows, solver = rows.multiply(scaling.factor).tocsr(), "arpack"
    if not _ranges(rows).any():
        return np.eye(sample.shape[1], 1, dtype=np.float32)
    pca = PCA(min(components, *sample.shape), svd_solver=solver, random_state=seed).fit(rows)
    return (pca.components_.T / np.sqrt(pca.explained_variance_.mean())).astype(np.float32)


def _unit_rows(block: Any) -> Any:
    if sp.issparse(block):
        from sklearn.preprocessing import normalize

        return normalize(block)
    xp = namespace(block)
    lengths = xp.linalg.norm(block, axis=1, keepdims=True)
    return block / xp.where(lengths > 0, lengths, 1)


def _moments(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    if not sp.issparse(rows):
        return rows.mean(axis=0, dtype=np.float64), rows.std(axis=0, dtype=np.float64)
    from sklearn.utils.sparsefuncs import mean_variance_axis

    mean, variance = mean_variance_axis(sp.csr_matrix(rows, dtype=np.float64), axis=0)
    return mean, np.sqrt(variance)


def _ranges(rows: Any) -> np.ndarray:
    ranges = rows.max(axis=0).astype(np.float64) - rows.min(axis=0)
    return ranges.toarray().ravel() if sp.issparse(ranges) else ranges


def _ranges_alike(rows: Any) -> bool:
    ranges = _ranges(rows)
    ranges = ranges[ranges > 0]
    if sp.issparse(rows) and len(ranges) > 100:
        return True  # counts differ in range, not in unit
    return len(ranges) == 0 or bool(ranges.max() <= ALIKE * np.quantile(ranges, 0.25))
