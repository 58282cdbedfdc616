"""What `propagate=auto` blends, and each member's weight before any label is seen.

The mixes are in `default_blend.json`, each for tables and for signals, with where it came from.
`python -m benchmarks.mix` derives them.
"""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.config.methods import METHODS
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods import get_method

MIXES = Path(__file__).with_suffix(".json")
_UNEVEN = 10  # labels of a class, where most have one


@dataclass(frozen=True)
class Entry:
    """A method in the default blend, with its prior weight for each kind of features."""

    level: int  # of the effort from which it is tried
    role: str  # of its space; see `SearchSpace._spaces`
    method: str
    table_weight: float  # where a few columns may decide
    signal_weight: float  # on embeddings, pixels and word counts; see `is_signal`
    settings: dict[str, Any] = field(default_factory=dict)
    k: int = 10  # if the method needs a graph


def entries_for(labels: Labels, given: bool) -> list[Entry]:
    """Return the default blend for these labels, with or without a given graph."""
    names, added, of_classes = [labels.target.name], added_entries(), labels.target.encoding.one_hot
    if of_classes and usual_count(labels.counts) == 1:
        # Held-out labels can judge next to nothing, and some solvers fail with one against many.
        names = ["one_label"] + ["one_label_each"] * bool(labels.counts.max() <= _UNEVEN)
        added = [one for one in added if get_method(one.method).sound_with_one_label]
    if given:
        names.append("given_graph_classes" if of_classes else "given_graph_columns")
    return [entry for name in names for entry in mix(name)] + added


@cache
def mix(name: str) -> tuple[Entry, ...]:
    """Return the entries of a stored mix. Each has a weight for only one kind of features."""
    kinds = json.loads(MIXES.read_text(encoding="utf-8"))[name]
    return tuple(_entry(kind, **one) for kind in kinds for one in kinds[kind]["entries"])


def usual_count(counts: np.ndarray) -> int:
    """Return the median number of labels a class. Of two classes, the one with fewer decides."""
    return int(np.quantile(counts, 0.5, method="lower"))


def added_entries() -> list[Entry]:
    """Return entries for the registered methods that have a prior weight."""
    own = (get_method(name) for name, method in METHODS.items() if not isinstance(method, str))
    weights = {one.name: one.prior_weight for one in own if one.prior_weight}
    return [Entry(0, "raw", name, weight, weight) for name, weight in weights.items()]


def _entry(kind: str, weight: float, **rest: Any) -> Entry:
    table, signal = (weight, 0) if kind == "table" else (0, weight)
    return Entry(table_weight=table, signal_weight=signal, **rest)
