"""Texts and images that Python users hold: a list of them, or columns of a data frame."""

import math
import os
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.backbone import KINDS, Kind
from mdrl_scale.data.content.column import Values, objects
from mdrl_scale.data.content.guess import guess_kind, is_image
from mdrl_scale.data.formats import memory
from mdrl_scale.data.formats.cells import looks_numeric
from mdrl_scale.errors import InputError

_SAMPLE = 200
_LEAST_SIDE = 8


def lone_values(X: Any, kind: Kind | None = None) -> Values | None:
    """None unless X is a plain sequence of texts or images. `kind` is what a model expects."""
    is_vector = isinstance(X, pa.Array | pa.ChunkedArray) or len(getattr(X, "shape", ())) == 1
    is_stack = kind == "image" and isinstance(X, np.ndarray) and X.ndim > 2
    if not (is_vector or is_stack or isinstance(X, list | tuple)) or hasattr(X, "tocsr"):
        return None
    items = objects(X.to_pylist() if hasattr(X, "to_pylist") else list(X))
    sample = [one for one in items[:_SAMPLE] if not _is_missing(one)]
    strings = [str(one) for one in sample if isinstance(one, str | os.PathLike)]
    if kind is not None:
        has_images = any(is_image(one) or _is_pixels(one) for one in sample)
        fits = strings or has_images or (len(items) and not sample)
        return Values(kind, kind, items) if fits else None
    if guess_kind(sample) == "image" or any(map(_is_pixels, sample)):
        return Values("image", "image", items)
    return Values("text", "text", items) if strings and not looks_numeric(strings).all() else None


def _is_pixels(value: Any) -> bool:
    """Say whether this is an array with a height and a width. A row of numbers has only one."""
    shape = value.shape if isinstance(value, np.ndarray) else ()
    return len(shape) in (2, 3) and sum(side >= _LEAST_SIDE for side in shape) == 2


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

    def values(self, name: str, kind: Kind) -> Values:
        return Values(name, kind, objects(self._items(name)))

    def named(self, text: Any, image: Any) -> list[Values]:
        pairs = zip(KINDS, (text, image), strict=True)
        found = [
            self.values(name, kind)
            for kind, wanted in pairs
            for name in memory.picked_columns(wanted, self.names, kind)
        ]
        if len({one.name for one in found}) < len(found):
            raise InputError("text and image name a column twice. Name it once.")
        return found

    def guessed(self) -> list[Values]:
        kinds = {name: guess_kind(self._items(name, _SAMPLE)) for name in self.names}
        return self.named(*([name for name in kinds if kinds[name] == kind] for kind in KINDS))

    def without(self, names: list[str]) -> Any:
        """None if no column is left."""
        kept = [name for name in self.names if name not in names]
        if not kept:
            return None
        return self._X.select(kept) if isinstance(self._X, pa.Table) else self._X[kept]

    def _items(self, name: str, count: int | None = None) -> list[Any]:
        place = self.names.index(name)
        if isinstance(self._X, pa.Table):
            return self._X[place][:count].to_pylist()
        return self._X.iloc[:count, place].tolist()
