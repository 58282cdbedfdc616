"""What a solver is given, and what it returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mdrl_scale.backend import Operator
from mdrl_scale.config.propagate import PropagateSettings
from mdrl_scale.labels.labels import Labels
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


@dataclass
class Run:
    """Whether an iterative solve converged, and what it cost."""

    converged: bool = True
    residuals: list[float] = field(default_factory=list)  # the worst column's, by iteration
    bytes_per_iteration: int = 0  # sent by the busiest rank

    def then(self, other: "Run") -> "Run":
        """Return the record of this solve followed by another."""
        most = max(self.bytes_per_iteration, other.bytes_per_iteration)
        return Run(self.converged and other.converged, self.residuals + other.residuals, most)


@dataclass(frozen=True)
class Solution:
    """A solver's scores for the problem's columns, how its solve went, and the strengths used."""

    scores: np.ndarray
    run: Run
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """This rank's part of a graph, with its labels. Methods that sum over rows are collectives."""

    operator: Operator
    labels: Labels
    columns: range  # the classes to score
    settings: PropagateSettings
    job: Job
    prior: np.ndarray | None = None  # for those classes

    @property
    def classes(self) -> int:
        """The number of columns of all the scores: of classes, of tags, or 1 for numbers."""
        return self.labels.target.encoding.score_width

    @property
    def one_hot(self) -> bool:
        """Whether each labelled row is in exactly one column, as with classes."""
        return self.labels.target.encoding.one_hot

    @cached_property
    def labelled(self) -> np.ndarray:
        return self.labels.labelled

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of labels in each stratum, on all ranks."""
        return self.operator.ranks.sum(self.labels.counts)

    @cached_property
    def reached(self) -> np.ndarray:
        """A mask of the rows from which a path leads to a label."""
        if (flooded := self.operator.flooded(self.labelled)) is not None:
            return flooded
        components = self.operator.hierarchy.components
        return (self.by_component(self.labelled) > 0)[components]

    def label_rows(self, centred: bool = False) -> np.ndarray:
        """Return the labelled rows' ideal scores, less their column means if `centred`."""
        rows = self.labels.right_hand_side(self.columns).astype(np.float64)
        return self.centred(rows) if centred else rows

    def centred(self, label_rows: np.ndarray) -> np.ndarray:
        """Subtract from the labelled rows' values their column means, over all ranks."""
        return label_rows - self.column_sums(label_rows) / self.counts.sum()

    def spread_out(self, label_rows: np.ndarray, scale: np.ndarray | None = None) -> np.ndarray:
        """Return a table of all rows: `label_rows` times `scale` where labelled, and else 0."""
        table = np.zeros((len(self.labels), label_rows.shape[1]), np.float32)
        table[self.labelled] = label_rows * (1 if scale is None else scale[self.labelled, None])
        return table

    def by_component(
        self, values: np.ndarray, rows: Any = slice(None), weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each connected component's weighted sum of `values`, which belong to `rows`."""
        hierarchy, count = self.operator.hierarchy, len(values)
        weights = np.ones(count) if weights is None else weights
        members = weights, hierarchy.components[rows], np.arange(count + 1)
        totals = sparse.csc_array(members, (hierarchy.count, count)) @ values
        totals[: hierarchy.shared] = self.operator.ranks.sum(totals[: hierarchy.shared])
        return totals

    def column_sums(self, table: np.ndarray) -> np.ndarray:
        return self.operator.ranks.sum(table.sum(axis=0, dtype=np.float64))
