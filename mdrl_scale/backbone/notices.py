"""Drop notices: long passages that many texts share, such as a mail's legal footer.

A notice is known by the hashes of its *shingles*, the runs of six words in it. So a model stores
none of its words, and it is found whatever its line breaks, or the names and dates within it.
"""

import re
from functools import cached_property

import numpy as np
import xxhash
from numpy.lib.stride_tricks import sliding_window_view

LEAST_BYTES = 100  # of a notice in UTF-8, which suits any script. Fewer do not hide the content
SHINGLE_WORDS = 6
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so each letter counts as a word.
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+|\w")
_MIXERS = np.array(
    [xxhash.xxh3_64_intdigest(bytes(n)) | 1 for n in range(SHINGLE_WORDS)], np.uint64
)


class Words:
    """The words of a text, with their hashes."""

    def __init__(self, text: str) -> None:
        self.text = text
        found = (xxhash.xxh3_64_intdigest(word.lower().encode()) for word in self.written)
        self.hashes = np.fromiter(found, np.uint64)

    @property
    def written(self) -> list[str]:
        return _WORD.findall(self.text)

    @cached_property
    def starts(self) -> np.ndarray:
        """The offset at which each word starts, followed by that of the text's end."""
        return np.array([*(word.start() for word in _WORD.finditer(self.text)), len(self.text)])

    @cached_property
    def sizes(self) -> np.ndarray:
        """The bytes of each word, with the spaces and punctuation after it."""
        spans = zip(self.starts[:-1].tolist(), self.starts[1:].tolist(), strict=True)
        return np.array([len(self.text[start:stop].encode()) for start, stop in spans])

    def shingles(self, words: int = SHINGLE_WORDS) -> np.ndarray:
        """Return a hash for each run of so many words, in order."""
        if len(self.hashes) < words:
            return np.empty(0, np.uint64)
        return sliding_window_view(self.hashes, words) @ _MIXERS[:words]

    def within(self, shingles: np.ndarray, words: int = SHINGLE_WORDS) -> np.ndarray:
        """Return a mask of the words that are part of one of these sorted shingles."""
        own = self.shingles(words)
        found = shingles.searchsorted(own, "right") > shingles.searchsorted(own)
        if not found.any():
            return np.zeros(len(self.hashes), bool)
        return np.convolve(found, np.ones(words, bool))


def without_notices(text: str, notices: np.ndarray) -> str:
    """Return the text less its notices, or all of it if it has no other word."""
    if not len(notices) or len(text.encode()) < LEAST_BYTES:
        return text
    words = Words(text)
    shared = np.flatnonzero(words.within(notices))
    if not len(shared) or words.sizes[shared].sum() < LEAST_BYTES:
        return text
    starts, stops = [0, *words.starts[shared + 1]], [*words.starts[shared], len(text)]
    rest = "".join(text[start:stop] for start, stop in zip(starts, stops, strict=True)).strip()
    return rest if any(map(str.isalpha, rest)) else text
