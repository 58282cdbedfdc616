"""Tags as a table with a column for each, and as lists of the user's names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from mdrl_scale.data.formats.lists import join_tags
from mdrl_scale.embed.ranking import Gaps
from mdrl_scale.store import Bundle
from mdrl_scale.targets.columnwise import FEWEST_OPEN
from mdrl_scale.targets.parts import Decision, Display, Encoding
from mdrl_scale.targets.scores import Scores
from mdrl_scale.targets.wording import percentages

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels

_PREFIX = "probability_"  # of a tag's column in scores.parquet


@dataclass(frozen=True, eq=False)
class Tags(Encoding):
    unlabelled = -1

    classes: np.ndarray  # the tags' names
    shares: np.ndarray  # of the known cells that say yes, kept away from 0 and 1
    nearly_all_known: np.ndarray  # by tag, whether few rows lacked it when the target was fitted

    @classmethod
    def fit(cls, values: np.ndarray, classes: np.ndarray) -> Self:
        known = (values >= 0).sum(axis=0)
        shares = ((values == 1).sum(axis=0) + 0.5) / (known + 1)
        return cls(classes, shares, len(values) - known < FEWEST_OPEN)

    def known(self, values: np.ndarray) -> np.ndarray:
        return values >= 0

    def key(self, values: np.ndarray) -> object:
        return "multilabel", values, self.shares, self.nearly_all_known

    def strata(self, values: np.ndarray) -> np.ndarray:
        """Return each row's rarest tag. The last stratum is for rows that have none."""
        order = np.append(np.argsort(self.shares, kind="stable"), self.width)
        has = np.pad(values == 1, ((0, 0), (0, 1)), constant_values=True)
        return order[has[:, order].argmax(axis=1)]

    @property
    def stratum_names(self) -> list[str]:
        return [*map(str, self.classes), "(no label)"]

    def right_hand_side(self, values: np.ndarray, columns: range | None = None) -> np.ndarray:
        return values[:, columns or slice(None)] == 1

    def certain(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.where(values >= 0, values, predictions).astype(np.float32)

    def gaps(self, values: np.ndarray) -> Gaps:
        """Return Jaccard's distance, over the tags that are known of both rows."""

        def between(rows: np.ndarray) -> np.ndarray:
            yes, known = ((values[rows] >= least).astype(np.float32) for least in (1, 0))
            both, one = yes @ yes.swapaxes(-1, -2), yes @ known.swapaxes(-1, -2)
            either = one + one.swapaxes(-1, -2) - both
            strangers = known @ known.swapaxes(-1, -2) == 0
            return (either - both) / np.maximum(either, 1) + strangers / np.float32(2)

        return between

    def parts(self, labels: Labels) -> list[tuple[np.ndarray, Labels]]:
        known = labels.known[labels.labelled]
        if known.all():
            return super().parts(labels)
        part_of = np.unique(np.packbits(known, axis=0), axis=1, return_inverse=True)[1].ravel()
        parts = (np.flatnonzero(part_of == part) for part in range(part_of.max() + 1))
        return [
            (own, labels.of(labels.values[:, own], self.classes[own], "multilabel"))
            for own in parts
        ]


@dataclass(frozen=True, eq=False)
class TagDisplay(Display):
    encoding: Tags

    def as_given(self, values: np.ndarray) -> pa.Array:
        chosen = values == 1
        names = pa.array(self.encoding.classes).take(np.nonzero(chosen)[1])
        return pa.ListArray.from_arrays(np.append(0, np.cumsum(chosen.sum(axis=1))), names)

    def as_array(self, values: np.ndarray) -> np.ndarray:
        return values.astype(int)

    def score_columns(self, predictions: Scores, decision: Decision) -> dict[str, pa.Array]:
        columns = np.ascontiguousarray(predictions.values.T)
        named = zip(self.encoding.classes, columns, strict=True)
        return {f"{_PREFIX}{name}": pa.array(cells) for name, cells in named}

    def facts(self, labels: Labels) -> Bundle:
        names, count = self.encoding.stratum_names, int(labels.labelled.sum())
        return {"target": "multilabel", "labels": count, "groups": names, "classes": names[:-1]}

    def tally(self, labels: Labels) -> np.ndarray:
        return np.append((labels.values == 1).sum(axis=0), labels.counts[-1])

    def for_review(self, values: np.ndarray, decision: Decision) -> list[str]:
        return [join_tags(tags) for tags in self.as_given(values).to_pylist()]

    def named_scores(self, cells: dict[str, pa.Scalar]) -> dict[str, float]:
        named = [(name.removeprefix(_PREFIX), cell.as_py()) for name, cell in cells.items()]
        return dict(sorted(named, key=lambda pair: -pair[1]))

    def explained(self, label: str, scores: dict[str, float]) -> str:
        return f"{label} ({percentages(scores)})"
