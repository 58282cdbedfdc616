"""Numbers on a scale that suits the methods, and in the user's own units."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.store import Bundle
from mdrl_scale.targets.columnwise import FEWEST_OPEN
from mdrl_scale.targets.parts import Decision, Display, Encoding
from mdrl_scale.targets.regression.power import PowerScale
from mdrl_scale.targets.scores import Scores

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

_MOST_BINS, _ROWS_A_BIN = 8, 10
_FEWEST_VALUES = 10  # labels, from which an answer beyond their range is likely a typo


@dataclass(frozen=True, eq=False)
class Numbers(Encoding):
    unlabelled = np.nan
    classes = np.empty(0)

    scale: PowerScale
    edges: np.ndarray  # between the strata, which are ranges of value
    nearly_all_known: np.ndarray  # whether few rows lacked a label when the target was fitted

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        given = values[~np.isnan(values)]
        crowded = np.array([len(values) - len(given) < FEWEST_OPEN])
        return cls(PowerScale.fit(given), _edges(given), crowded)

    @property
    def width(self) -> int:
        return 2

    @property
    def score_width(self) -> int:
        return 1

    def known(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values)[:, None]

    def key(self, values: np.ndarray) -> object:
        return "regression", values, self.scale, self.edges, self.nearly_all_known

    def strata(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, values)

    @property
    def stratum_names(self) -> list[str]:
        ends = [f"{edge:.5g}" for edge in self.edges]
        middle = [f"{low} to {high}" for low, high in pairwise(ends)]
        return [f"up to {ends[0]}", *middle, f"over {ends[-1]}"] if ends else ["any value"]

    def right_hand_side(self, values: np.ndarray, columns: range | None = None) -> np.ndarray:
        return self.scale.forward(values)[:, None]

    def certain(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.pad(self.right_hand_side(values), ((0, 0), (0, 1))).astype(np.float32)

    def gaps(self, values: np.ndarray) -> Gaps:
        def between(rows: np.ndarray) -> np.ndarray:
            scaled = self.scale.forward(values[rows]).astype(np.float32)
            return np.abs(scaled[..., :, None] - scaled[..., None, :])

        return between

    def state(self) -> Bundle:
        return super().state() | {"scale": dict(vars(self.scale))}

    @classmethod
    def from_state(cls, state: Bundle, **others: Any) -> Self:
        return super().from_state(state, scale=PowerScale(**state["scale"]))


@dataclass(frozen=True, eq=False)
class NumberDisplay(Display):
    encoding: Numbers

    def as_given(self, values: np.ndarray) -> pa.Array:
        return pa.array(values, pa.float64())

    def as_array(self, values: np.ndarray) -> np.ndarray:
        return values

    def score_columns(self, predictions: Scores, decision: Decision) -> dict[str, pa.Array]:
        bounds = decision.bounds(predictions, decision.decide(predictions)[0])
        columns = {"median": self.encoding.scale.inverse(predictions.values[:, 0]), **bounds}
        return {name: pa.array(cells) for name, cells in columns.items()}

    def facts(self, labels: Labels) -> Bundle:
        count = int(labels.labelled.sum())
        return {"target": "regression", "labels": count, "groups": self.encoding.stratum_names}

    def for_review(self, values: np.ndarray, decision: Decision) -> list[str]:
        """Write the values with digits enough for a thousandth of the tolerance."""
        digits = 3 - math.floor(math.log10(decision.facts()["tolerance"] or 1))
        return [repr(round(value, digits)).removesuffix(".0") for value in values.tolist()]

    def likeliest(self, predictions: Scores, count: int) -> list[list[tuple[int, float]]]:
        return [[] for _ in range(len(predictions))]

    def value_range(self, labels: Labels) -> list[float] | None:
        given = labels.values[labels.labelled]
        return [float(given.min()), float(given.max())] if len(given) >= _FEWEST_VALUES else None

    def named_scores(self, cells: dict[str, pa.Scalar]) -> dict[str, float]:
        return {name: cell.as_py() for name, cell in cells.items()}

    def explained(self, label: str, scores: dict[str, float]) -> str:
        low, high = scores["low"], scores["high"]
        return self.rounded(label) + f", likely from {low:.6g} to {high:.6g}" * (low < high)

    def rounded(self, label: str) -> str:
        return f"{float(label):.6g}"


def _edges(given: np.ndarray) -> np.ndarray:
    """Return the edges of bins that hold about equally many labels.

    There are at least two bins, unless all labels are equal.
    """
    if not len(given):
        return given
    bins = np.clip(len(given) // _ROWS_A_BIN, 2, _MOST_BINS)
    edges = np.unique(np.quantile(given, np.arange(1, bins) / bins, method="lower"))
    edges = edges if edges[0] < given.max() else given.min(keepdims=True)
    return edges[edges < given.max()]
