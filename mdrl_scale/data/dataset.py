"""What the data stage hands on, and how arrays in memory become it."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.features.encoding import Encoding
from mdrl_scale.data.features.fit import Features, TableFit, finished, fit_matrix
from mdrl_scale.data.formats import memory
from mdrl_scale.data.ids import find_rows
from mdrl_scale.data.labels import Classes, check_length, given_labels, vector
from mdrl_scale.data.rows import Rows
from mdrl_scale.runtime.job import Job


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Rows  # finite float32, huge offsets removed, not scaled
    y: np.ndarray  # int32 class numbers, -1 where unlabelled
    classes: np.ndarray  # sorted, in the user's spelling and type
    encoding: Encoding
    key: str  # of the features alone
    notes: list[str]  # what was dropped, filled or merged
    sparse: Any = None  # the same features as scipy CSR, if they came sparse
    ids: pa.Array | None = None  # None: rows are known by number
    truth: np.ndarray | None = None  # -1 where unknown, len(classes) for a class with no label
    edges: Any = None  # symmetric scipy CSR
    from_text: bool = False  # a text file or a workbook

    def rows_of(self, ids: list[str]) -> np.ndarray:
        wanted = pa.array([str(name) for name in ids], pa.string())
        return find_rows(wanted, self.ids, len(self.y), lambda entry: "ids")


def dataset_from_arrays(X: Any, y: Any = None, *, unlabelled: Any = -1) -> Dataset:
    """From numpy, scipy sparse, pandas, polars or torch. None and NaN in `y` are unlabelled too."""
    features = _features(memory.as_input(X))
    rows = features.rows.shape[0]
    classes = Classes(rows, unlabelled, guess=False)
    if y is not None:
        cells = memory.as_labels(y)
        cells = vector(cells, "y") if isinstance(cells, np.ndarray) else cells
        classes.add(check_length(given_labels(cells, "y"), rows, "X"))
    codes, names = classes.finish(need_labels=y is not None)
    notes = features.notes + classes.notes
    return Dataset(
        features.rows, codes, names, features.encoding, features.key, notes, features.sparse
    )


def _features(X: Any) -> Features:
    if not isinstance(X, pa.Table):
        return fit_matrix(X, lambda row, column: f"{memory.place(row)}, column {column}", Job())
    buffer = io.BytesIO()
    fit = TableFit(X.column_names, DataSettings(), buffer.write)
    for batch in memory.batches(X):
        fit.add(batch)
    encoding, key, notes, has_gaps = fit.finish("X")
    staged = np.frombuffer(buffer.getbuffer(), np.float32).reshape(len(X), -1)
    return Features(finished(staged, encoding, has_gaps), encoding, key, notes)
