"""The rows of a job, as features, with their ids, edges and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mdrl_scale.data.featuriser import Features, Featuriser
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.rows import Rows, draw_among, draw_rows
from mdrl_scale.data.table.extremes import find_extremes
from mdrl_scale.data.table.tails import Tails
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import content_key

if TYPE_CHECKING:
    from mdrl_scale.data.content.column import Content
    from mdrl_scale.data.content.vectors import Vectors
    from mdrl_scale.labels.answers import Answers
    from mdrl_scale.labels.class_list import ClassList
    from mdrl_scale.labels.labels import Labels
    from mdrl_scale.labels.votes import Votes


@dataclass(frozen=True, eq=False)
class Dataset:
    """All that a job knows of its rows. Every rank has the same one."""

    features: Rows  # finite float32, huge offsets removed, not scaled
    labels: "Labels"
    answers: "Answers"  # what reviews add to the labels
    featuriser: Featuriser
    key: str  # of the features alone
    notes: list[str]  # what was dropped, filled or merged
    sparse: Any = None  # the same features as scipy CSR, if they came sparse
    ids: pa.Array | None = None  # None: rows are known by number
    truth: np.ndarray | None = None  # -1 where unknown, len(classes) for a class with no label
    edges: Any = None  # symmetric scipy CSR
    label_name: str | None = None  # of the labels' column, if they came from just one
    from_text: bool = False  # it was read from a text file or a workbook
    warnings: list[tuple[str, str]] = field(default_factory=list)  # each with its advice
    tails: Tails | None = None  # how every scaling draws in extreme cells
    variant: str = ""  # how the features differ from format 1's of the same `key`, if they do
    content: Sequence["Content"] = ()  # such as texts. `embed_content` then sets the next three
    vectors: Mapping[str, list["Vectors"]] = field(default_factory=dict)  # frozen, then any tuned
    backbones: str = ""  # the key of what made them
    unreadable: np.ndarray | None = None  # a mask of the rows that lack content which is relied on
    ngrams: Mapping[str, "Vectors"] = field(default_factory=dict)  # they follow all the `vectors`
    embedded: np.ndarray | None = None  # the rows whose features are at hand, if not all are
    class_list: "ClassList | None" = None  # if the user listed the classes
    votes: "Votes | None" = None  # weak labels, over the target's classes
    table: Table | None = None  # the files of the rows, if they are a table
    arrays: ArrayFiles | None = None  # or else, if they are arrays

    @classmethod
    def of(cls, features: Features, labels: "Labels", **others: Any) -> "Dataset":
        """Join features and labels. `others` are further fields, or replace those of `features`."""
        fields = vars(features) | others
        return cls(fields.pop("rows"), labels, **fields)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def stage_key(self) -> str:
        """The key of the features as the stages see them. Trained checkpoints are found by it."""
        if self.backbones:
            return content_key(self.key, self.variant, self.tails, self.backbones)
        if self.tails is None and not self.variant:
            return self.key
        return content_key(self.key, self.variant, self.tails)

    @property
    def blank_rows(self) -> np.ndarray:
        """The rows with no input at all: no readable content, no other column and no graph."""
        if not self.vectors or self.edges is not None or self.featuriser.table_width:
            return np.empty(0, np.int64)
        masks = [part[0].unreadable for part in self.vectors.values()]
        return np.flatnonzero(np.logical_and.reduce(masks))

    @property
    def partly_read(self) -> np.ndarray:
        """A mask of the rows that have a cell of which only the start was read."""
        masks = [part[0].partly_read for part in self.vectors.values()]
        return np.logical_or.reduce([np.zeros(len(self), bool), *masks])

    def with_tails(self, place: Place, job: Job) -> "Dataset":
        """A collective: return this with its extreme cells found, and named in the notes."""
        if not self.features.shape[1]:
            return self
        extremes = find_extremes(self.features, self.sparse, job)
        notes = self.notes + extremes.notes(self.featuriser.describe, place)
        return replace(self, tails=extremes.tails, notes=notes)

    def draw(self, count: int, seed: int) -> np.ndarray:
        """Draw at most so many rows, of those whose features need no pass through a backbone."""
        if self.embedded is None:
            return draw_rows(len(self), count, seed)
        return draw_among(self.embedded, count, seed)

    def ids_of(self, rows: slice | np.ndarray) -> pa.Array:
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        return pa.array(numbers, pa.int64()) if self.ids is None else self.ids.take(numbers)

    def rows_of(self, ids: list[str]) -> np.ndarray:
        wanted = pa.array([str(name) for name in ids], pa.string())
        return RowIndex("the data", len(self), self.ids).find(wanted, lambda entry: "ids")


def table_columns(data: Dataset) -> list[np.ndarray]:
    """Return, for each ordinary column, the positions of the features that it became.

    There are none for content, sparse rows and the nodes of a graph.
    """
    if data.sparse is not None:
        return []
    named = data.featuriser.table_features
    return list(named.values() or np.arange(data.featuriser.table_width)[:, None])
