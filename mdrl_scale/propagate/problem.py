"""What a solver is given, and what it returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mdrl_scale.backend import Operator
from mdrl_scale.config.propagate import PropagateSettings
from mdrl_scale.labels.labels import Labels
from mdrl_scale.propagate.cg import Run
from mdrl_scale.runtime.job import Job


@dataclass(frozen=True)
class Result:
    """Scores and labels, for the rows that this process holds."""

    scores: np.ndarray  # float32 (rows, classes): the method's own F
    labels: np.ndarray  # each row's best class; the commonest given class where not `reached`
    converged: bool
    reached: np.ndarray  # whether the row's component has a label
    iterations: int
    residuals: list[float]  # the worst column's relative residual, by iteration
    details: dict[str, Any]  # the strengths used, and `bytes_per_iteration` between ranks


@dataclass(frozen=True)
class Solution:
    scores: np.ndarray
    run: Run
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """This rank's rows. Every method and property is a collective."""

    operator: Operator
    labels: Labels
    columns: range  # the classes to score
    settings: PropagateSettings
    job: Job
    prior: np.ndarray | None = None  # for those classes

    @property
    def classes(self) -> int:
        return self.labels.target.encoding.score_width

    @property
    def one_hot(self) -> bool:
        """Whether each labelled row's right-hand side is a single 1 among zeros."""
        return self.labels.target.encoding.one_hot

    @cached_property
    def labelled(self) -> np.ndarray:
        return self.labels.labelled

    @cached_property
    def counts(self) -> np.ndarray:
        """Labels of each class or other group, on all ranks."""
        return self.operator.ranks.sum(self.labels.counts)

    @cached_property
    def reached(self) -> np.ndarray:
        if (flooded := self.operator.flooded(self.labelled)) is not None:
            return flooded
        components = self.operator.hierarchy.components
        return (self.by_component(self.labelled) > 0)[components]

    def label_rows(self, centred: bool = False) -> np.ndarray:
        """The right-hand side of the labelled rows alone, less its column means if `centred`."""
        rows = self.labels.right_hand_side(self.columns).astype(np.float64)
        return rows - self.column_sums(rows) / self.counts.sum() if centred else rows

    def spread_out(self, label_rows: np.ndarray, scale: np.ndarray | None = None) -> np.ndarray:
        """A table of all rows that is 0 but on the labelled ones, each times its `scale`."""
        table = np.zeros((len(self.labels), label_rows.shape[1]), np.float32)
        table[self.labelled] = label_rows * (1 if scale is None else scale[self.labelled, None])
        return table

    def by_component(self, values: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """Each component's float64 total of `values`, which belong to `rows`."""
        hierarchy = self.operator.hierarchy
        components = hierarchy.components[rows]
        totals = np.zeros((hierarchy.count, *values.shape[1:]))
        if values.ndim == 1:
            totals += np.bincount(components, values, hierarchy.count)
        else:
            np.add.at(totals, components, values)
        totals[: hierarchy.shared] = self.operator.ranks.sum(totals[: hierarchy.shared])
        return totals

    def column_sums(self, table: np.ndarray) -> np.ndarray:
        return self.operator.ranks.sum(table.sum(axis=0, dtype=np.float64))
