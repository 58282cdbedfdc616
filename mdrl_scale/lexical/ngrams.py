"""Give each text a vector from its words and character n-grams, by latent semantic analysis.

The TF-IDF weights of the commonest terms are projected on their principal axes (Deerwester et al.
1990). No label is used. They hold what a backbone overlooks: wording, spelling and rare languages.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from mdrl_scale.lexical.hashing import BITS, Hashes, hash_terms
from mdrl_scale.lexical.runs import runs_of
from mdrl_scale.store import Bundle

WIDTH = 256
_MOST_TERMS = 16_384  # of each kind
_FEWEST_TEXTS = 2  # that have a term


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The hashes of the terms of one kind that are kept, and their inverse document frequencies."""

    hashes: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, terms: Hashes) -> "Vocabulary":
        counted = _counts(*terms, 1 << BITS)
        hashes, texts = np.unique(counted.indices, return_counts=True)
        kept = np.argsort(-texts, kind="stable")[:_MOST_TERMS]
        kept = kept[texts[kept] >= _FEWEST_TEXTS]
        return cls(hashes[kept], (1 + np.log(counted.shape[0] / texts[kept])).astype(np.float32))

    def weigh(self, terms: Hashes) -> tuple[sp.csr_array, np.ndarray]:
        """Return each text's TF-IDF weights, at length 1, and the share of its terms that count."""
        hashes, starts = terms
        columns = self._columns[hashes]
        kept_starts = np.append(0, np.cumsum(columns >= 0))[starts]
        found = _counts(columns[columns >= 0], kept_starts, len(self.hashes))
        found.data = (1 + np.log(found.data)) * self.weights[found.indices]
        found.data /= np.repeat(np.sqrt(found.power(2).sum(axis=1)), np.diff(found.indptr))
        return found, np.diff(kept_starts) / np.diff(starts).clip(1)

    @cached_property
    def _columns(self) -> np.ndarray:
        columns = np.full(1 << BITS, -1, np.int16)
        columns[self.hashes] = np.arange(len(self.hashes))
        return columns


@dataclass(frozen=True, eq=False)
class NGrams:
    """The vocabularies of words and of character n-grams, and the principal axes of both."""

    vocabularies: list[Vocabulary]
    axes: np.ndarray  # a line for each term. Half precision halves a stored model

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "NGrams | None":
        """Fit on distinct texts. Return None if they share too few terms to differ in them."""
        from sklearn.utils.extmath import randomized_svd

        terms = hash_terms(texts)
        vocabularies = [Vocabulary.fit(one) for one in terms]
        weights = _weigh(vocabularies, terms)[0]
        if min(weights.shape) < 2:
            return None
        axes = randomized_svd(weights, min(WIDTH, *weights.shape), n_iter=1, random_state=0)[2]
        return cls(vocabularies, np.ascontiguousarray(axes.T, np.float16))

    @property
    def width(self) -> int:
        return self.axes.shape[1]

    def embed(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return each text's unit vector, and the share of its terms that the vocabularies have.

        A text with none of them has a vector of zeros.
        """
        runs = (_weigh(self.vocabularies, hash_terms(run)) for run in runs_of(texts))
        parts = [(weights @ self._axes, known) for weights, known in runs]
        vectors, known = map(np.concatenate, zip(*parts, strict=True))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12), known

    def state(self) -> Bundle:
        plain = [{"hashes": one.hashes, "weights": one.weights} for one in self.vocabularies]
        return {"vocabularies": plain, "axes": self.axes}

    @classmethod
    def from_state(cls, state: Bundle) -> "NGrams":
        return cls([Vocabulary(**one) for one in state["vocabularies"]], state["axes"])

    @cached_property
    def _axes(self) -> np.ndarray:
        return self.axes.astype(np.float32)


def _weigh(
    vocabularies: list[Vocabulary], terms: Sequence[Hashes]
) -> tuple[sp.csr_array, np.ndarray]:
    pairs = [one.weigh(own) for one, own in zip(vocabularies, terms, strict=True)]
    weights, known = zip(*pairs, strict=True)
    return sp.hstack(weights, format="csr"), np.mean(known, axis=0)


def _counts(columns: np.ndarray, starts: np.ndarray, width: int) -> sp.csr_array:
    ones = np.ones(len(columns), np.float32)
    counts = sp.csr_array((ones, columns, starts), (len(starts) - 1, width), copy=True)
    counts.sum_duplicates()
    return counts
