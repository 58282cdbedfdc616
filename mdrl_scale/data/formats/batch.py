"""What every reader of tables gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

Place = Callable[[int], str]  # says where a row is, for an error message


@dataclass(frozen=True)
class Batch:
    """A run of a table's rows."""

    table: pa.Table
    place: Place  # of a row of this batch
    decimals: Mapping[str, str | None] = field(default_factory=dict)  # None: it is ambiguous

    def cell(self, row: int, name: str) -> str:
        return f"{self.place(row)}, column {name!r}"
