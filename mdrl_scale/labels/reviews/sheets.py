"""Hold answers as plain lines, whatever they came from, and put many people's in one table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.escaping import escaped, escaped_ids, unescaped, unescaped_ids
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.labels.reading.conflicts import CORRECTIONS
from mdrl_scale.labels.reviews.journal import Entry
from mdrl_scale.text import folded

COLUMNS = ("id", "reason", "label", "draw", "fingerprint")
_SPLITTING = ("who", "batch")


@dataclass(frozen=True, eq=False)
class Sheet:
    """What one person said in one go: text in the `COLUMNS`, with a line at most for each row."""

    who: str
    cells: pa.Table
    place: Place | None = None  # of a line, if it has one in a file

    @classmethod
    def of_written(cls, who: str, cells: pa.Table, place: Place | None = None) -> "Sheet":
        """Take cells as a file spells them, with apostrophes against spreadsheets."""
        plain = {"id": unescaped_ids(cells["id"]), "label": unescaped(cells["label"])}
        return cls(who, pa.table({name: plain.get(name, cells[name]) for name in COLUMNS}), place)

    def take(self, lines: list[int]) -> "Sheet":
        place = self.place
        return Sheet(self.who, self.cells.take(lines), place and (lambda n: place(lines[n])))

    @cached_property
    def lines(self) -> list[tuple[tuple[str, ...], str]]:
        """Each line's question, and its answer, which is empty if there is none."""
        columns = (self.cells[name].fill_null("").to_pylist() for name in COLUMNS)
        return [
            ((name.strip(), reason.strip(), fingerprint), label.strip())
            for name, reason, label, _, fingerprint in zip(*columns, strict=True)
        ]


class SheetTable(Table):
    """A sheet that can be read as a file of answers is. `origin` names it in messages."""

    def __init__(self, sheet: Sheet, origin: str) -> None:
        self.sheet, self.origin, self.names = sheet, origin, list(COLUMNS)
        self.paths, self.notes, self.unnamed = [], [], frozenset()
        self.untyped, self.from_text, self.headless = True, False, False

    def read(self, columns: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        spelling, cells = {"id": escaped_ids, "label": escaped}, self.sheet.cells
        return {name: spelling.get(name, lambda same: same)(cells[name]) for name in columns}

    def place(self, row: int) -> str:
        if self.sheet.place:
            return self.sheet.place(row)
        return f"{self.origin}, id {self.sheet.cells['id'][row].as_py()!r}"


def of_entries(entries: Iterable[Entry]) -> list[Sheet]:
    """Sort live answers by who gave them. A correction goes in a sheet after what it corrects."""
    batches: list[tuple[str, dict[str, Entry]]] = []
    latest: dict[str, int] = {}  # each person's batch
    holders: dict[str, int] = {}  # the last batch with each row
    for entry in entries:
        own, holder = latest.get(entry.who, -1), holders.get(entry.id, -1)
        if own < 0 or entry.id in batches[own][1] or (entry.reason in CORRECTIONS and own < holder):
            latest[entry.who] = len(batches)
            batches.append((entry.who, {}))
        holders[entry.id] = max(holder, latest[entry.who])
        batches[latest[entry.who]][1][entry.id] = entry
    schema = pa.schema(dict.fromkeys(COLUMNS, pa.string()))
    return [
        Sheet.of_written(who, pa.Table.from_pylist([*map(vars, lines.values())], schema))
        for who, lines in batches
    ]


def as_table(sheets: Sequence[Sheet]) -> pa.Table:
    """Return the sheets as one table, which `split` takes apart again."""
    schema = pa.schema(dict.fromkeys((*COLUMNS, *_SPLITTING), pa.string()))
    tables = [schema.empty_table()]
    for batch, sheet in enumerate(sheets, start=1):
        marks = ([text] * len(sheet.cells) for text in (sheet.who, str(batch)))
        tables.append(pa.table([*sheet.cells.columns, *marks], schema=schema))
    return pa.concat_tables(tables).combine_chunks()


def split(table: Table) -> list[Sheet]:
    """Return the sheets of a file that holds `as_table`, or none if it is another kind of file."""
    names = table.names[: len(COLUMNS) + len(_SPLITTING)]
    if tuple(map(folded, names)) != (*COLUMNS, *_SPLITTING):
        return []
    cells = pa.table([one.cast(pa.string()) for one in table.read(names).values()], names=names)
    cells = cells.rename_columns([*COLUMNS, *_SPLITTING])
    batches: dict[tuple[str, str], list[int]] = {}
    marks = cells["batch"].fill_null("").to_pylist(), unescaped(cells["who"]).to_pylist()
    for line, (batch, who) in enumerate(zip(*marks, strict=True)):
        batches.setdefault((batch.strip().zfill(12), who or ""), []).append(line)

    def sheet(who: str, lines: list[int]) -> Sheet:
        return Sheet.of_written(who, cells.take(np.array(lines)), lambda n: table.place(lines[n]))

    return [sheet(who, batches[batch, who]) for batch, who in sorted(batches)]
