"""Parse a table in one pass, while other ranks may parse its later shards ahead of time."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.tables import Table, joined
from mdrl_scale.data.table.fit import TableFit
from mdrl_scale.data.table.parsed import Parsed
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle


@dataclass(frozen=True)
class Ahead:
    """Shards that were parsed into a file, as the table's first batch says that they should be."""

    path: Path
    assumed: list[Any]  # `TableFit.assumptions`
    reserved: list[pa.Table]


@dataclass(frozen=True)
class TableRoles:
    """Says which of a table's columns are features, which are set aside, and how to parse them."""

    names: list[str]  # those to fit
    reserved: list[str]  # those whose cells are kept as they are, such as the labels
    categorical: list[str]
    contents: int  # how many others are content
    settings: DataSettings
    notes: list[str]


class TableParser:
    """Fits a featuriser to a table's shards, and passes the parsed rows to `write`.

    `tick` hears of each count of rows done, and may raise to stop the work.
    """

    def __init__(
        self, roles: TableRoles, write: Callable[[Any], Any], tick: Callable[[int], None]
    ) -> None:
        self._fit = TableFit(roles.names, roles.settings, roles.contents, write)
        self._columns, self._reserved = roles.names + roles.reserved, roles.reserved
        self._text = roles.reserved + roles.categorical
        self._notes, self._tick = roles.notes, tick
        self._cells: list[pa.Table] = []

    def parse(self, shards: Table, ahead: Ahead | None = None) -> None:
        """Parse the next shards. Work done `ahead` is taken only if parsing would repeat it."""
        if ahead is None or not self._fit.rows or ahead.assumed != self._fit.assumptions:
            for batch in shards.batches(self._columns, self._text):
                self._tick(len(batch.table))
                self._fit.add(batch)
                self._cells.append(batch.table.select(self._reserved))
            return
        with ahead.path.open("rb") as file:
            while parsed := Parsed.load(file):
                self._tick(len(parsed.values))
                self._fit.absorb(parsed)
        self._cells += ahead.reserved
        ahead.path.unlink()

    def parse_ahead(self, shards: Table, path: Path) -> Ahead | None:
        """Parse later shards into a file, or return None if they differ from the first batch.

        Those, and shards with a fault, are left to `parse`, which acts as one process would.
        """
        try:
            for batch in shards.opening(self._columns, self._text):
                self._fit.add(batch)
            assumed = self._fit.assumptions
            with path.open("wb") as file:
                for batch in shards.batches(self._columns, self._text):
                    self._tick(len(batch.table))
                    self._fit.add(batch, lambda parsed: parsed.save(file))
                    self._cells.append(batch.table.select(self._reserved))
                    if self._fit.assumptions != assumed:
                        return None
        except InputError:
            return None
        return Ahead(path, assumed, self._cells)

    def finish(self, table: Table) -> tuple[Bundle, pa.Table]:
        """Return the result of `TableFit.finish`, and the reserved columns."""
        table.check_rows(self._fit.rows)
        facts = self._fit.finish(table.origin, len(table.paths))
        facts["notes"] = table.notes + self._notes + facts["notes"]
        columns = {name: joined([part[name] for part in self._cells]) for name in self._reserved}
        return facts, pa.table(columns)
