"""Give each text the mean of its tokens' vectors, as a backbone's first layer looks them up.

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

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each text, or zeros if it has no token."""
        sums = np.vstack([self._counts(run) @ self.vectors for run in runs_of(texts)])
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)

    def _counts(self, texts: Sequence[str]) -> sp.csr_array:
        found = self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        ids = [one.ids for one in found]
        starts = np.cumsum([0, *map(len, ids)])
        columns = np.fromiter(chain.from_iterable(ids), np.int32, starts[-1])
        shape = len(texts), len(self.vectors)
        return sp.csr_array((np.ones(len(columns), np.float32), columns, starts), shape)
