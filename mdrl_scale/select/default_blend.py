"""What `propagate=auto` blends, and each member's weight before any label is seen."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdrl_scale.config.methods import METHODS
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods import get_method

_FEW = 80  # labels of the usual class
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


DEFAULT_BLEND = [
    Entry(0, "raw", "centred", 0.4, 0.8),
    Entry(0, "raw", "spreading", 0.4, 0.3, {"alpha": 0.9}),
    Entry(1, "raw", "harmonic", 0.5, 1.5, {"clamp": 0.8}),
    Entry(2, "raw", "spreading", 0.3, 0.5, {"alpha": 0.99}, k=5),
    Entry(2, "raw", "harmonic", 0.2, 0.3),
    Entry(2, "raw", "centred", 0.2, 0.3, k=25),
    Entry(2, "raw", "prior", 0.3, 0.3, {"eta": 0.2}),
    Entry(1, "other", "centred", 0, 1.2),
    Entry(1, "other", "poisson", 0.8, 0.4),
    Entry(1, "whitened", "spreading", 1, 0, {"alpha": 0.9}),
    Entry(1, "whitened", "svm", 0.5, 0, {"strength": 5.0}),
    Entry(0, "learned", "harmonic", 0.4, 0.4),
    Entry(0, "learned", "poisson", 0.4, 0.4),
    Entry(1, "joined", "spreading", 0.6, 0.8, {"alpha": 0.99}),
    Entry(2, "joined", "poisson", 0.3, 0.3),
    Entry(2, "joined", "harmonic", 0.3, 0.3, {"clamp": 0.8}, k=25),
    Entry(1, "weighted", "spreading", 0.5, 0, {"alpha": 0.9}),
    Entry(0, "weighted", "svm", 1.5, 0, {"strength": 2.0}),
    Entry(1, "weighted", "logistic", 1.2, 0, {"strength": 0.3}),
    Entry(0, "columns", "extra_trees", 1.2, 0.5),
    Entry(1, "columns", "gradient_boosting", 1, 0),
    Entry(0, "raw", "svm", 0.6, 0.3, {"strength": 10.0}),
    Entry(2, "raw", "svm", 0.3, 0.3, {"strength": 1.0}),
    Entry(1, "other", "svm", 0, 0.5, {"strength": 5.0}),
    Entry(1, "raw", "logistic", 0.4, 0.3, {"strength": 10.0}),
    Entry(2, "raw", "logistic", 0.3, 0.3, {"strength": 0.1}),
    Entry(1, "raw", "discriminant", 1, 0.3, {"strength": 0.01}),
    Entry(2, "raw", "discriminant", 0.3, 0.3, {"strength": 1.0}),
    Entry(1, "raw", "density", 0.6, 0.1),
    Entry(0, "ranked", "mixture", 1.5, 1.2),
]

# Added while labels are few. With many, these cost time and add nothing
WITH_FEW_LABELS = [
    Entry(1, "weighted", "mixture", 0, 0.15, {"strength": 0.3}),
    Entry(1, "denoised", "soft_mixture", 0, 2.5),
    Entry(0, "smoothed", "logistic", 0.5, 1.5, {"strength": 0.25}),
    Entry(1, "smoothed", "soft_mixture", 0, 1.5),
]

# Added on a given graph, for features smoothed over it
ON_GIVEN_GRAPH = [
    Entry(0, "given", "logistic", 9, 9, {"strength": 0.03}),
    Entry(1, "given", "svm", 1.5, 1.5, {"strength": 1.0}),
    Entry(1, "given", "prior", 1.5, 1.5, {"classifier": "logistic", "eta": 0.2}),
]

# In its place if most classes have one label, so that held-out labels can judge next to nothing
WITH_ONE_LABEL = [
    Entry(0, "raw", "poisson", 1, 0.7),
    Entry(1, "other", "poisson", 0, 0.5),
    Entry(0, "ranked", "mixture", 0.5, 0.3),
]
# And these, which fail with one label against many
WITH_ONE_LABEL_EACH = [
    Entry(0, "raw", "centred", 1, 1),
    Entry(1, "other", "centred", 0.5, 1),
    Entry(1, "smoothed", "soft_mixture", 0, 0.7),
]

# In place of all that, for the other targets
BY_TARGET = {
    "multilabel": [
        Entry(0, "raw", "spreading", 0.3, 0.1, {"alpha": 0.9}),
        Entry(1, "raw", "centred", 0.2, 0.1),
        Entry(2, "raw", "harmonic", 0.2, 0.1, {"clamp": 0.8}),
        Entry(1, "learned", "spreading", 0.4, 0.1, {"alpha": 0.9}),
        Entry(0, "raw", "ridge", 0.6, 0),
        Entry(0, "raw", "gaussian_process", 1.5, 0),
        Entry(0, "columns", "ridge", 0, 1.5),
        Entry(0, "columns", "gaussian_process", 0, 1.5),
        Entry(1, "raw", "logistic", 0.8, 0.4, {"strength": 0.1}),
        Entry(1, "smoothed", "ridge", 0.2, 0.4),
        Entry(0, "columns", "extra_trees", 1.2, 0),
        Entry(1, "columns", "gradient_boosting", 1, 0),
    ],
    "regression": [
        Entry(0, "raw", "spreading", 0.1, 0.3, {"alpha": 0.5}),
        Entry(1, "raw", "centred", 0.1, 0.3),
        Entry(2, "raw", "harmonic", 0.1, 0.3),
        Entry(1, "weighted", "harmonic", 0.2, 0),
        Entry(1, "learned", "spreading", 0.3, 0.3, {"alpha": 0.5}),
        Entry(1, "learned", "ridge", 0.6, 0.5),
        Entry(0, "raw", "ridge", 0.6, 0),
        Entry(0, "columns", "ridge", 0, 1.5),
        Entry(0, "raw", "gaussian_process", 2, 1.5),
        Entry(1, "ranked", "gaussian_process", 1, 0),
        Entry(1, "smoothed", "ridge", 0, 0.5),
        Entry(0, "columns", "extra_trees", 1, 0.3),
        Entry(0, "columns", "gradient_boosting", 1.2, 0),
    ],
}
COLUMNS_ON_GIVEN_GRAPH = [
    Entry(0, "given", "ridge", 3, 3),
    Entry(1, "given", "gaussian_process", 2, 2),
]


def entries_for(labels: Labels, given: bool) -> list[Entry]:
    """Return the default blend for these labels, with or without a given graph."""
    if own := BY_TARGET.get(labels.target.name):
        return own + COLUMNS_ON_GIVEN_GRAPH * given + added_entries()
    counts = labels.counts
    blend, added = DEFAULT_BLEND + WITH_FEW_LABELS * (usual_count(counts) < _FEW), added_entries()
    if usual_count(counts) == 1:
        blend = WITH_ONE_LABEL + WITH_ONE_LABEL_EACH * bool(counts.max() <= _UNEVEN)
        added = [one for one in added if get_method(one.method).sound_with_one_label]
    return blend + ON_GIVEN_GRAPH * given + added


def usual_count(counts: np.ndarray) -> int:
    """Return the median number of labels a class. Of two classes, the one with fewer decides."""
    return int(np.quantile(counts, 0.5, method="lower"))


def added_entries() -> list[Entry]:
    """Return entries for the methods that the tables do not name, but that have a prior weight."""
    named = {entry.method for entry in DEFAULT_BLEND + WITH_FEW_LABELS}
    others = (get_method(name) for name in METHODS if name not in named)
    weights = {one.name: one.prior_weight for one in others if one.prior_weight}
    return [Entry(0, "raw", name, weight, weight) for name, weight in weights.items()]
