"""Drop notices: long passages that many texts share, such as a mail's legal footer.

A notice is known by the hashes of its *shingles*, the runs of six words in it. So a model stores
none of its words, and it is found whatever its line breaks, or the names and dates within it.
"""

import re
from collections.abc import Sequence

import numpy as np
import xxhash
from numpy.lib.stride_tricks import sliding_window_view

LEAST_CHARACTERS = 150  # of shared words in a text. Fewer do not hide its content
_WORD = re.compile(r"\w+")
_WORDS = 6
_MIXERS = np.array([xxhash.xxh3_64_intdigest(bytes(n)) | 1 for n in range(_WORDS)], np.uint64)
_LEAST_TEXTS, _LEAST_SHARE = 5, 0.05
_FIXED = 0.8  # of the texts with five of a shingle's words, the share that have the sixth


def shingles(text: str, words: int = _WORDS) -> np.ndarray:
    """Return a hash for each run of so many words, in order."""
    found = [xxhash.xxh3_64_intdigest(word.lower().encode()) for word in _WORD.findall(text)]
    if len(found) < words:
        return np.empty(0, np.uint64)
    return sliding_window_view(np.array(found, np.uint64), words) @ _MIXERS[:words]


def shared_shingles(texts: Sequence[str]) -> np.ndarray:
    """Return the sorted shingles of the notices in a sample of distinct texts."""
    least = max(_LEAST_TEXTS, _LEAST_SHARE * len(texts))
    texts = [text for text in texts if len(text) >= LEAST_CHARACTERS]
    runs = [shingles(text) for text in texts]
    shorter = _text_counts([shingles(text, _WORDS - 1) for text in texts])
    # A notice's last words and a common first word of the content must not pass for a notice.
    fixed = [
        own[(counts >= least) & (counts >= _FIXED * np.maximum(parts[:-1], parts[1:]))]
        for own, counts, parts in zip(runs, _text_counts(runs), shorter, strict=True)
    ]
    shared = np.unique(np.concatenate([np.empty(0, np.uint64), *fixed]))
    used = [own for text, own in zip(texts, fixed, strict=True) if _spans(text, shared)]
    return np.unique(np.concatenate([shared[:0], *used]))


def without_notices(text: str, notices: np.ndarray) -> str:
    """Return the text less its notices, or all of it if it has no other word."""
    spans = _spans(text, notices)
    if not spans:
        return text
    starts, stops = [0, *(stop for _, stop in spans)], [*(start for start, _ in spans), len(text)]
    rest = "".join(text[start:stop] for start, stop in zip(starts, stops, strict=True)).strip()
    return rest if any(map(str.isalpha, rest)) else text


def _spans(text: str, notices: np.ndarray) -> list[tuple[int, int]]:
    """Return where the words of notices lie in a text, each with the punctuation after it."""
    if len(text) < LEAST_CHARACTERS or not len(notices):
        return []
    found = np.isin(shingles(text), notices)
    if not found.any():
        return []
    shared = np.flatnonzero(np.convolve(found, np.ones(_WORDS, bool)))
    starts = np.array([*(word.start() for word in _WORD.finditer(text)), len(text)])
    if np.diff(starts)[shared].sum() < LEAST_CHARACTERS:
        return []
    return list(zip(starts[shared].tolist(), starts[shared + 1].tolist(), strict=True))


def _text_counts(runs: list[np.ndarray]) -> list[np.ndarray]:
    """Return, for each shingle of each text, the number of texts that have it."""
    distinct = np.concatenate([np.empty(0, np.uint64), *map(np.unique, runs)])
    values, counts = np.unique(distinct, return_counts=True)
    return [counts[values.searchsorted(own)] for own in runs]
