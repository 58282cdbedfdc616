"""A very wide sparse matrix, cut down to the columns in use, so that cost follows the non-zeros."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.records import Records
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.data.table import stats
from mdrl_scale.data.table.records import sent_sparse, sparse_schema
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle

WIDE = 1 << 16  # columns


@dataclass(frozen=True, eq=False)
class SparseFeaturiser(Featuriser):
    """Keeps the columns in use, as CSR. One more feature is the norm of a row's other columns."""

    used: np.ndarray
    fills: np.ndarray  # by used column
    input_width: int = 0  # the default only stands in for the abstract property
    id_name: str | None = None
    input_names = None

    @property
    def width(self) -> int:
        return len(self.used) + 1

    def describe(self, feature: int, value: float) -> tuple[str, str]:
        is_used = feature < len(self.used)
        return f"column {self.used[feature]}" if is_used else "an unused column", f"{value:.7g}"

    def state(self) -> Bundle:
        return {"kind": "sparse", **vars(self)}

    def transform(self, X: Any) -> Rows:
        X = memory.as_input(X)
        if hasattr(X, "column_names"):
            raise self._takes_no_table("X")
        return self.transform_matrix(X, "X", memory.place)

    def transform_matrix(self, matrix: Any, origin: object, place: Place) -> Rows:
        stats.check_width(matrix.shape[1], self.input_width, origin)
        stats.check_finite(matrix, place)
        if not sp.issparse(matrix):
            spans = blocks(slice(0, matrix.shape[0]), matrix.shape[1])
            matrix = sp.vstack([sp.csr_matrix(matrix[span], dtype=np.float32) for span in spans])
        cells = sp.coo_matrix(matrix, dtype=np.float32, copy=True)
        cells.sum_duplicates()
        columns = np.searchsorted(self.used, cells.col)
        known = np.append(self.used, -1)[columns] == cells.col
        fills = np.where(known, np.append(self.fills, 0)[columns], 0)
        values = np.where(np.isnan(cells.data), fills, cells.data)
        rest = np.sqrt(np.bincount(cells.row[~known], values[~known] ** 2, cells.shape[0]))
        kept = values[known], (cells.row[known], columns[known])
        parts = sp.csr_matrix(kept, (cells.shape[0], len(self.used))), sp.csr_matrix(rest[:, None])
        return sp.hstack(parts, "csr", np.float32)

    def transform_table(
        self, table: Table, reserved: Collection[str], settings: DataSettings
    ) -> Iterator[np.ndarray]:
        raise self._takes_no_table(table.origin)

    def transform_records(self, records: Records) -> Rows:
        matrix = sent_sparse(records, self.input_width)
        return self.transform_matrix(matrix, records.origin, records.place)

    @property
    def record_schema(self) -> dict[str, Bundle]:
        return {"features": sparse_schema(self.input_width)}

    def _takes_no_table(self, origin: object) -> InputError:
        return InputError(
            f"{origin} is a table, and the model was trained on a sparse matrix of "
            f"{self.input_width:,} columns. Give new rows in that form."
        )
