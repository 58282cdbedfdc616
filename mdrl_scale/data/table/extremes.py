"""Find the cells that lie far from the rest of their column, and say what is done about them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend.arrays import Array, namespace, placed_like, to_device, to_host
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.rows import Rows, blocks, draw_rows
from mdrl_scale.data.table.tails import FAR, Tails, fit_tail, medians_and_spreads
from mdrl_scale.runtime.job import Job
from mdrl_scale.text import listed

ALIKE = 4.0  # columns share a unit if none is this many times the size of most

_SAMPLE_VALUES = 2_000_000
_NAMED = 5
_STRAYS = 3
_USUAL_RANGE = 6.0  # in spreads: about that of a normal column
_NARROW = 128  # a sparse matrix of more columns holds counts, which share a unit
_FINDS_LINES_UP_TO = 200_000  # finding a row's line reads its file again
_CELL = np.dtype([("row", np.int64), ("column", np.int64), ("value", np.float32), ("far", float)])


@dataclass(frozen=True)
class Extremes:
    tails: Tails | None
    cells: np.ndarray  # the farthest that are clipped, or else the farthest of a heavy tail

    def notes(self, describe: Callable[[int, float], tuple[str, str]], place: Place) -> list[str]:
        """Return notes that name the cells. `describe` is that of the `Featuriser`."""
        if self.tails is None:
            return []
        tails, notes = self.tails, []
        at = np.searchsorted(tails.columns, self.cells["column"])
        clipped = (self.cells["value"] < tails.low[at]) | (self.cells["value"] > tails.high[at])

        def named(cell: np.void) -> str:
            row, (name, value) = int(cell["row"]), describe(int(cell["column"]), cell["value"])
            where = place(row) if row < _FINDS_LINES_UP_TO else f"row {row} (counting from 0)"
            return f"{value} in {name!r} ({where})"

        if clipped.any():
            cells = "; ".join(map(named, self.cells[clipped][:_NAMED]))
            more = "; and more" if clipped.sum() > _NAMED else ""
            notes.append(
                f"Clipped extreme cells to their column's usual range: {cells}{more}. If such a "
                "value stands for a missing one, make it empty or name it in data.missing."
            )
        if (heavy := tails.scale > 0).any():
            names = [describe(column, 0.0)[0] for column in tails.columns[heavy].tolist()]
            farthest = named(self.cells[heavy[at]][0])
            notes.append(
                f"Put columns with heavy tails on a logarithmic scale: {listed(names)}. The "
                f"farthest cell is {farthest}."
            )
        return notes


def find_extremes(features: Rows, sparse: Any, job: Job) -> Extremes:
    """A collective: find the far cells, and fit `Tails` to the columns that have any."""
    if sparse is not None and sparse.shape[1] > _NARROW:
        return _among_counts(sparse)
    sample = _sample(features)
    medians, spreads = medians_and_spreads(sample)
    # In an otherwise constant column, a few extreme cells would be their own measure.
    spreads[(sample != medians).sum(axis=0) <= min(_STRAYS, len(sample) // 100)] = np.nan
    own, spreads = spreads, _at_least_the_shared(spreads, np.ptp(sample, axis=0))
    cells = _far_cells(features, medians, spreads, job)
    fitted = {}
    for column in np.unique(cells["column"]).tolist():
        if not np.isnan(own[column]):
            low, high, centre, scale = fit_tail(sample[:, column])
        else:
            low, high = medians[column] + np.array([-1, 1]) * spreads[column]
            centre = scale = 0.0
        values = cells["value"][cells["column"] == column]
        if scale or values.min() < low or values.max() > high:
            fitted[column] = low, high, centre, scale
    if not fitted:
        return Extremes(None, cells[:0])
    limits = np.clip(list(fitted.values()), -3e38, 3e38).astype(np.float32)
    tails = Tails(np.array(list(fitted)), *limits.T.copy())
    return Extremes(tails, cells[np.isin(cells["column"], tails.columns)])


def robust_fills(means: np.ndarray, parsed: Rows) -> np.ndarray:
    """Return each column's mean, or its median where extreme cells have pulled the mean away."""
    medians, spreads = medians_and_spreads(_sample(parsed))
    return np.where(np.abs(means - medians) > spreads, medians, means).astype(np.float32)


