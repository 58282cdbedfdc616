"""Give all classes one type: numbers or truth values if all are such, and otherwise text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.labels.reading.spellings import as_number, as_value, has_fixed_decimals

# Each class as it was first written, with the column, file or list that wrote it so.
Firsts = Sequence[tuple[Any, RawLabels]]


def typed_classes(firsts: Firsts, labels: RawLabels | None, strip: bool) -> np.ndarray:
    """Return the classes. Numbers take the dtype of the first `labels`, if that holds them."""
    is_text = [given.from_text and isinstance(value, str) for value, given in firsts]
    values = [value for value, _ in firsts]
    if all(is_text) and has_fixed_decimals(values):
        typed = [as_number(text.strip()) for text in values]
    else:
        typed = [as_value(one) if text else one for one, text in zip(values, is_text, strict=True)]
    kinds = {type(value) for value in typed}
    if str in kinds or (bool in kinds and len(kinds) > 1):
        return np.array([str(value).strip() if strip else str(value) for value in values])
    classes = np.array(typed, None if typed else np.int64)
    dtype = labels.dtype if labels else None
    with np.errstate(all="ignore"):
        if dtype is not None and np.allclose(classes.astype(dtype), classes, 1e-7, 0):
            return classes.astype(dtype)
    return classes


def written_as(labels: RawLabels | None, firsts: Firsts) -> Firsts:
    """Return listed names as texts if the `labels` are stored as texts, or else as numbers."""
    if labels is None or labels.from_text:
        return firsts
    are_texts = any(isinstance(value, str) for value in labels.values)
    given = replace(labels, from_text=not are_texts)
    return [(str(value) if are_texts else value, given) for value, _ in firsts]


def as_measurements(classes: np.ndarray) -> np.ndarray:
    """Return as numbers the classes that are text only for a last zero, as in 12.50."""
    if classes.dtype.kind != "U":
        return classes
    numbers = {as_number(name) for name in classes.tolist()}
    are_codes = len(numbers) < len(classes) or any(isinstance(one, str) for one in numbers)
    return classes if are_codes else np.array(sorted(numbers))
