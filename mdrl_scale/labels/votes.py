"""Weak labels: what sources such as rules, a crowd or an LLM say of some rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from mdrl_scale.data.rows import draw_among
from mdrl_scale.store import content_key

_RARE, _ADDED_ROWS = 0.1, 5000  # a share of the rows, and the most rows for all such sources


@dataclass(frozen=True, eq=False)
class Votes:
    """The votes of some sources, any of which may abstain. Memory grows with the votes alone."""

    sources: list[str]  # their names
    cast: sp.csr_array  # (rows, sources), true where a source did not abstain
    named: sp.csr_array  # (rows, sources × classes), true at each class or tag that it named

    @classmethod
    def of(cls, source: str, rows: np.ndarray, named: sp.csr_array, total: int) -> "Votes":
        """Return one source's votes on `rows` of `total`. `named` has a line for each of those."""
        ones, places = np.ones(len(rows), bool), np.arange(len(rows))
        cast = sp.csr_array((ones, (rows, np.zeros_like(rows))), shape=(total, 1))
        spread = sp.csr_array((ones, (rows, places)), shape=(total, len(rows)))
        return cls([source], cast, sp.csr_array(spread @ named.astype(bool)))

    @classmethod
    def joined(cls, parts: Sequence["Votes"]) -> "Votes":
        """Put the sources of several votes on the same rows side by side."""
        return cls(
            [source for one in parts for source in one.sources],
            sp.hstack([one.cast for one in parts], format="csr"),
            sp.hstack([one.named for one in parts], format="csr"),
        )

    def __len__(self) -> int:
        return self.cast.shape[0]

    @property
    def width(self) -> int:
        """The number of classes or tags."""
        return self.named.shape[1] // len(self.sources)

    def take(self, rows: slice | np.ndarray) -> "Votes":
        return Votes(self.sources, self.cast[rows], self.named[rows])

    def rows_of_each(self, seed: int) -> np.ndarray:
        """Return rows to add to a sample, so that it holds votes of the rare sources too."""
        cast = sp.csc_array(self.cast)
        rare = [
            rows
            for rows in np.split(cast.indices, cast.indptr[1:-1])
            if len(rows) < _RARE * len(self)
        ]
        drawn = [draw_among(rows, _ADDED_ROWS // len(rare), seed) for rows in rare]
        return np.unique(np.concatenate([np.empty(0, np.int64), *drawn]))

    @cached_property
    def key(self) -> str:
        arrays = [(one.indptr, one.indices) for one in (self.cast, self.named)]
        return content_key(self.width, [[a.astype(np.int64) for a in pair] for pair in arrays])
