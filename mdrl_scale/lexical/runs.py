"""Cut a list of texts into runs that fit in memory while they are split into terms."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

_CHARACTERS = 2_000_000


def runs_of(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield the texts in order, in at least one run."""
    numbers = np.cumsum([len(text) for text in texts], dtype=np.int64) // _CHARACTERS
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(numbers)) + 1, len(texts)]):
        yield texts[start:stop]
