"""One pass over numbers: refuse infinities, count what is missing, and take a content key."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key

HEAD_ROWS = 1000
Place = Callable[[int, int], str]  # names a row and a column for the user


def huge_offsets(head: np.ndarray) -> np.ndarray:
    """What to subtract from each column, so that float32 keeps its variation. Mostly 0."""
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


def sums_and_gaps(block: np.ndarray, first: int, place: Place) -> np.ndarray:
    """Each column's sum and its count of NaN, as two rows. The block starts at row `first`."""
    with np.errstate(invalid="ignore"):
        sums = block.sum(axis=0, dtype=np.float64)
    if np.isfinite(sums).all():
        return np.stack([sums, np.zeros_like(sums)])
    refuse_infinities(block, first, place)
    gaps = np.isnan(block)
    return np.stack([block.sum(axis=0, dtype=np.float64, where=~gaps), gaps.sum(axis=0)])


def refuse_infinities(block: np.ndarray, first: int, place: Place) -> None:
    infinite = np.isinf(block)
    if infinite.any():
        row, column = np.unravel_index(infinite.argmax(), block.shape)
        raise infinity_at(place(first + int(row), int(column)))


def infinity_at(where: str) -> InputError:
    return InputError(
        f"{where}: the value is infinite (inf), or too large for float32. Mend it, or make it "
        "empty or NaN to have it filled in."
    )


def survey(matrix: Rows, offsets: np.ndarray, place: Place, job: Job) -> tuple[np.ndarray, str]:
    """A collective: `sums_and_gaps` and the key of a matrix. The ranks take blocks in turn."""
    spans = list(blocks(slice(0, matrix.shape[0]), matrix.shape[1]))
    ranks = job.ranks
    totals, keys = np.zeros((2, matrix.shape[1])), []
    # Several blocks to a collective, and always summed in the same order whatever the ranks.
    for start in range(0, len(spans), 8 * ranks.size):
        found: list[tuple[int, Any, str]] = []
        for span in spans[start + ranks.rank : start + 8 * ranks.size : ranks.size]:
            try:
                block = shifted(matrix[span], offsets)
                found.append(
                    (span.start, sums_and_gaps(block, span.start, place), content_key(block))
                )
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
