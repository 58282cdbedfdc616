"""Labels and scores as text, and settings that name classes."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from mdrl_scale.data.formats.lists import join_tags
from mdrl_scale.errors import InputError

_SHOWN_SCORES = 5


def as_text(label: pa.Scalar) -> str:
    """Return a cell of the `label` column as a user would type it."""
    if isinstance(label, pa.ListScalar):
        return join_tags(label.as_py())
    # Widened to Python's float, the float32 class 0.1 would read 0.10000000149011612.
    return str(np.float32(label.as_py()) if label.type == pa.float32() else label.as_py())


def percentages(scores: dict[str, float]) -> str:
    """List the first few names with their probabilities."""
    first = list(scores.items())[:_SHOWN_SCORES]
    return ", ".join(f"{name} {probability:.1%}" for name, probability in first)


def stated_shares(shares: Mapping[str, float], classes: np.ndarray) -> np.ndarray:
    """Return the shares that the user gave by name, in class order."""
    found = _by_class(shares, classes)
    if np.isnan(found).any() or len(shares) != len(classes):
        raise InputError(
            f"class_shares names {', '.join(shares)}, but the classes are {_shown(classes)}. "
            "Give a share for each class, or leave class_shares=estimate."
        )
    return found / sum(shares.values())


def stated_costs(costs: Mapping[str, float], classes: np.ndarray) -> np.ndarray:
    """Return the costs that the user gave by name, in class order. Any other class costs 1."""
    known = {_folded(str(name)) for name in classes}
    if unknown := [name for name in costs if _folded(name) not in known]:
        raise InputError(
            f"costs names {unknown[0]!r}, but the classes are {_shown(classes)}. "
            "Check the spelling."
        )
    return np.nan_to_num(_by_class(costs, classes), nan=1)


def _by_class(values: Mapping[str, float], classes: np.ndarray) -> np.ndarray:
    """Return each class's value, or NaN. A name that is exactly one class's is no other's."""
    names = [str(name) for name in classes]
    folded = {_folded(name): values[name] for name in values.keys() - set(names)}
    return np.array([values.get(name, folded.get(_folded(name), np.nan)) for name in names], float)


def _shown(classes: np.ndarray) -> str:
    return ", ".join(map(str, classes[:20])) + (", ..." if len(classes) > 20 else "")


def _folded(name: str) -> str:
    return name.strip().casefold().removesuffix(".0")  # blanks turn whole numbers into floats