def _sample(rows: Rows) -> np.ndarray:
    count = int(np.clip(_SAMPLE_VALUES // rows.shape[1], 300, 20_000))
    return rows[draw_rows(rows.shape[0], count, 0)].astype(np.float64)


def _at_least_the_shared(spreads: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Widen the spreads of columns that share a unit to the usual range of them all.

    A pixel at the edge is seldom bright, but no brighter than the others.
    """
    usual = np.minimum(ranges, _USUAL_RANGE * spreads)[~np.isnan(spreads)]
    shared = len(usual) and usual.max() <= ALIKE * np.quantile(usual, 0.25)
    least = 1.01 * usual.max() / FAR if shared else 0
    # A column that is constant in the sample may be a rare flag, or of any other's size.
    return np.where(np.isnan(spreads), usual.max(initial=1), np.maximum(spreads, least))


def _far_cells(features: Rows, medians: np.ndarray, spreads: np.ndarray, job: Job) -> np.ndarray:
    """A collective: return the farthest few cells on each side of each column, farthest first."""
    with np.errstate(over="ignore"):
        low, high = ((medians + side * FAR * spreads).astype(np.float32) for side in (-1, 1))

    def farthest(cells: np.ndarray) -> np.ndarray:
        sides = _sides(cells, medians)
        order = np.lexsort((cells["row"], -cells["far"], sides))
        sides = sides[order]
        return cells[order[np.arange(len(sides)) - np.searchsorted(sides, sides) <= _NAMED]]

    kept = np.empty(0, _CELL)
    for span in blocks(job.ranks.local_rows(features.shape[0]), features.shape[1]):
        if job.stop.is_set():
            break
        rows, columns, values = _beyond(to_device(features[span], job.device), low, high)
        far = np.abs(values - medians[columns]) / spreads[columns]
        kept = farthest(np.concatenate([kept, _cells(span.start + rows, columns, values, far)]))
        # Once a side has its few, a later cell counts only if it is farther than the last of them.
        sides = _sides(kept, medians)
        for last in kept[_NAMED:][sides[_NAMED:] == sides[:-_NAMED]]:
            (high if last["value"] > medians[last["column"]] else low)[last["column"]] = last[
                "value"
            ]
    job.stop_if_asked()
    kept = farthest(np.concatenate(job.ranks.gather(kept)))
    return kept[np.argsort(-kept["far"], kind="stable")]


def _sides(cells: np.ndarray, medians: np.ndarray) -> np.ndarray:
    return 2 * cells["column"] + (cells["value"] > medians[cells["column"]])


def _beyond(block: Array, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the rows, columns and values of the cells that are outside their column's limits."""
    if low.max() <= float(block.min()) and float(block.max()) <= high.min():
        return np.empty(0, int), np.empty(0, int), np.empty(0, np.float32)
    outside = block < placed_like(low, block)
    outside |= block > placed_like(high, block)
    places = namespace(block).where(outside.ravel())[0]
    rows, columns = places // len(low), places % len(low)
    return to_host(rows), to_host(columns), to_host(block[rows, columns])


def _among_counts(matrix: sp.csr_matrix) -> Extremes:
    """Find the cells of a wide sparse matrix that are far beyond the sizes in all its columns."""
    sizes = np.unique(np.abs(matrix.data[draw_rows(matrix.nnz, _SAMPLE_VALUES, 0)]))
    sizes = sizes[sizes > 0].astype(np.float64)
    limit = FAR * np.quantile(sizes, 0.99, method="lower") if len(sizes) else np.inf
    entries = np.flatnonzero(np.abs(matrix.data) > limit)
    entries = entries[np.argsort(-np.abs(matrix.data[entries]), kind="stable")]
    rows, values = np.searchsorted(matrix.indptr, entries, "right") - 1, matrix.data[entries]
    cells = _cells(rows, matrix.indices[entries], values, np.abs(values))
    if not len(cells):
        return Extremes(None, cells)
    columns = np.unique(cells["column"])
    high = np.full(len(columns), sizes[sizes <= limit][-1], np.float32)
    return Extremes(Tails(columns, -high, high, 0 * high, 0 * high), cells)


def _cells(*fields: np.ndarray) -> np.ndarray:
    return np.asarray(np.rec.fromarrays(list(fields), dtype=_CELL)).view(_CELL)
