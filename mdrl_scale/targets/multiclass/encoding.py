"""Classes as numbers from 0, and as the user spelt them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from mdrl_scale.store import Bundle
from mdrl_scale.targets.parts import Decision, Display, Encoding
from mdrl_scale.targets.scores import Scores
from mdrl_scale.targets.wording import as_text, percentages

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

_LIKELIEST = 3  # classes in scores.parquet


@dataclass(frozen=True, eq=False)
class Classes(Encoding):
    unlabelled = -1
    one_hot = True

    classes: np.ndarray  # sorted, in the user's spelling and type

    def known(self, values: np.ndarray) -> np.ndarray:
        return (values >= 0)[:, None]

    def key(self, values: np.ndarray) -> object:
        return values

    def strata(self, values: np.ndarray) -> np.ndarray:
        return values

    @cached_property
    def stratum_names(self) -> list[str]:
        return [str(name) for name in self.classes]

    def right_hand_side(self, values: np.ndarray, columns: range | None = None) -> np.ndarray:
        return values[:, None] == np.array(columns or range(self.width))

    def state(self) -> Bundle:
        return {"classes": self.classes.tolist() if self.classes.dtype == object else self.classes}

    @classmethod
    def from_state(cls, state: Bundle, **others: Any) -> Self:
        names = state["classes"]
        return cls(np.array(names, object) if isinstance(names, list) else names)


@dataclass(frozen=True, eq=False)
class ClassDisplay(Display):
    unknown_means = "may belong to no class that the model knows"
    draw_size = "{labels_per_class:>6,} a class ({labels:,} labels): "

    encoding: Classes

    def as_given(self, values: np.ndarray) -> pa.Array:
        return pa.array(self.encoding.classes).take(np.ascontiguousarray(values))

    def as_array(self, values: np.ndarray) -> np.ndarray:
        return self.encoding.classes[values]

    def score_columns(self, predictions: Scores, decision: Decision) -> dict[str, pa.Array]:
        columns = {}
        codes, probabilities = predictions.top(_LIKELIEST)
        for place in range(codes.shape[1]):
            columns[f"label_{place + 1}"] = self.as_given(codes[:, place])
            columns[f"probability_{place + 1}"] = pa.array(probabilities[:, place].copy())
        return columns

    def facts(self, labels: Labels) -> Bundle:
        return {"classes": self.encoding.stratum_names, "labels_per_class": labels.counts.tolist()}

    def for_review(self, values: np.ndarray, decision: Decision) -> list[int]:
        return values.tolist()

    def review_column(self, cells: list[Any]) -> pa.Array:
        return pa.array(self.encoding.classes).take(pa.array(cells, pa.int64()))

    def named_scores(self, cells: dict[str, pa.Scalar]) -> dict[str, float]:
        row = list(cells.values())
        return {as_text(name): p.as_py() for name, p in zip(row[::2], row[1::2], strict=True)}

    def label_by_scores(self, scores: dict[str, float]) -> str:
        return next(iter(scores))

    def explained(self, label: str, scores: dict[str, float]) -> str:
        if label == self.label_by_scores(scores):
            return percentages(scores)
        return f"{percentages(scores)}; labelled {label}, by `objective` or `costs`"
