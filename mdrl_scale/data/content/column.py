"""A column of content. Only a hash of each cell is held, and the cells stream."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.backbone.cells import Cell
from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.data.content.modality import MODALITIES, Modality
from mdrl_scale.data.formats.cells import flat
from mdrl_scale.data.formats.share import WHOLE, Share
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import Preempted
from mdrl_scale.runtime.job import Job

_RUN_ROWS = 1024
_MOST_IN_A_PASS = 50_000  # texts that a rank borrows for a pass over its part of the column
_READERS = 8  # threads, which mostly wait for the disk


@dataclass(frozen=True, eq=False)
class Values:
    """A column as it is stored."""

    name: str
    kind: str  # the name of its modality
    stored: Table | np.ndarray  # the table that has it, or its Python objects

    def runs(self, share: Share | None = None) -> Iterator[tuple[Any, Path | None]]:
        """Yield all its values or a share of them in runs, each with the folder of its file."""
        whole: Iterator[tuple[Any, Path | None]]
        if isinstance(self.stored, np.ndarray):
            whole = iter([(self.stored[(share or WHOLE).of(len(self.stored))], None)])
        else:
            table = self.stored.shared(share) if share else self.stored
            batches = table.batches([self.name], [self.name])
            whole = ((flat(batch.table[0]), batch.folder) for batch in batches)
        for values, folder in whole:
            for start in range(0, len(values), _RUN_ROWS):
                yield values[start : start + _RUN_ROWS], folder

    def cells(self, share: Share | None = None) -> Iterator[list[Cell]]:
        return (MODALITIES[self.kind].cells(run, folder) for run, folder in self.runs(share))


@dataclass(frozen=True, eq=False)
class Content:
    """A column with the hash of each cell, by which copies and cached vectors are found."""

    values: Values
    hashes: np.ndarray  # by row
    starts: np.ndarray  # the first row of each of so many shares, where reading can begin
    borrowed: dict[int, Cell] = field(default_factory=dict)  # by row, from other ranks' shares

    @classmethod
    def scan(cls, values: Values, job: Job) -> "Content":
        """A collective: hash all cells of a column, each rank a share of them."""
        ranks, modality = job.ranks, MODALITIES[values.kind]
        own = [np.empty(0, np.uint64)]

        def hash_own() -> int:
            with ThreadPoolExecutor(_READERS) as readers:
                each: Callable[..., Any] = readers.map if modality.in_files else map
                for run in values.cells(Share.of_rank(ranks.rank, ranks.size)):
                    if job.stop.is_set():
                        raise Preempted
                    own.append(np.fromiter(each(modality.hash, run), np.uint64))
                    advance(len(run))
            return sum(map(len, own))

        with job.watcher.progress(f"Reading {values.kind}s", None) as advance:
            counts = gather_or_raise(hash_own, ranks)
        return cls(values, ranks.concatenate(np.concatenate(own)), np.cumsum([0, *counts[:-1]]))

    @property
    def name(self) -> str:
        return self.values.name

    @property
    def kind(self) -> str:
        return self.values.kind

    @property
    def modality(self) -> Modality:
        return MODALITIES[self.kind]

    def borrowing(self, rows: np.ndarray, job: Job, whole_pass: bool = False) -> "Content":
        """A collective: return the column with those `rows` at hand that lie in others' shares.

        Each rank names its own rows, or none, and reads only its own share for the others. Rows
        that are not borrowed are still read from their files. Only texts are borrowed, since other
        cells may be large, and none for a `whole_pass` that would hold too many.
        """
        ranks, in_memory = job.ranks, isinstance(self.values.stored, np.ndarray)
        if ranks.size == 1 or len(self.starts) != ranks.size or in_memory or self.kind != "text":
            return self
        bounds = np.append(self.starts, len(self.hashes))
        needed = np.unique(rows[(rows < bounds[ranks.rank]) | (rows >= bounds[ranks.rank + 1])])
        if whole_pass and len(needed) > _MOST_IN_A_PASS:
            needed = needed[:0]
        asked = np.unique(ranks.concatenate(needed.astype(np.int64)))
        by_lender = np.split(asked, asked.searchsorted(self.starts[1:]))
        own = zip(by_lender[ranks.rank].tolist(), self._read(by_lender[ranks.rank]), strict=False)

        def lend_a_run() -> list[tuple[int, Cell]]:
            if job.stop.is_set():
                raise Preempted
            return list(islice(own, _RUN_ROWS))

        wanted, borrowed = set(needed.tolist()), dict[int, Cell]()
        for _ in range(0, max(map(len, by_lender)), _RUN_ROWS):
            lent = chain.from_iterable(gather_or_raise(lend_a_run, ranks))
            borrowed.update((row, cell) for row, cell in lent if row in wanted)
        return replace(self, borrowed=borrowed)

    def stream(self, rows: np.ndarray) -> Iterator[Cell]:
        """Yield the cells of rows that are in ascending order."""
        if not self.borrowed:
            yield from self._read(rows)
            return
        is_borrowed = np.isin(rows, list(self.borrowed))
        others = self._read(rows[~is_borrowed])
        for run in np.split(rows, np.flatnonzero(np.diff(is_borrowed)) + 1):
            if len(run) and run[0] in self.borrowed:
                yield from (self.borrowed[row] for row in run.tolist())
            else:
                yield from islice(others, len(run))

    def _read(self, rows: np.ndarray) -> Iterator[Cell]:
        if not len(rows):
            return
        share = int(np.searchsorted(self.starts, rows[0], "right")) - 1
        first = int(self.starts[share])
        for run, folder in self.values.runs(Share(Fraction(share, len(self.starts)), Fraction(1))):
            low, high = np.searchsorted(rows, [first, first + len(run)])
            if high > low:
                yield from self.modality.cells(run.take(rows[low:high] - first), folder)
            if high == len(rows):
                return
            first += len(run)

    def take(self, rows: np.ndarray) -> list[Cell]:
        """Return the cells of rows that are in any order."""
        distinct, places = np.unique(rows, return_inverse=True)
        cells = list(self.stream(distinct))
        return [cells[place] for place in places]

    def draw_distinct(self, count: int) -> np.ndarray:
        """Return the rows of a random sample of at most `count` distinct cells.

        They are the cells with the lowest hashes, so the order of the rows does not change them.
        """
        return np.unique(self.hashes, return_index=True)[1][:count]

    def sample(self, rows: np.ndarray) -> "Content":
        """Return a column of just those rows, held in memory."""
        held = replace(self.values, stored=objects(self.take(rows)))
        return Content(held, self.hashes[rows], np.zeros(1, int))


def objects(items: Any) -> np.ndarray:
    """Return a vector of the items, even of arrays or images, which numpy would unpack."""
    return np.fromiter(items, object, len(items))
