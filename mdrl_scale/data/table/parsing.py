"""One pass over a table, in which other ranks may parse the later shards ahead of the first."""

from collections.abc import Callable, Sequence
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


class TableParser:
    """Fits `names`, and keeps the cells of `reserved`. `text` is as in `Table.batches`.

    `tick` hears of each count of rows done, and may raise to stop the work.
    """

    def __init__(
        self,
        names: Sequence[str],
        reserved: Sequence[str],
        text: Sequence[str],
        settings: DataSettings,
        notes: list[str],
        write: Callable[[Any], Any],
        tick: Callable[[int], None],
    ) -> None:
        self._columns, self._reserved, self._text = [*names, *reserved], list(reserved), text
        self._fit, self._notes, self._tick = TableFit(names, settings, write), notes, tick
        self._cells: list[pa.Table] = []

    def parse(self, shards: Table, ahead: Ahead | None = None) -> None:
        """The next shards in order. Work done `ahead` is taken only if parsing would repeat it."""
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
        """None if the shards have a fault, or show more of a column than the first batch did.

        They are then left to `parse`, whose result or error is that of one process.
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
        """The result of `TableFit.finish`, and the reserved columns."""
        table.check_rows(self._fit.rows)
        facts = self._fit.finish(table.origin, len(table.paths))
        facts["notes"] = table.notes + self._notes + facts["notes"]
        columns = {name: joined([part[name] for part in self._cells]) for name in self._reserved}
        return facts, pa.table(columns)


MakeParser = Callable[[Callable[[Any], Any], Callable[[int], None]], TableParser]  # write, tick
