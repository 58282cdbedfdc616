"""Fit a featuriser to a dense or sparse matrix. Labels play no part."""

from typing import Any

import numpy as np
import scipy.sparse

from mdrl_scale.data.featuriser import Features, Featuriser
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.matrices import Converted, converted
from mdrl_scale.data.table import stats
from mdrl_scale.data.table.extremes import robust_fills
from mdrl_scale.data.table.featuriser import TabularFeaturiser, dense
from mdrl_scale.data.table.sparse import WIDE, SparseFeaturiser
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key
from mdrl_scale.text import listed

MEDIANS = "median fills"
MEDIANS_NOTE = "The median stands in for a mean that extreme cells have pulled from its column."


def fit_matrix(matrix: Any, place: Place, job: Job) -> Features:
    """A collective: fit a featuriser that keeps every column, and fills missing values."""
    if hasattr(matrix, "tocsr"):
        return _fit_sparse(matrix, place)
    offsets = stats.huge_offsets(matrix[: stats.HEAD_ROWS])
    totals, key = stats.scan(matrix, offsets, place, job)
    means = stats.means(totals, matrix.shape[0])
    parsed = Converted(matrix, lambda block: stats.shifted(block, offsets), matrix.shape)
    featuriser = TabularFeaturiser(offsets, robust_fills(means, parsed))
    variant = MEDIANS * bool(totals[1, featuriser.fills != means].any())
    notes = _filled_note(totals[1]) + [MEDIANS_NOTE] * bool(variant)
    as_it_is = not notes and not offsets.any() and matrix[:1].dtype == np.float32
    if not (as_it_is and isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous):
        convert = np.ascontiguousarray if as_it_is else featuriser.shift_and_encode
        matrix = converted(matrix, convert, matrix.shape[1])
    return Features(matrix, featuriser, key, notes, variant=variant)


def _fit_sparse(matrix: Any, place: Place) -> Features:
    stats.check_finite(matrix, place)
    matrix = scipy.sparse.csr_matrix(matrix, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    gaps, (rows, width) = np.isnan(matrix.data), matrix.shape
    used, columns = np.arange(min(width, WIDE)), matrix.indices
    if width > WIDE:
        used, columns = np.unique(matrix.indices, return_inverse=True)
    sums = np.bincount(columns, np.where(gaps, 0, matrix.data), len(used))
    totals = np.stack([sums, np.bincount(columns[gaps], minlength=len(used))])
    fills, notes = stats.means(totals, rows), _filled_note(totals[1], used)
    matrix.data[gaps] = fills[columns[gaps]]
    key = content_key(matrix.shape, matrix.indptr, matrix.indices, matrix.data)
    featuriser: Featuriser
    if width > WIDE:
        featuriser, variant = SparseFeaturiser(used, fills, width), "columns in use"
        cells = matrix.data, columns, matrix.indptr
        matrix = scipy.sparse.csr_matrix(cells, (rows, featuriser.width))
    else:
        featuriser, variant = TabularFeaturiser(np.zeros(width), fills), ""
    features = converted(matrix, dense, featuriser.width)
    return Features(features, featuriser, key, notes, matrix, variant=variant)


def _filled_note(gaps: np.ndarray, numbers: np.ndarray | None = None) -> list[str]:
    columns = (np.flatnonzero(gaps) if numbers is None else numbers[gaps > 0]).tolist()
    note = f"Filled {int(gaps.sum()):,} missing values with the mean of their column: "
    return [f"{note}{listed(columns)} (counting from 0)."] if columns else []
