"""Read live answers as the next run will read them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mdrl_scale.config import DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.reading.kinds import KINDS, read_labels
from mdrl_scale.labels.reading.spellings import class_key
from mdrl_scale.review.said import values_of
from mdrl_scale.targets import Target

_Said = list[str] | float  # the names of a label's classes or tags, or its number


class Cells:
    """Reads each distinct cell once. A new class or tag gets the next number, and keeps it."""

    def __init__(self, target: Target, settings: DataSettings) -> None:
        self.classes = list(map(str, target.classes))
        self._settings = settings
        self._codes = {self._key(name): code for code, name in enumerate(self.classes)}
        self._read: dict[str, list[int] | float | None] = {}
        if target.encoding.one_hot:  # even a class whose name could mean "no label"
            self._read |= {name: [code] for code, name in enumerate(self.classes)}

    def check(self, cell: str) -> None:
        """Raise `InputError` if the cell is no label."""
        if "," in cell and not (self.classes or self._settings.decimal):
            # Alone it could be read, but not beside numbers that have a point.
            raise InputError(f"Write {cell!r} with no comma, and with a point before any decimals.")
        if self._read.get(cell) is None and self._parsed([cell])[0] is None:
            raise InputError(f"{cell!r} would be read as no label. Give one, or skip the row.")

    def readable(self, answers: Mapping[int, str | None]) -> dict[int, str]:
        """Return the answers that are labels, and add the new classes that they name."""
        given = {row: cell for row, cell in answers.items() if cell is not None}
        new = [cell for cell in dict.fromkeys(given.values()) if cell not in self._read]
        for cell, said in zip(new, self._parsed_leniently(new), strict=True):
            self._read[cell] = list(map(self._code, said)) if isinstance(said, list) else said
        return {row: cell for row, cell in given.items() if self._read[cell] is not None}

    def values(self, cells: Sequence[str], target: Target) -> np.ndarray:
        """Return the values of cells that are `readable`, for a target that has all `classes`."""
        read = [self._read[cell] for cell in cells]
        return values_of(read, target) if self.classes else np.array(read, float)  # type: ignore[arg-type]

    def _code(self, name: str) -> int:
        code = self._codes.setdefault(self._key(name), len(self.classes))
        self.classes += [name] * (code == len(self.classes))
        return code

    def _key(self, name: str) -> object:
        return class_key(name, self._settings.merge_spellings)

    def _parsed_leniently(self, cells: list[str]) -> list[_Said | None]:
        """Read the cells at once, and in halves where one is at fault."""
        with suppress(InputError):
            return self._parsed(cells) if cells else []
        if not (half := len(cells) // 2):
            return [None]
        return self._parsed_leniently(cells[:half]) + self._parsed_leniently(cells[half:])

    def _parsed(self, cells: list[str]) -> list[_Said | None]:
        kind, column = self._settings.target, pa.array(cells, pa.string())
        given = read_labels(column, "The answer", self._settings, from_text=True, from_table=True)
        collector = KINDS[kind].collector(len(cells), self._settings, True, None)
        collector.add(replace(given, reasons=np.full(len(cells), "label_next")))
        values, classes = collector.finish(need_labels=False)
        said = values.tolist()
        if self.classes:
            named = Labels.of(values, classes, kind).target.encoding.right_hand_side(values)
            said = [list(map(str, classes[row])) for row in named]
        return [one if known else None for one, known in zip(said, collector.labelled, strict=True)]
