"""Define the batch of rows that every reader of tables yields."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa

Place = Callable[[int], str]  # says where a row is, for an error message
_MOST_VALUES = 1 << 25


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table, with what is needed to parse them and to say where they are."""

    table: pa.Table
    place: Place  # of a row of this batch
    decimals: Mapping[str, str | None] = field(default_factory=dict)  # None: it is ambiguous
    folder: Path | None = None  # of its file, from which relative paths start

    def cell(self, row: int, name: str) -> str:
        """Say where a cell is, for a message."""
        return f"{self.place(row)}, column {name!r}"

    def pieces(self, width: int) -> Iterator["Batch"]:
        """Split the batch, so that each piece fits in memory once its rows have `width` values."""
        step = max(1, _MOST_VALUES // width)
        for start in range(0, len(self.table), step):
            yield Batch(self.table.slice(start, step), partial(self._from, start), self.decimals)

    def _from(self, start: int, row: int) -> str:
        return self.place(start + row)
