"""Turn a user's columns into features, as fitted on the rows of a run.

It takes two steps. *Parsing* gives each column float32 slots, with its offset removed, NaN where
missing and a code for a category. *Encoding* imputes the NaN, makes the codes one-hot and drops
unused slots. So a table is read once, although what to impute and drop is known only at its end.
"""

import copy
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.batch import Batch, Place
from mdrl_scale.data.formats.cells import flat
from mdrl_scale.data.formats.matrices import Converted, converted
from mdrl_scale.data.formats.names import find_name
from mdrl_scale.data.formats.records import Records
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.rows import Rows
from mdrl_scale.data.table import stats
from mdrl_scale.data.table.columns import Column
from mdrl_scale.data.table.records import column_schema, sent_numbers
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle
from mdrl_scale.text import as_list, listed

dense = methodcaller("toarray")


@dataclass(frozen=True, eq=False)
class TabularFeaturiser(Featuriser):
    """Featurises a table of numbers, dates, categories and vectors, or a plain matrix."""

    offsets: np.ndarray  # float64, by slot
    fills: np.ndarray  # float32, by slot
    columns: list[Column] | None = None  # those kept; None for a matrix of plain numbers
    input_names: list[str] | None = None  # the dropped columns too; None for a matrix
    id_name: str | None = None

    @property
    def input_width(self) -> int:
        return len(self.offsets if self.input_names is None else self.input_names)

    @property
    def width(self) -> int:
        return len(self.offsets if self.columns is None else self._layout[0])

    @cached_property
    def feature_names(self) -> list[str]:
        if self.columns is None:
            return memory.numbered_names(self.width)
        names = []
        for column in self.columns:
            if column.kind == "category":
                names += [f"{column.name}={category}" for category in column.categories]
            elif column.kind == "vector":
                names += [f"{column.name}[{number}]" for number in range(column.width)]
            else:
                names.append(column.name)
        return names

    @property
    def table_columns(self) -> list[Column]:
        return self.columns or []

    @property
    def table_features(self) -> dict[str, np.ndarray]:
        slots = self._layout[0]
        return {
            one.name: np.flatnonzero((slots >= one.slot) & (slots < one.slot + one.width))
            for one in self.table_columns
        }

    def describe(self, feature: int, value: float) -> tuple[str, str]:
        if self.columns is None:
            return f"column {feature}", f"{self.offsets[feature] + value:.7g}"
        slot = int(self._layout[0][feature])
        value += self.offsets[slot]
        text = np.datetime64(round(value), "D") if slot in self._date_slots else f"{value:.7g}"
        return self.feature_names[feature], str(text)

    def state(self) -> Bundle:
        return dataclasses.asdict(self)

    @classmethod
    def from_state(cls, state: Bundle) -> "TabularFeaturiser":
        columns = state["columns"] and [Column(**column) for column in state["columns"]]
        return cls(**{**state, "columns": columns})

    def transform(self, X: Any) -> Rows:
        """Featurise new rows. A frame's columns are matched by name, a matrix's by position."""
        X = memory.as_input(X, self.input_names)
        if not isinstance(X, pa.Table):
            return self.transform_matrix(X, "X", memory.place)
        # Copies, since parsing teaches a column whether its day comes first
        columns = list(map(copy.copy, self._match(X.column_names, "X")))
        return np.concatenate(list(self._from_batches(memory.batches(X), columns)))

    def transform_matrix(self, matrix: Any, origin: object, place: Place) -> Rows:
        columns = self.table_columns
        if len(columns) == 1 and columns[0].width == matrix.shape[1] > 1:
            convert = self._from_vectors  # fitted on one list column
        else:
            stats.check_width(matrix.shape[1], self.input_width, origin)
            convert = self._by_position if columns else self.shift_and_encode
        stats.check_finite(matrix, place)
        if hasattr(matrix, "tocsr"):
            matrix = Converted(matrix, dense, matrix.shape)
        return converted(matrix, convert, self.width)

    def transform_table(
        self, table: Table, reserved: Collection[str], settings: DataSettings
    ) -> Iterator[np.ndarray]:
        names = table.names
        if self.input_names is None:
            ignored = [find_name(name, names) for name in as_list(settings.ignore)]
            left_out = {*reserved, *ignored, *table.unnamed, *table.partitions}
            names = [name for name in names if name not in left_out]
        columns = [column.with_settings(settings) for column in self._match(names, table.origin)]
        text = [column.name for column in columns if column.kind == "category"]
        if dates := [column for column in columns if column.kind == "date"]:
            # The start of the table shows a later share whether the day or the month comes first.
            for batch in table.opening([column.name for column in dates]):
                for column in dates:
                    column.values(flat(batch.table[column.name]), batch)
        batches = table.batches([column.name for column in columns], text)
        return self._from_batches(batches, columns)

    def transform_records(self, records: Records) -> np.ndarray:
        names = records.names if self.input_names else records.spare
        if not self.input_names and set(names) == set(memory.numbered_names(len(names))):
            names = memory.numbered_names(len(names))  # many clients sort the keys: x1, x10, x2
        columns = self._match(names, records.origin)
        values = np.zeros((len(records.rows), len(self.offsets)))
        for column in columns:
            values[:, column.slots] = sent_numbers(column, records)

        def cell(row: int, slot: int) -> str:
            owners = (one.name for one in columns if one.slot <= slot < one.slot + one.width)
            return records.cell(row, next(owners))

        parsed = stats.shifted(values, self.offsets)
        stats.refuse_infinities(parsed, cell)
        return self.encode(parsed)

    @property
    def record_schema(self) -> dict[str, Bundle]:
        if self.columns is None:
            columns = self._match(["features"], "")
        else:
            columns = self._match(self.input_names or memory.numbered_names(self.input_width), "")
        schemas = {one.name: column_schema(one) for one in columns}
        unused = [] if self.input_names or not self.columns else range(self.input_width)
        return {f"x{number}": {} for number in unused} | schemas

    def shift_and_encode(self, block: np.ndarray) -> np.ndarray:
        return self.encode(stats.shifted(block, self.offsets))

    def encode(self, parsed: np.ndarray) -> np.ndarray:
        gaps = np.isnan(parsed)
        if gaps.any():
            parsed = np.where(gaps, self.fills, parsed)
        if self.keeps_slots:
            return parsed
        slots, codes = self._layout
        features, coded = parsed.take(slots, axis=1), np.flatnonzero(codes >= 0)
        features[:, coded] = features[:, coded] == codes[coded]
        return features

    @cached_property
    def keeps_slots(self) -> bool:
        """Whether the features are the parsed slots, one for one."""
        return self.columns is None or (
            self.width == len(self.offsets) and bool((self._layout[1] < 0).all())
        )

    @cached_property
    def _date_slots(self) -> set[int]:
        return {column.slot for column in self.table_columns if column.kind == "date"}

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's slot, and the code that it stands for or else -1."""
        pairs = [
            (column.slot + step, code)
            for column in self.table_columns
            for step in range(column.width)
            for code in column.codes or [-1]
        ]
        slots, codes = np.array(pairs, np.int64).reshape(-1, 2).T
        return slots, codes

    def _match(self, names: Sequence[str], origin: object) -> list[Column]:
        """Return the fitted columns, under the names that they have in a new table."""
        if self.columns is None:
            if len(names) == 1 and self.width > 1:
                return [Column(names[0], "vector", width=self.width)]
            stats.check_width(len(names), self.input_width, origin)
            return [Column(name, "number", slot) for slot, name in enumerate(names)]
        if self.input_names is None:  # a matrix with categories
            stats.check_width(len(names), self.input_width, origin)
            return [dataclasses.replace(column, name=names[column.slot]) for column in self.columns]
        # Where two columns differ only in case, one must not stand in for the other.
        exact, known = set(names), set(self.input_names)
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
        return [
            column if name == column.name else dataclasses.replace(column, name=name or "")
            for column, name in pairs
        ]

    def _from_batches(
        self, batches: Iterable[Batch], columns: list[Column]
    ) -> Iterator[np.ndarray]:
        for batch in batches:
            yield from (self._from_batch(part, columns) for part in batch.pieces(len(self.offsets)))

    def _from_batch(self, batch: Batch, columns: list[Column]) -> np.ndarray:
        parsed = np.zeros((len(batch.table), len(self.offsets)), np.float32)
        for column in columns:
            values = column.values(flat(batch.table[column.name]), batch)
            parsed[:, column.slots] = values = stats.shifted(values, self.offsets[column.slots])
            stats.refuse_infinities(values, lambda row, _, name=column.name: batch.cell(row, name))
        return self.encode(parsed)

    def _by_position(self, block: np.ndarray) -> np.ndarray:
        table = memory.positional_table(block, self.input_names)
        return self._from_batch(Batch(table, memory.place), self.table_columns)

    def _from_vectors(self, block: np.ndarray) -> np.ndarray:
        parsed = np.zeros((len(block), len(self.offsets)))
        parsed[:, self._layout[0]] = block
        return self.shift_and_encode(parsed)
