"""The rows of a job, as features, with their ids, edges and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data.content.column import Content
from mdrl_scale.data.content.vectors import Vectors
from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.data.rows import Rows
from mdrl_scale.data.table.extremes import find_extremes
from mdrl_scale.data.table.tails import Tails
from mdrl_scale.labels.answers import Answers
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key

if TYPE_CHECKING:
    from mdrl_scale.labels.labels import Labels


@dataclass(frozen=True, eq=False)
class Dataset:
    features: Rows  # finite float32, huge offsets removed, not scaled
    labels: "Labels"
    featuriser: Featuriser
    key: str  # of the features alone
    notes: list[str]  # what was dropped, filled or merged
    sparse: Any = None  # the same features as scipy CSR, if they came sparse
    ids: pa.Array | None = None  # None: rows are known by number
    truth: np.ndarray | None = None  # -1 where unknown, len(classes) for a class with no label
    edges: Any = None  # symmetric scipy CSR
    from_text: bool = False  # a text file or a workbook
    warnings: list[tuple[str, str]] = field(default_factory=list)  # for `Job.warn`
    tails: Tails | None = None  # how every scaling draws in extreme cells
    variant: str = ""  # how the features differ from format 1's of the same `key`, if they do
    content: Sequence[Content] = ()  # texts or images. `embed_content` then sets the next three
    vectors: Mapping[str, list[Vectors]] = field(default_factory=dict)  # frozen, then any tuned
    backbones: str = ""  # the key of what made them
    unreadable: np.ndarray | None = None  # a mask of the rows that lack content which is relied on
    answers: Answers = field(default_factory=Answers)  # what reviews add to the labels

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def stage_key(self) -> str:
        """Of the features as the stages see them."""
        if self.backbones:
            return content_key(self.key, self.variant, self.tails, self.backbones)
        if self.tails is None and not self.variant:
            return self.key
        return content_key(self.key, self.variant, self.tails)

    @property
    def blank_rows(self) -> np.ndarray:
        """Those with no input at all: no readable text or image, no other column and no graph."""
        if not self.vectors or self.edges is not None or getattr(self.featuriser, "table", None):
            return np.empty(0, np.int64)
        masks = [part[0].unreadable for part in self.vectors.values()]
        return np.flatnonzero(np.logical_and.reduce(masks))

    @property
    def too_long(self) -> np.ndarray:
        """A mask of the rows that have a text of which only the start was read."""
        masks = [part[0].too_long for part in self.vectors.values()]
        return np.logical_or.reduce([np.zeros(len(self), bool), *masks])

    def with_tails(self, place: Place, job: Job) -> "Dataset":
        """A collective: with the extreme cells found, and named in the notes."""
        if not self.features.shape[1]:
            return self
        extremes = find_extremes(self.features, self.sparse, job)
        notes = self.notes + extremes.notes(self.featuriser.describe, place)
        return replace(self, tails=extremes.tails, notes=notes)

    def ids_of(self, rows: slice | np.ndarray) -> pa.Array:
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        return pa.array(numbers, pa.int64()) if self.ids is None else self.ids.take(numbers)

    def rows_of(self, ids: list[str]) -> np.ndarray:
        wanted = pa.array([str(name) for name in ids], pa.string())
        return RowIndex("the data", len(self), self.ids).find(wanted, lambda entry: "ids")
