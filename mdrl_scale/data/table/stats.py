"""One pass over numbers: refuse infinities, count what is missing, and take a content key."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key

HEAD_ROWS = 1000


def huge_offsets(head: np.ndarray) -> np.ndarray:
    """Return what to subtract from each column so that float32 keeps its variation, mostly 0."""
    head = head[:HEAD_ROWS].astype(np.float64)
    head[~np.isfinite(head)] = np.nan
    low, high = np.fmin.reduce(head), np.fmax.reduce(head)
    with np.errstate(over="ignore"):
        huge = np.abs(low) > 1024 * np.where(high > low, high - low, 16)
    return np.where(huge, low, 0.0)


def shifted(block: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        if offsets.any():
            block = np.subtract(block, offsets, dtype=np.float64)
        return np.ascontiguousarray(block, np.float32)


def sums_and_gaps(block: np.ndarray, cell: Callable[[int, int], str]) -> np.ndarray:
    """Return each column's sum and its count of NaN, as two rows. `cell` names a cell."""
    with np.errstate(invalid="ignore"):
        sums = block.sum(axis=0, dtype=np.float64)
    if np.isfinite(sums).all():
        return np.stack([sums, np.zeros_like(sums)])
    refuse_infinities(block, cell)
    gaps = np.isnan(block)
    return np.stack([block.sum(axis=0, dtype=np.float64, where=~gaps), gaps.sum(axis=0)])


def refuse_infinities(values: np.ndarray, cell: Callable[..., str]) -> None:
    """Refuse an infinite value. `cell` names an entry, from its index on each axis."""
    infinite = np.isinf(values)
    if infinite.any():
        where = cell(*map(int, np.unravel_index(infinite.argmax(), values.shape)))
        raise InputError(
            f"{where}: the value is infinite (inf), or too large for float32. Mend it, or make it "
            "empty or NaN to have it filled in."
        )


def check_width(found: int, expected: int, origin: object) -> None:
    if found != expected:
        raise InputError(
            f"{origin} has {found} features, but MDRLClassifier is expecting {expected} features "
            "as input."
        )


def check_finite(matrix: Any, place: Place) -> None:
    """Refuse a dense or CSR matrix with a value that would be infinite in float32."""

    def stored_cell(entry: int) -> str:
        row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
        return _cells(place, 0)(row, int(matrix.indices[entry]))

    if hasattr(matrix, "tocsr"):
        refuse_infinities(shifted(matrix.data, np.zeros(1)), stored_cell)
    else:
        for span in blocks(slice(0, matrix.shape[0]), matrix.shape[1]):
            refuse_infinities(shifted(matrix[span], np.zeros(1)), _cells(place, span.start))


def scan(matrix: Rows, offsets: np.ndarray, place: Place, job: Job) -> tuple[np.ndarray, str]:
    """A collective: return a matrix's `sums_and_gaps` and its key. Ranks take blocks in turn."""
    spans = list(blocks(slice(0, matrix.shape[0]), matrix.shape[1]))
    ranks = job.ranks
    totals, keys = np.zeros((2, matrix.shape[1])), []
    # Several blocks to a collective, and always summed in the same order whatever the ranks.
    for start in range(0, len(spans), 8 * ranks.size):
        found: list[tuple[int, Any, str]] = []
        for span in spans[start + ranks.rank : start + 8 * ranks.size : ranks.size]:
            try:
                block = shifted(matrix[span], offsets)
                figures = sums_and_gaps(block, _cells(place, span.start))
                found.append((span.start, figures, content_key(block)))
            except InputError as error:
                found.append((span.start, None, str(error)))
                break
        for _, figures, text in sorted(item for part in ranks.gather(found) for item in part):
            if figures is None:
                raise InputError(text)
            totals += figures
            keys.append(text)
        job.stop_if_asked()
    return totals, content_key(keys)


def means(totals: np.ndarray, rows: int) -> np.ndarray:
    return (totals[0] / np.maximum(rows - totals[1], 1)).astype(np.float32)


def _cells(place: Place, first: int) -> Callable[[int, int], str]:
    """Return a function that names the cells of a block that starts at row `first`."""
    return lambda row, column: f"{place(first + row)}, column {column}"
