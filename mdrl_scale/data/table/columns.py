"""One column of a table, and how its cells become numbers."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import dates, limits, vectors
from mdrl_scale.data.formats.batch import Batch, Place
from mdrl_scale.data.formats.cells import (
    MISSING,
    TRUTH_VALUES,
    UNIT,
    is_numeric,
    is_text,
    looks_numeric,
    matches,
    numbers,
    tidied,
)
from mdrl_scale.data.table.identifiers import FEW_VALUES
from mdrl_scale.errors import InputError
from mdrl_scale.text import as_list

Kind = Literal["number", "date", "category", "vector", "empty", "other"]
MOST_CATEGORIES = 64  # the commonest get a feature each
_SAMPLE = 2000
_SHORT = 4  # numbers; a bin, a colour or a shape has no more


@dataclass
class Column:
    """A column fills `width` slots of the parsed matrix. A category takes one, for its code."""

    name: str
    kind: Kind = "empty"
    slot: int = 0
    width: int = 1
    day_first: bool | None = None
    unit: str = ""  # written after the numbers, such as kg
    missing: list[str] = field(default_factory=list)  # the user's own words for it
    categories: list[str] = field(default_factory=list)
    codes: list[int] = field(default_factory=list)

    @property
    def slots(self) -> slice:
        return slice(self.slot, self.slot + self.width)

    def with_settings(self, settings: DataSettings) -> "Column":
        """Return a copy with the user's order of day and month, and words for a missing value."""
        missing = [str(value).strip().lower() for value in as_list(settings.missing)]
        day_first = self.day_first if settings.day_first is None else settings.day_first
        return replace(self, day_first=day_first, missing=self.missing + missing)

    def guess_kind(self, cells: pa.Array, batch: Batch) -> None:
        """Set the column's kind, from the first cells that are not missing."""
        kind = cells.type
        found = self._printed_sample(cells) if is_text(kind) else vectors.typed_vectors(cells)
        if found is not None:
            sizes = found.sizes[~found.wrong] if not found.wrong.all() else found.sizes
            sizes, counts = np.unique(sizes[sizes > 0], return_counts=True)
            if len(sizes):
                self.kind, self.width = "vector", int(sizes[counts.argmax()])
                limits.check_columns(self.width, f"The list column {self.name!r}")
        elif cells.null_count == len(cells):
            self.kind = "empty"
        elif is_text(kind):
            self.kind = self._kind_of_text(cells, batch.decimals.get(self.name) or ".")
        elif pa.types.is_temporal(kind):
            self.kind = "date"
        else:
            self.kind = "number" if is_numeric(kind) else "other"

    def words(self, cells: pa.Array) -> pa.Array:
        """Return a category's cells, in the one spelling by which they are matched."""
        return _without_stop(self._spelt(cells))

    def _spelt(self, cells: pa.Array) -> pa.Array:
        words = tidied(cells, ["", *self.missing])
        if not pc.all(pc.string_is_ascii(words), min_count=0).as_py():
            words = pc.utf8_normalize(words, "NFKC")
        return _as_whole(words)

    def values(self, cells: pa.Array, batch: Batch) -> np.ndarray:
        """Return the cells as a matrix of `width` columns, with NaN for what is missing."""
        if self.kind == "vector":
            return self._vectors(cells, batch)
        if self.kind in ("empty", "other") or cells.null_count == len(cells):
            return np.full((len(cells), 1), np.nan)
        if self.kind == "category":
            known = _as_whole(pa.array(self.categories, pa.string()))  # format 1 may hold 1e+10
            words = self._spelt(cells)  # a stored category may end in a full stop
            found = pc.index_in(words, known)
            if found.null_count > words.null_count:
                found = pc.coalesce(found, pc.index_in(_without_stop(words), known))
            return np.append(self.codes, np.nan)[np.asarray(found.fill_null(-1)), None]
        if is_text(cells.type):
            coded = pc.dictionary_encode(cells, null_encoding="encode")  # parse each text once
            index = np.asarray(coded.indices)

            def name(entry: int) -> str:
                where = batch.cell(int(np.argmax(index == entry)), self.name)
                return f"{where}: {coded.dictionary[entry].as_py()[:60]!r}"

            tidy = tidied(coded.dictionary, [*MISSING, *self.missing])
            values = self._parsed(tidy, batch.decimals.get(self.name, "."), name)[index]
        elif self.kind == "date" and pa.types.is_temporal(cells.type):
            values = dates.typed_days(cells)
        elif self.kind == "number" and is_numeric(cells.type):
            values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        else:
            raise InputError(f"{batch.cell(0, self.name)} holds {cells.type}, not a {self.kind}.")
        if self.missing and self.kind == "number":
            markers = numbers(pa.array(self.missing), ".")
            values = np.where(np.isin(values, markers), np.nan, values)
        return values[:, None]

    def _kind_of_text(self, cells: pa.Array, decimal: str) -> Kind:
        cells = tidied(cells, [*MISSING, *self.missing]).drop_null()
        if not len(cells):
            return "empty"
        words = set(pc.unique(cells)[: FEW_VALUES + 1].to_pylist())
        if len(words) <= FEW_VALUES and words & set(TRUTH_VALUES):
            return "number" if words <= {*TRUTH_VALUES, "0", "1"} else "category"
        cells = cells[:: -(-len(cells) // _SAMPLE)]
        if self._mostly(numbers(cells, decimal), cells):
            return "number"
        if self._mostly(np.fmin(dates.days(cells, True), dates.days(cells, False)), cells):
            return "date"
        units = pc.struct_field(pc.extract_regex(cells, UNIT), "unit").drop_null().to_pylist()
        self.unit = Counter(units).most_common(1)[0][0] if units else ""
        if self.unit and self._mostly(numbers(self._without_unit(cells), decimal), cells):
            return "number"
        return "category"

    def _without_unit(self, cells: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(cells, rf"\s*{self.unit}$", "") if self.unit else cells

    @staticmethod
    def _mostly(values: np.ndarray, cells: pa.Array) -> bool:
        """Return whether most cells were parsed. A few, such as 2, 3, 4 and 5+, are categories."""
        failed = np.isnan(values)
        if failed.mean() > 0.05 and len(pc.unique(cells)) <= min(FEW_VALUES, len(cells) // 2):
            return False
        return bool(failed.mean() <= 0.5)

    def _parsed(self, tidy: pa.Array, decimal: str | None, name: Place) -> np.ndarray:
        if self.kind == "date":
            shown, matters = dates.day_order(tidy)
            self.day_first = self.day_first if shown is None else shown
            values = dates.days(tidy, bool(self.day_first))
            if self.day_first is None and matters:
                entry = int(np.argmax(np.abs(values - dates.days(tidy, True)) > 0))
                raise InputError(
                    f"{name(entry)} could have the day or the month first. "
                    "Set data.day_first=true or data.day_first=false."
                )
        else:
            tidy = self._without_unit(tidy)
            values = numbers(tidy, decimal or ".")
            if decimal is None and (differ := np.abs(values - numbers(tidy, ",")) > 0).any():
                raise InputError(
                    f"{name(int(differ.argmax()))} could have a decimal mark or a thousands "
                    "separator. Set data.decimal=point or data.decimal=comma."
                )
        unread = np.isnan(values) & np.asarray(tidy.is_valid())
        if unread.any():
            raise InputError(
                f"{name(int(unread.argmax()))} is not a {self.kind} like the rest of the column. "
                "Mend it, add the value to data.missing, or add the column to data.categorical "
                "or data.ignore."
            )
        return values

    def _printed_sample(self, cells: pa.Array) -> vectors.Vectors | None:
        """Return some of the cells as vectors, if that is what most of the different ones are."""
        sample = tidied(cells[:: max(1, len(cells) // _SAMPLE)], [*MISSING, *self.missing])
        if sample.null_count < len(sample) and not matches(sample, vectors.OPENING).any():
            return None
        cells = tidied(cells, [*MISSING, *self.missing]).drop_null()
        distinct = pc.unique(cells)
        sample = distinct[:: max(1, len(distinct) // _SAMPLE)]  # so that "error" counts once
        found, opened = vectors.printed_vectors(sample), matches(sample, vectors.OPENING)
        read = ~found.wrong | matches(sample, f"{vectors.ELIDED}|{vectors.CUT_OFF}")
        if 2 * (read & opened).sum() < max(len(sample), 1):
            return None
        few = len(distinct) <= min(MOST_CATEGORIES, len(cells) // 2)
        if few and found.sizes[read].max() <= _SHORT and not (read & matches(sample, r"\[")).all():
            return None  # categories, such as the bins [0, 5] and (5, 10]
        if looks_numeric(sample[:100].to_pylist()).mean() > 0.5:
            return None  # (1,200) is a debt
        _, counts = np.unique(found.sizes[read & (found.sizes > 0)], return_counts=True)
        ragged = len(counts) > 2 or counts.max(initial=0) < 0.9 * counts.sum()
        if ragged and (found.items == np.floor(found.items)).all():
            return None  # sets of ids
        return found

    def _vectors(self, cells: pa.Array, batch: Batch) -> np.ndarray:
        if is_text(cells.type) or is_numeric(cells.type):
            found = vectors.printed_vectors(tidied(cells, [*MISSING, *self.missing]))
        elif (typed := vectors.typed_vectors(cells)) is not None:
            found = typed
        else:
            raise InputError(f"{batch.cell(0, self.name)} holds {cells.type}, not numbers.")
        sizes = found.sizes
        faults = found.wrong | ((sizes > 0) & (sizes != self.width))
        if not faults.any():
            return found.dense(self.width)
        row = int(faults.argmax())
        where, text = batch.cell(row, self.name), str(cells[row].as_py())
        if not found.wrong[row]:
            raise InputError(
                f"{where} has {sizes[row]} values, and other rows have {self.width}. Make the "
                "lists equally long, or add it to data.ignore."
            )
        if re.match(vectors.ELIDED, text.strip().lower()):
            raise InputError(
                f"{where}: the vector was printed with '...' in place of most of its numbers. "
                "Write the file again with vector.tolist() in each cell, or as Parquet."
            )
        if re.match(vectors.CUT_OFF, text.strip().lower()):
            raise InputError(
                f"{where}: the vector is cut off after {len(text):,} characters (Excel keeps "
                "32,767). Write the file again from its source, as CSV or Parquet."
            )
        raise InputError(
            f"{where}: {text[:60]!r} is not a vector of {self.width} numbers like the rest of the "
            "column. Mend it, add the value to data.missing, or add the column to data.ignore."
        )


def could_be_codes(numeric: pa.Array) -> bool:
    """Return whether packed numbers are categories, and not truth values, ids or measurements."""
    distinct = tidied(pc.unique(numeric))
    if len(distinct) > max(MOST_CATEGORIES, 0.9 * len(numeric)):
        return False
    return TRUTH_VALUES.keys().isdisjoint(distinct.to_pylist())


def _without_stop(words: pa.Array) -> pa.Array:
    """Return the words without a closing full stop, which some files put after each."""
    if not pc.any(pc.ends_with(words, ".")).as_py():
        return words
    return pc.replace_substring_regex(words, r"([\pL\d]\pL)\.$", r"\1")


def _as_whole(words: pa.Array) -> pa.Array:
    """Spell whole numbers as integers, so that 7.0 and 7e+00 are the category 7."""
    scientific = matches(words, r"^-?\d(?:\.\d+)?e\+(?:0\d|1[0-5])$")
    if scientific.any():
        values = pc.if_else(scientific, words, None).cast(pa.float64())
        whole = pc.if_else(pc.equal(values, pc.floor(values)), values, None)
        words = pc.coalesce(whole.cast(pa.int64()).cast(pa.string()), words)
    return pc.replace_substring_regex(words, r"^(-?\d+)\.0+$", r"\1")
