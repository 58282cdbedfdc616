"""Fit a featuriser to a table in one pass. Labels play no part."""

import io
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.featuriser import Features
from mdrl_scale.data.formats import limits, memory
from mdrl_scale.data.formats.batch import Batch
from mdrl_scale.data.formats.cells import flat
from mdrl_scale.data.formats.matrices import FileMatrix, converted
from mdrl_scale.data.formats.names import find_name
from mdrl_scale.data.rows import Rows
from mdrl_scale.data.table import stats
from mdrl_scale.data.table.columns import MOST_CATEGORIES, Column, could_be_codes
from mdrl_scale.data.table.extremes import robust_fills
from mdrl_scale.data.table.featuriser import TabularFeaturiser
from mdrl_scale.data.table.fit_matrix import (
    MEDIANS,
    MEDIANS_NOTE,
    fit_matrix,
)
from mdrl_scale.data.table.identifiers import (
    FEW_VALUES,
    WholeNumbers,
    mostly_distinct,
    named_as_id,
)
from mdrl_scale.data.table.losses import (
    NAME_TEXT,
    SAMPLE_CELLS,
    Bulk,
    Loss,
    category_loss,
    judge,
)
from mdrl_scale.data.table.parsed import Parsed
from mdrl_scale.errors import InputError, NoFeatures
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key
from mdrl_scale.text import as_list, listed

_TEXT = "free text or an identifier"
_CONTENT_VALUES = 64  # what a cell of content counts for, against a column that is dropped
_SENTENCE_SPACES = 4
_FREE_TEXT = 100_000  # more different values than any category has


def fit_in_memory(X: Any, categorical: Any = None, contents: int = 0) -> Features:
    """Fit a featuriser to an array or a frame. `contents` counts the content columns beside it.

    `categorical` picks columns by name, by position or with a mask.
    """
    X = memory.as_input(X)
    if isinstance(X, pa.Table):
        picked = memory.picked_columns(categorical, X.column_names, "categorical")
        return _fit_table(X, DataSettings(categorical=picked), contents)
    names = [] if categorical is None else memory.numbered_names(X.shape[1])
    if not (picked := memory.picked_columns(categorical, names, "categorical")):
        return fit_matrix(X, memory.place, Job())
    if hasattr(X, "tocsr"):
        raise InputError("categorical needs a dense X. One-hot encode a sparse one first.")
    settings = DataSettings(features=names, categorical=picked)  # no column is taken for an id
    features = _fit_table(memory.positional_table(X), settings)
    assert isinstance(features.featuriser, TabularFeaturiser)
    return replace(features, featuriser=replace(features.featuriser, input_names=None))


def _fit_table(X: pa.Table, settings: DataSettings, contents: int = 0) -> Features:
    buffer = io.BytesIO()
    fit = TableFit(X.column_names, settings, contents, buffer.write)
    for batch in memory.batches(X):
        fit.add(batch)
    return table_features(fit.finish("X"), buffer)


