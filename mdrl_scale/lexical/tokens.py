"""Read a text by its tokens' vectors, as a backbone's first layer looks them up.

It costs no more than tokenising, and unlike n-grams it knows the words that a data set seldom has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.lexical.runs import runs_of

FIRST_TOKENS = 32
_COMPONENTS = 192


@dataclass(frozen=True, eq=False)
class TokenTable:
    """A backbone's tokenizer, and the centred vector of each token."""

    tokenizer: Any
    vectors: np.ndarray

    @classmethod
    def load(cls, folder: Path) -> "TokenTable | None":
        """Read them from a backbone's files, or return None if it has no such table."""
        from safetensors import safe_open
        from tokenizers import Tokenizer

        for path in sorted(folder.rglob("tokenizer.json"), key=lambda one: len(one.parts))[:1]:
            tokenizer = Tokenizer.from_file(str(path))
            tokenizer.no_padding()
            tokenizer.no_truncation()
            for weights in sorted(path.parent.glob("*.safetensors")):
                # Models name the table differently, but only it has a line for every token.
                with safe_open(weights, "pt") as file:
                    for name in sorted(file.keys()):
                        lines, *rest = file.get_slice(name).get_shape() or [0]
                        if len(rest) == 1 and 1 <= lines / tokenizer.get_vocab_size() < 1.1:
                            vectors = file.get_tensor(name).float().numpy()
                            return cls(tokenizer, vectors - vectors.mean(axis=0))
        return None

    def embed(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each text's unit mean vector, its first tokens, and how many it has.

        The tokens are lines of `reduced`.
        """
        sums, firsts, counts = map(
            np.concatenate, zip(*map(self._embed, runs_of(texts)), strict=True)
        )
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12), firsts, counts

    def reduced(self) -> np.ndarray:
        """Return a line of zeros for padding, and each token's principal components."""
        unit = self.vectors / np.linalg.norm(self.vectors, axis=1, keepdims=True).clip(1e-12)
        axes = np.linalg.eigh(unit.T @ unit)[1][:, -_COMPONENTS:]
        components = unit @ axes
        return np.pad(components / components.std(), ((1, 0), (0, 0)))

    def _embed(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        ids = [one.ids for one in found]
        starts = np.cumsum([0, *map(len, ids)])
        columns = np.fromiter(chain.from_iterable(ids), np.int32, starts[-1])
        shape = len(texts), len(self.vectors)
        counts = sp.csr_array((np.ones(len(columns), np.float32), columns, starts), shape)
        places = starts[:-1, None] + np.arange(FIRST_TOKENS)
        firsts = np.append(columns + 1, 0)[np.where(places < starts[1:, None], places, -1)]
        return counts @ self.vectors, firsts, np.diff(starts)
