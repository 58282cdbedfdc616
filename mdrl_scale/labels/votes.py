"""Weak labels: what sources such as rules, a crowd or an LLM say of some rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from mdrl_scale.data.rows import draw_among
from mdrl_scale.store import content_key

_RARE = 300  # votes in a sample, below which rows are added for a source
_ADDED_ROWS = 3000  # for all such sources together


@dataclass(frozen=True, eq=False)
class Votes:
    """The votes of some sources, any of which may abstain. Memory grows with the votes alone."""

    sources: list[str]  # their names
    cast: sp.csr_array  # (rows, sources), true where a source did not abstain
    named: sp.csr_array  # (rows, sources × classes), true at each class or tag that it named
    weights: np.ndarray | None = None  # below 1 for the rows that a sample holds too many of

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
            parts[0].weights,
        )

    def __len__(self) -> int:
        return self.cast.shape[0]

    @property
    def width(self) -> int:
        """The number of classes or tags."""
        return self.named.shape[1] // len(self.sources)

    @property
    def coverage(self) -> np.ndarray:
        """The share of all rows that get each vote, which is a column of `named`."""
        if self.weights is None:
            return np.bincount(self.named.indices, minlength=self.named.shape[1]) / len(self)
        return self.weights @ self.named / self.weights.sum()

    def take(self, rows: slice | np.ndarray) -> "Votes":
        weights = None if self.weights is None else self.weights[rows]
        return Votes(self.sources, self.cast[rows], self.named[rows], weights)

    def beside(self, count: int, seed: int) -> tuple[np.ndarray, Callable[[np.ndarray], "Votes"]]:
        """Return rows to add to `count` random ones, so that they hold votes of rare sources too.

        The function takes the votes of the joint sample, with weights that undo that favour.
        """
        cast, share = sp.csc_array(self.cast), min(count / len(self), 1)
        each = np.split(cast.indices, cast.indptr[1:-1])
        rare = [rows for rows in each if share < 1 and 0 < share * len(rows) < _RARE]
        drawn = [draw_among(rows, max(_ADDED_ROWS // len(rare), 1), seed) for rows in rare]

        def take(sample: np.ndarray) -> Votes:
            missed, votes = np.full(len(sample), 1 - share), self.take(sample)
            for rows, some in zip(rare, drawn, strict=True):
                missed[np.isin(sample, rows)] *= 1 - len(some) / len(rows)
            weights = share / (1 - missed) * (1 if votes.weights is None else votes.weights)
            return replace(votes, weights=weights) if rare else votes

        return np.unique(np.concatenate([np.empty(0, np.int64), *drawn])), take

    @property
    def key(self) -> str:
        return content_key(self.width, self.cast.nonzero(), self.named.nonzero())
