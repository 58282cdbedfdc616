"""Turn numeric labels as people give them into float64, with NaN for no label."""

from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data.formats.cells import MISSING, DecimalMarks, flat, is_numeric, numbers, tidied
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.collector import Collector
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reading.spellings import class_key

_LARGEST = 1e100  # squares and their sums stay finite


def raw_quantities(
    cells: Any, origin: str, marker: Any = None, decimal: str | None = None, **facts: Any
) -> RawLabels:
    """Read a numpy vector or an Arrow column. The result's `values` has every number, in order."""
    where = RawLabels(origin, [], np.empty(0, np.int32), **facts).where
    try:
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "O":
            cells = pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
        cells = flat(pa.array(cells) if isinstance(cells, np.ndarray) else cells)
        text = None if is_numeric(cells.type) else tidied(cells, [*MISSING, str(marker).lower()])
    except pa.ArrowException:
        raise InputError(f"Unknown label type: {origin} must hold one number a row.") from None
    if text is None:
        exact = cells.cast(pa.string()) if cells.type == pa.float32() else cells  # 0.1 stays 0.1
        values = exact.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        mark = DecimalMarks(decimal).of(pa.table({"label": text}))["label"]
        values = numbers(text, mark or ".")
        if mark is None and (differ := np.abs(values - numbers(text, ",")) > 0).any():
            entry = int(differ.argmax())
            raise InputError(
                f"{where(entry)}: the label {cells[entry].as_py()!r} could have a decimal mark or "
                "a thousands separator. Set data.decimal=point or data.decimal=comma."
            )
        if (unread := np.isnan(values) & np.asarray(text.is_valid())).any():
            entry = int(unread.argmax())
            raise InputError(
                f"{where(entry)}: the label {cells[entry].as_py()!r} is not a number. Mend it, "
                "name it in data.unlabelled if it means no label, or use data.target=multiclass."
            )
    if (huge := np.abs(values) > _LARGEST).any():
        entry = int(huge.argmax())
        raise InputError(f"{where(entry)}: the label {values[entry]} is infinite, or too large.")
    key = class_key(marker, True)
    known = ~np.isnan(values) & (True if key is None or isinstance(key, str) else values != key)
    return RawLabels(origin, values[known], np.where(known, np.cumsum(known) - 1, -1), **facts)


class Quantities(Collector):
    """Collects a number for each row, for regression. A later source overrides."""

    def __init__(self, rows: int) -> None:
        super().__init__(rows)
        self._y = np.full(rows, np.nan)

    def add(self, given: RawLabels) -> None:
        rows = given.rows_of(given.filled)
        if changed := int((self.labelled[rows] & (self._y[rows] != given.values)).sum()):
            self.notes.append(f"{given.origin} changed {changed:,} earlier labels.")
        self._record(given, given.filled)
        self._y[rows] = given.values

    def finish(
        self, *, need_labels: bool, ids: pa.Array | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's number, and an empty array in place of classes."""
        origin = self._origin
        values, counts = np.unique(self._y[self.labelled], return_counts=True)
        if need_labels and len(values) < 2:
            has = f"only the value {values[0]:g}" if len(values) else "no labels"
            raise InputError(
                f"{origin} has {has}, in {counts.sum():,} sample(s). Label a few rows whose "
                "values differ; task=suggest picks good ones."
            )
        if counts.sum() == len(self._y) and len(values) > 2 and 2 * counts[0] > len(self._y):
            self._warn(
                f"Every row of {origin} counts as labelled, and most have the value {values[0]:g}.",
                f"If that means no label, leave it empty, or set data.unlabelled={values[0]:g} "
                "(`unlabelled` in Python).",
            )
        return self._y, np.empty(0)

    def truth(self, given: RawLabels) -> np.ndarray:
        truth = np.full(len(self._y), np.nan)
        truth[given.rows_of(given.filled)] = given.values[given.index[given.filled]]
        return truth
