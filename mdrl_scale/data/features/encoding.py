"""The fitted way from a user's columns to features, which is saved with the model.

Two steps: *staging* gives each column float32 slots, with its offset removed, NaN where missing
and a code for a category. *Finishing* fills the gaps, expands the codes and drops unused slots.
So a table is read once, although what to fill and drop is known only at its end.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data.features import survey
from mdrl_scale.data.features.columns import Column
from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.batch import Batch
from mdrl_scale.data.formats.cells import flat
from mdrl_scale.data.formats.files import find_name, listed
from mdrl_scale.data.formats.matrices import Converted, held_if_small
from mdrl_scale.data.rows import Rows, blocks
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle


@dataclass(frozen=True, eq=False)
class Encoding:
    offsets: np.ndarray  # float64, by slot
    fills: np.ndarray  # float32, by slot
    columns: list[Column] | None = None  # those kept; None for a plain matrix
    input_names: list[str] | None = None  # the dropped columns too
    id_name: str | None = None

    @property
    def input_width(self) -> int:
        return len(self.offsets if self.input_names is None else self.input_names)

    @property
    def width(self) -> int:
        return len(self.offsets if self.columns is None else self._layout[0])

    @property
    def feature_names(self) -> list[str]:
        if self.columns is None:
            return [f"x{number}" for number in range(self.width)]
        names = []
        for column in self.columns:
            if column.kind == "category":
                names += [f"{column.name}={category}" for category in column.categories]
            elif column.kind == "vector":
                names += [f"{column.name}[{number}]" for number in range(column.width)]
            else:
                names.append(column.name)
        return names

    def state(self) -> Bundle:
        state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {
            **state,
            "columns": self.columns and [dict(vars(column)) for column in self.columns],
        }

    @classmethod
    def from_state(cls, state: Bundle) -> "Encoding":
        columns = state["columns"] and [Column(**column) for column in state["columns"]]
        return cls(**{**state, "columns": columns})

    def transform(self, X: Any) -> Rows:
        """New rows in memory. A frame's columns are matched by name, a matrix's by position."""
        X = memory.as_input(X, self.input_names)
        if not isinstance(X, pa.Table):
            return self.encode_matrix(X, "X", lambda row, at: f"{memory.place(row)}, column {at}")
        columns = self.match(X.column_names, "X")
        return np.concatenate([self.encode_batch(batch, columns) for batch in memory.batches(X)])

    def match(self, names: Sequence[str], origin: object) -> list[Column]:
        """The fitted columns, under the names that they have in a new table."""
        if self.columns is None:
            if len(names) == 1 and self.width > 1:
                return [Column(names[0], "vector", width=self.width)]
            self._check_width(len(names), self.width, origin)
            return [Column(name, "number", slot) for slot, name in enumerate(names)]
        # Where two columns differ only in case, one must not stand in for the other.
        exact, known = set(names), set(self.input_names or ())
        spare = [name for name in names if name not in known]
        found = [
            column.name if column.name in exact else find_name(column.name, spare)
            for column in self.columns
        ]
        pairs = list(zip(self.columns, found, strict=True))
        if absent := [column.name for column, name in pairs if name is None]:
            raise InputError(
                f"{origin} lacks the column{'s' * (len(absent) > 1)} {listed(absent)}, on which "
                f"the model was trained. It has {listed(names)}."
            )
        return [dataclasses.replace(column, name=name or "") for column, name in pairs]

    def encode_batch(self, batch: Batch, columns: list[Column]) -> np.ndarray:
        staged = np.zeros((len(batch.table), len(self.offsets)), np.float32)
        for column in columns:
            slots = slice(column.slot, column.slot + column.width)
            values = column.values(flat(batch.table[column.name]), batch)
            staged[:, slots] = survey.shifted(values, self.offsets[slots])
            if (infinite := np.isinf(staged[:, slots]).any(axis=1)).any():
                raise survey.infinity_at(batch.cell(int(infinite.argmax()), column.name))
        return self.finish(staged)

    def encode_matrix(self, matrix: Any, origin: object, place: survey.Place) -> Rows:
        """Check a dense or sparse matrix of new rows, and encode them as they are asked for."""
        columns = self.columns or []
        if self.input_names and not (len(columns) == 1 and columns[0].width == matrix.shape[1] > 1):
            self._check_width(matrix.shape[1], self.input_width, origin)
            convert = self._by_position
        elif columns:  # trained on one list column
            convert = self._as_vector
        else:
            self._check_width(matrix.shape[1], self.input_width, origin)
            convert = self.shift_and_fill
        if hasattr(matrix, "tocsr"):
            check_sparse(matrix, place)
            matrix = Converted(matrix, dense, matrix.shape)
        else:
            for span in blocks(slice(0, matrix.shape[0]), matrix.shape[1]):
                survey.refuse_infinities(
                    survey.shifted(matrix[span], np.zeros(1)), span.start, place
                )
        return held_if_small(Converted(matrix, convert, (matrix.shape[0], self.width)))

    def shift_and_fill(self, block: np.ndarray) -> np.ndarray:
        return self.finish(survey.shifted(block, self.offsets))

    def finish(self, staged: np.ndarray) -> np.ndarray:
        gaps = np.isnan(staged)
        if gaps.any():
            staged = np.where(gaps, self.fills, staged)
        if self.keeps_slots:
            return staged
        slots, codes = self._layout
        features, coded = staged.take(slots, axis=1), np.flatnonzero(codes >= 0)
        features[:, coded] = features[:, coded] == codes[coded]
        return features

    @cached_property
    def keeps_slots(self) -> bool:
        """Whether the features are the staged slots, one for one."""
        return self.columns is None or (
            self.width == len(self.offsets) and bool((self._layout[1] < 0).all())
        )

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's slot, and the code that it stands for or else -1."""
        pairs = [
            (column.slot + step, code)
            for column in self.columns or ()
            for step in range(column.width)
            for code in column.codes or [-1]
        ]
        slots, codes = np.array(pairs, np.int64).reshape(-1, 2).T
        return slots, codes

    def _by_position(self, block: np.ndarray) -> np.ndarray:
        table = memory.positional_table(block, self.input_names or [])
        return self.encode_batch(Batch(table, memory.place), self.columns or [])

    def _as_vector(self, block: np.ndarray) -> np.ndarray:
        staged = np.zeros((len(block), len(self.offsets)))
        staged[:, self._layout[0]] = block
        return self.shift_and_fill(staged)

    @staticmethod
    def _check_width(found: int, expected: int, origin: object) -> None:
        if found != expected:
            raise InputError(
                f"{origin} has {found} features, but MDRLClassifier is expecting {expected} "
                "features as input."
            )


def dense(block: Any) -> np.ndarray:
    return block.toarray()


def check_sparse(matrix: Any, place: survey.Place) -> None:
    infinite = np.isinf(survey.shifted(matrix.data, np.zeros(1)))
    if infinite.any():
        entry = int(infinite.argmax())
        row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
        raise survey.infinity_at(place(row, int(matrix.indices[entry])))