class TableFit:
    """Parses each batch for `write`, and learns meanwhile what to fill, expand and drop."""

    def __init__(
        self,
        names: Sequence[str],
        settings: DataSettings,
        contents: int,
        write: Callable[[Any], Any],
    ) -> None:
        categorical = {find_name(name, names) for name in as_list(settings.categorical)}
        self.columns = [
            Column(name, "category" if name in categorical else "empty").with_settings(settings)
            for name in names
        ]
        self.rows = 0
        self._contents = contents  # how many columns of content the rows have too
        self._named = dict.fromkeys(names if settings.features is not None else (), "features")
        self._named |= {name: "categorical" for name in categorical if name}
        self._unread: dict[str, Bulk] = {}
        self._write, self._digest = write, xxhash.xxh3_128()
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._whole: dict[str, WholeNumbers] = {}
        self._low: np.ndarray
        self._high: np.ndarray

    @property
    def assumptions(self) -> list[tuple[bool, bool | None]]:
        """The guesses on how to parse each column that later batches can still change."""
        return [(column.kind == "empty", column.day_first) for column in self.columns]

    def add(self, batch: Batch, keep: Callable[[Parsed], None] = lambda parsed: None) -> None:
        """Parse and learn from a batch. `keep` sees its rows as another fit can `absorb` them."""
        fresh = {column.name for column in self.columns if column.kind == "empty"}
        for column in self.columns:
            if column.name in fresh:
                self._guess_kind(column, batch)
        if not self.rows:
            self._lay_out()
        for piece in batch.pieces(len(self._offsets)):
            parsed = self._parse(piece, fresh)
            keep(parsed)
            self.absorb(parsed)
            fresh = set()

    def absorb(self, parsed: Parsed) -> None:
        for column in self.columns:
            if column.name in parsed.words:
                parsed.recode(column.slot, self._codes(column, parsed.words[column.name]))
        for name, values in parsed.exact.items():
            self._whole[name].add(values)
        self._totals += parsed.figures[:2]
        self._low = np.fmin(self._low, parsed.figures[2])
        self._high = np.fmax(self._high, parsed.figures[3])
        data = np.ascontiguousarray(parsed.values).reshape(-1).view(np.uint8).data
        self._digest.update(data)
        self._write(data)
        self.rows += len(parsed.values)

    def _guess_kind(self, column: Column, batch: Batch) -> None:
        cells = flat(batch.table[column.name])
        column.guess_kind(cells, batch)
        if self.rows and column.kind == "vector":
            raise InputError(
                f"The list column {column.name!r} is empty up to {batch.place(0)}. Leave "
                "out those rows, or add the column to data.ignore."
            )
        declared = pa.types.is_dictionary(batch.table[column.name].type)
        if declared and column.kind == "number" and could_be_codes(cells):
            column.kind, self._named[column.name] = "category", "categorical"
        if column.kind == "other":
            sample = cells[:: max(1, len(cells) // SAMPLE_CELLS)]
            self._unread[column.name] = Bulk.of(cell.as_py() or "" for cell in sample)

    def _parse(self, batch: Batch, fresh: set[str]) -> Parsed:
        words, exact = {}, {}
        cells = [flat(batch.table[column.name]) for column in self.columns]
        parsed = np.empty((len(batch.table), len(self._offsets)), np.float32, self._order)
        for column, part in zip(self.columns, cells, strict=True):
            if column.kind == "category":
                words[column.name] = found = _counted(column.words(part))
                column = replace(column, categories=list(found), codes=list(range(len(found))))
            values = column.values(part, batch)
            if column.name in fresh and column.kind in ("number", "date", "vector"):
                self._offsets[column.slots] = stats.huge_offsets(values)
                head = values[: stats.HEAD_ROWS, 0]
                if column.kind == "number" and WholeNumbers.worth_following(column.name, head):
                    self._whole[column.name] = WholeNumbers(column.name, head)
            if column.name in self._whole and self._whole[column.name].whole:
                exact[column.name] = values[:, 0]
            with np.errstate(over="ignore"):
                np.subtract(values, self._offsets[column.slots], out=parsed[:, column.slots])
        totals = stats.sums_and_gaps(parsed, lambda row, slot: batch.cell(row, self._name_at(slot)))
        figures = np.vstack([totals, np.fmin.reduce(parsed), np.fmax.reduce(parsed)])
        return Parsed(parsed, figures, words, exact)

    def finish(self, origin: object, files: int = 1) -> Bundle:
        """Return what `table_features` needs beside the parsed rows, in a storable form."""
        fills = stats.means(self._totals, self.rows)
        notes: list[str] = []
        kept, dropped, filled, losses = [], defaultdict(list), [], {}
        for column in self.columns:
            reason = self._reason_to_drop(column, files)
            if loss := self._loss(column, reason):
                losses[column.name] = loss
            if reason:
                dropped[reason].append(column.name)
                continue
            gaps = int(self._totals[1, column.slots].sum())
            if column.kind == "category":
                fills[column.slot] = -1
                column = self._commonest(column, notes)
            elif gaps:
                filled.append(f"{column.name!r} ({gaps:,})")
            if column.name in self._whole and self._whole[column.name].suspicious():
                notes.append(
                    f"Kept {column.name!r}, whose whole numbers rise on every row. If it is an "
                    "identifier, name it in data.id or data.ignore."
                )
            kept.append(column)
        for reason, names in dropped.items():
            guessed = reason in ("a row number", "an identifier")
            way_out = " data.features overrides this." if guessed else ""
            way_out += f" {NAME_TEXT}" * (reason == _TEXT)
            notes.append(f"Dropped as {reason}: {listed(names, 100)}.{way_out}")
        if filled:
            more = f" and {len(filled) - 100:,} more columns" if len(filled) > 100 else ""
            notes.append(f"Filled missing values with the mean: {', '.join(filled[:100])}{more}.")
        others = sum(column.width for column in kept if column.name not in losses)
        others += _CONTENT_VALUES * self._contents
        warnings = [judge(loss, others, origin) for loss in losses.values()]
        if not kept and not self._contents:
            raise NoFeatures(f"{origin} has no column to learn from. {' '.join(notes)}")
        names = [column.name for column in self.columns]
        featuriser = TabularFeaturiser(self._offsets, fills, kept, names)
        limits.check_columns(featuriser.width, origin)
        layout = [(column.slot, column.width, column.codes) for column in kept]
        key = content_key(self._digest.hexdigest(), self.rows, layout)
        facts = {"encoding": featuriser.state(), "key": key, "rows": self.rows}
        told = {"notes": notes, "warnings": [list(warning) for warning in warnings if warning]}
        return {**facts, "gaps": self._totals[1] > 0, **told}

    def _lay_out(self) -> None:
        width = 0
        for column in self.columns:
            column.slot, width = width, width + column.width
        limits.check_columns(width, "The table")
        self._offsets, self._totals = np.zeros(width), np.zeros((2, width))
        self._low = self._high = np.full(width, np.nan, np.float32)
        self._order: Any = "F" if width < 2 * len(self.columns) else "C"

    def _name_at(self, slot: int) -> str:
        return [column.name for column in self.columns if column.slot <= slot][-1]

    def _codes(self, column: Column, found: dict[str, int]) -> list[float]:
        """Count the words, and return their codes, in the order of their first appearance."""
        counts = self._counts[column.name]
        if column.kind == "category":
            counts.update(found)
            column.categories, column.codes = list(counts), list(range(len(counts)))
        if len(counts) > _FREE_TEXT:
            column.kind = "other"
            return [np.nan] * len(found)
        codes = dict(zip(column.categories, column.codes, strict=True))
        return [codes[word] for word in found]

    def _commonest(self, column: Column, notes: list[str]) -> Column:
        counts = self._counts[column.name]
        words = sorted(sorted(counts, key=lambda word: (-counts[word], word))[:MOST_CATEGORIES])
        rest = f", the commonest of {len(counts):,}" if len(counts) > len(words) else ""
        hint = f" {NAME_TEXT}" * bool(
            np.mean([word.count(" ") for word in words]) >= _SENTENCE_SPACES
        )
        notes.append(f"Read {column.name!r} as {len(words)} categories{rest}.{hint}")
        codes = dict(zip(column.categories, column.codes, strict=True))
        return replace(column, categories=words, codes=[codes[word] for word in words])

    def _reason_to_drop(self, column: Column, files: int) -> str | None:
        counts = self._counts.get(column.name, Counter())
        if column.kind == "other":
            return _TEXT if counts else "neither numbers, dates nor text"
        if np.isnan(self._low[column.slots]).all():
            return "empty"
        varies = (self._low[column.slots] < self._high[column.slots]).any()
        if not varies and not (counts and counts.total() < self.rows):
            return "constant" if self.rows > 1 else None
        if column.name in self._named:
            return None
        if mostly_distinct(counts) or len(counts) == self.rows:
            return _TEXT
        if len(counts) > FEW_VALUES and named_as_id(column.name):
            return "an identifier"
        whole = self._whole.get(column.name)
        return whole.reason_to_drop(files) if whole else None

    def _loss(self, column: Column, reason: str | None) -> Loss | None:
        name, named_in = column.name, self._named.get(column.name)
        counts = self._counts.get(name, Counter())
        if name in self._unread:
            return Loss(name, named_in, self._unread[name], f"is dropped as {reason}")
        if reason == _TEXT:
            rows = counts.total() if column.kind == "other" else self.rows  # counting had stopped
            return Loss(name, named_in, Bulk.of_counts(counts, rows), f"is dropped as {reason}")
        return None if reason or not counts else category_loss(name, named_in, counts, self.rows)


def _counted(words: pa.Array) -> dict[str, int]:
    found = pc.value_counts(words.drop_null())
    return dict(zip(*(field.to_pylist() for field in found.flatten()), strict=True))


def table_features(facts: Bundle, values: io.BytesIO | Path) -> Features:
    """Return the features, from the result of `TableFit.finish` and what that fit wrote."""
    featuriser = TabularFeaturiser.from_state(facts["encoding"])
    shape = (facts["rows"], len(featuriser.offsets))
    rows: Rows
    if isinstance(values, Path):
        rows = FileMatrix(values, 0, np.dtype(np.float32), shape)
    else:
        rows = np.frombuffer(values.getbuffer(), np.float32).reshape(shape)
    means = featuriser.fills
    fills = robust_fills(means, rows)
    numeric = np.zeros(len(means), bool)
    for column in featuriser.table_columns:
        numeric[column.slots] = column.kind != "category"
    featuriser = replace(featuriser, fills=np.where(numeric, fills, means))
    variant = MEDIANS * bool((facts["gaps"] & (featuriser.fills != means)).any())
    if facts["gaps"].any() or not featuriser.keeps_slots:
        rows = converted(rows, featuriser.encode, featuriser.width)
    elif isinstance(values, Path):
        rows = converted(rows, np.asarray, featuriser.width)
    warnings = [(message, advice) for message, advice in facts["warnings"]]
    notes = facts["notes"] + [MEDIANS_NOTE] * bool(variant)
    return Features(rows, featuriser, facts["key"], notes, warnings=warnings, variant=variant)
