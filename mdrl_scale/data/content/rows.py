"""Rows with content that has not passed its backbone yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdrl_scale.backbone.cells import Cell
from mdrl_scale.data.rows import Rows


@dataclass(frozen=True, eq=False)
class ContentRows:
    """`Rows` that are embedded only when they are indexed, so that a student may go first."""

    table: np.ndarray  # the features of the ordinary columns
    cells: list[np.ndarray]  # of each column of content, as objects
    embed: Callable[[np.ndarray, Sequence[list[Cell]]], np.ndarray]  # `Featuriser.beside_vectors`
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.table), self.width

    def __getitem__(self, index: slice | np.ndarray, /) -> np.ndarray:
        return self.embed(self.table[index], [list(one[index]) for one in self.cells])

    def joined(self, other: "ContentRows") -> "ContentRows":
        """Return these rows followed by the `other` ones."""
        cells = [np.append(*pair) for pair in zip(self.cells, other.cells, strict=True)]
        return replace(self, table=np.vstack([self.table, other.table]), cells=cells)

    def take(self, index: slice | np.ndarray) -> "ContentRows":
        return replace(self, table=self.table[index], cells=[one[index] for one in self.cells])


@dataclass(frozen=True)
class Lexical:
    """What can be read of rows with no backbone: the table, and each text's n-grams and tokens."""

    features: np.ndarray
    spans: dict[str, slice]  # of those parts
    tokens: np.ndarray  # the first of each text; none if the backbone has no table of them
    known: np.ndarray  # the lowest share of a text's terms that its vocabularies have
    whole: np.ndarray  # the row has the texts that it needs, and none is too long

    def take(self, rows: np.ndarray) -> "Lexical":
        arrays: dict = {name: one[rows] for name, one in vars(self).items() if name != "spans"}
        return replace(self, **arrays)

    @property
    def inputs(self) -> np.ndarray:
        """The features and then the tokens, as the student reads them."""
        return np.hstack([self.features, self.tokens], dtype=np.float32)


def still_unembedded(rows: Rows, index: slice | np.ndarray) -> Rows:
    """Return the indexed rows. If they have content, the model is left to embed them."""
    return rows.take(index) if isinstance(rows, ContentRows) else rows[index]
