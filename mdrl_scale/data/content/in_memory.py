"""Find the content in what Python users hold: a plain list, or columns of a data frame."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data.content.column import Values, objects
from mdrl_scale.data.content.finding import by_modality
from mdrl_scale.data.content.modality import MODALITIES, SAMPLE, candidates, guess
from mdrl_scale.data.formats import memory
from mdrl_scale.errors import InputError


def lone_values(X: Any, kind: str | None = None) -> Values | None:
    """Return X as a column if it is a plain sequence of content. A model expects `kind`."""
    is_vector = isinstance(X, pa.Array | pa.ChunkedArray) or len(getattr(X, "shape", ())) == 1
    is_deep = isinstance(X, np.ndarray) and X.ndim > 2
    is_stack = is_deep and kind and MODALITIES[kind].is_list(list(X[:1]))
    if not (is_vector or is_stack or isinstance(X, list | tuple)) or hasattr(X, "tocsr"):
        return None
    items = objects(X.to_pylist() if hasattr(X, "to_pylist") else list(X))
    sample = [one for one in items[:SAMPLE] if not _is_missing(one)]
    if kind is None:
        kind = next((one.name for one in candidates(True) if one.is_list(sample)), None)
    elif not any(map(_could_be_content, sample)) and (sample or not len(items)):
        return None
    return Values(kind, kind, items) if kind else None


def _could_be_content(value: Any) -> bool:
    is_string = isinstance(value, str | os.PathLike)
    return is_string or any(one.is_list([value]) for one in MODALITIES.values())


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


class Frame:
    """A table in memory. Arrow would not hold a pandas column of images, so that stays pandas'."""

    def __init__(self, X: Any, names: list[str] | None = None) -> None:
        is_pandas = hasattr(X, "columns") and hasattr(X, "iloc")
        self._X: Any = X.rename(columns=str) if is_pandas else memory.as_input(X, names)
        if not hasattr(self._X, "columns"):
            raise InputError("X holds only numbers, where columns of texts or images are expected.")
        self.names = list(getattr(self._X, "column_names", self._X.columns))
        if not len(self._X):
            raise InputError("X is empty: it has no rows.")

    def values(self, name: str, kind: str) -> Values:
        return Values(name, kind, objects(self._items(name)))

    def named(self, picks: Mapping[str, Any]) -> list[Values]:
        """Return the columns that `picks` has for each kind, as names, positions or a mask."""
        found = [
            self.values(name, kind)
            for kind, wanted in picks.items()
            for name in memory.picked_columns(wanted, self.names, kind)
        ]
        if len({one.name for one in found}) < len(found):
            raise InputError(f"{' and '.join(picks)} name a column twice. Name it once.")
        return found

    def guessed(self, taken: list[str], is_last_resort: bool) -> list[Values]:
        """Return the columns, other than those `taken`, that one of the `candidates` recognises."""
        among, found = candidates(is_last_resort), []
        for name in self.names if among else []:
            if name not in taken and (modality := guess(self._items(name, SAMPLE), among)):
                found.append(self.values(name, modality.name))
        return by_modality(found)

    def without(self, names: list[str]) -> Any:
        """Return the other columns, or None if there are none."""
        kept = [name for name in self.names if name not in names]
        if not kept:
            return None
        return self._X.select(kept) if isinstance(self._X, pa.Table) else self._X[kept]

    def _items(self, name: str, count: int | None = None) -> list[Any]:
        place = self.names.index(name)
        if isinstance(self._X, pa.Table):
            return self._X[place][:count].to_pylist()
        return self._X.iloc[:count, place].tolist()
