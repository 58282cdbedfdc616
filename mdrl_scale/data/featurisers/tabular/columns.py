"""One column of a table, and how its cells become numbers."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.featurisers.tabular.identifiers import FEW_VALUES
from mdrl_scale.data.formats import dates, limits
from mdrl_scale.data.formats.batch import Batch, Place
from mdrl_scale.data.formats.cells import (
    MISSING,
    TRUTH_VALUES,
    UNIT,
    as_lists,
    flat,
    is_text,
    numbers,
    tidied,
)
from mdrl_scale.data.formats.files import as_list
from mdrl_scale.errors import InputError

Kind = Literal["number", "date", "category", "vector", "empty", "other"]
_SAMPLE = 2000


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
        """With the user's order of day and month, and words for a missing value."""
        missing = [str(value).strip().lower() for value in as_list(settings.missing)]
        day_first = self.day_first if settings.day_first is None else settings.day_first
        return replace(self, day_first=day_first, missing=self.missing + missing)

    def guess_kind(self, cells: pa.Array, batch: Batch) -> None:
        """From the first cells that are not missing."""
        cells = as_lists(cells)
        kind = cells.type
        if is_list(kind):
            lengths = pc.list_value_length(cells).drop_null()
            item = kind.value_type
            numeric = pa.types.is_floating(item) or pa.types.is_integer(item) or item == pa.bool_()
            self.kind = "vector" if numeric and len(lengths) else "other"
            if self.kind == "vector":
                self.width = max(1, pc.mode(lengths)[0]["mode"].as_py())
                limits.check_columns(self.width, f"The list column {self.name!r}")
        elif cells.null_count == len(cells):
            self.kind = "empty"
        elif is_text(kind):
            self.kind = self._kind_of_text(cells, batch.decimals.get(self.name) or ".")
        elif pa.types.is_temporal(kind):
            self.kind = "date"
        else:
            self.kind = "number" if _is_numeric(kind) else "other"

    def words(self, cells: pa.Array) -> pa.Array:
        """A category's cells, in the one spelling by which they are matched."""
        words = tidied(cells, ["", *self.missing])
        if not pc.all(pc.string_is_ascii(words), min_count=0).as_py():
            words = pc.utf8_normalize(words, "NFKC")
        return pc.replace_substring_regex(words, r"^(-?\d+)\.0+$", r"\1")

    def values(self, cells: pa.Array, batch: Batch) -> np.ndarray:
        """Shape (rows, width), with NaN for what is missing."""
        if self.kind == "vector":
            return self._vectors(as_lists(cells), batch)
        if self.kind in ("empty", "other") or cells.null_count == len(cells):
            return np.full((len(cells), 1), np.nan)
        if self.kind == "category":
            found = pc.index_in(self.words(cells), pa.array(self.categories, pa.string()))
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
        elif self.kind == "number" and _is_numeric(cells.type):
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
        """A stray word among numbers is a fault to report, but 2, 3, 4, 5+ are categories."""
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

    def _vectors(self, cells: pa.Array, batch: Batch) -> np.ndarray:
        if cells.null_count == len(cells):
            return np.full((len(cells), self.width), np.nan)
        if not is_list(cells.type):
            raise InputError(
                f"{batch.cell(0, self.name)} or below: expected lists of {self.width} numbers."
            )
        wrong = pc.index(pc.not_equal(pc.list_value_length(cells), self.width), True).as_py()
        if wrong >= 0:
            raise InputError(
                f"{batch.cell(wrong, self.name)} has {len(cells[wrong])} values, and other rows "
                f"have {self.width}. Make the lists equally long, or add it to data.ignore."
            )
        items = flat(cells.flatten())
        if not _is_numeric(items.type):
            raise InputError(f"{batch.cell(0, self.name)} holds {cells.type}, not numbers.")
        if not pa.types.is_floating(items.type):
            items = items.cast(pa.float64(), safe=False)
        present = items.to_numpy(zero_copy_only=False).reshape(-1, self.width)
        if not cells.null_count:
            return present
        values = np.full((len(cells), self.width), np.nan)
        values[np.asarray(cells.is_valid())] = present
        return values


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)
