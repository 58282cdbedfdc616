"""Refuse labels that are no classes to learn: too few of them, a measurement, or lists of tags."""

from collections import Counter

import numpy as np

from mdrl_scale.data.formats.cells import looks_numeric
from mdrl_scale.data.formats.lists import separator_of, split_tags
from mdrl_scale.errors import InputError
from mdrl_scale.text import listed


def refuse_continuous(classes: np.ndarray, counts: np.ndarray, rows: int, origin: str) -> list[str]:
    """Refuse classes that look like measurements or ids. Return a note if it is a close call."""
    fractions = classes.dtype.kind == "f" and bool((classes % 1 != 0).any())
    if classes.dtype.kind == "U" and (np.char.find(classes, ",") >= 0).any():
        fractions = bool(looks_numeric(classes.tolist()).all())
    mostly_single = 2 * int((counts == 1).sum()) > len(classes)
    if fractions:
        continuous = len(classes) > 100 or (len(classes) > 2 and mostly_single)
        continuous |= len(classes) > 20 and 10 * len(classes) > counts.sum()
    else:  # one label for each of many classes is a real task, if other rows are left
        continuous = mostly_single and len(classes) > max(20, rows // 2)
    if continuous:
        raise InputError(
            f"Unknown label type: {origin} looks continuous, or like an identifier, with "
            f"{len(classes):,} different values in {counts.sum():,} labels, such as "
            f"{listed(classes[:3].tolist())}. To predict a number, set data.target=regression "
            "(MDRLRegressor in Python). Otherwise name a column of classes, or bin the values."
        )
    if mostly_single and len(classes) > 20:
        return [
            f"Most of the {len(classes):,} classes have one label. Check that {origin} holds "
            "classes and not a measurement, which needs data.target=regression."
        ]
    return []


def warn_of_tags(classes: np.ndarray, origin: str) -> list[tuple[str, str]]:
    """Return a warning if a class such as `a;b` is made of parts that other classes have too."""
    names = classes.tolist() if classes.dtype.kind == "U" else []
    separator = separator_of(names)
    parts = {name: set(split_tags(name, separator)) for name in names}
    uses = Counter(tag for tags in parts.values() for tag in tags)
    joined = [name for name, tags in parts.items() if len(tags) > 1]
    shared = [name for name in joined if all(uses[tag] > 1 for tag in parts[name])]
    # Commas also part names such as "Doe, Jo", which all have as many parts.
    if not shared or (separator == "," and len({len(tags) for tags in parts.values()}) == 1):
        return []
    return [
        (
            f"{origin} seems to hold several labels in a cell, such as {shared[0]!r}. Each "
            f"different cell is read as a class of its own, which makes {len(names):,} classes.",
            f"To give each of the {len(uses):,} labels its own yes or no, set "
            "data.target=multilabel.",
        )
    ]


def too_few_message(classes: np.ndarray, origin: str, *, hid_minus_one: bool) -> str:
    """Return the message for labels with fewer than two classes."""
    if not len(classes):
        return (
            f"There are no labels in {origin}. Label a few rows of at least two classes; "
            "task=suggest picks good ones."
        )
    way_out = (
        " -1 was read as no label: if it is a class, mark the unlabelled rows with NaN or "
        "another value, and name that in data.unlabelled (`unlabelled` in Python)."
    )
    return (
        f"There is only one class, {classes[0].item()!r}, in {origin}. Label a few rows of "
        f"at least two classes.{way_out if hid_minus_one else ''}"
    )
