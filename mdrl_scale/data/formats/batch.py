"""What every reader of tables gives."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa

Place = Callable[[int], str]  # says where a row is, for an error message
_MOST_VALUES = 1 << 25


@dataclass(frozen=True)
class Batch:
    """A run of a table's rows."""

    table: pa.Table
    place: Place  # of a row of this batch
    decimals: Mapping[str, str | None] = field(default_factory=dict)  # None: it is ambiguous
    folder: Path | None = None  # of its file, from which relative paths start

    def cell(self, row: int, name: str) -> str:
        return f"{self.place(row)}, column {name!r}"

    def pieces(self, width: int) -> Iterator["Batch"]:
        """Small enough to hold at `width` values a row, as sparse vectors may not be."""
        step = max(1, _MOST_VALUES // width)
        for start in range(0, len(self.table), step):
            yield Batch(self.table.slice(start, step), partial(self._from, start), self.decimals)

    def _from(self, start: int, row: int) -> str:
        return self.place(start + row)
