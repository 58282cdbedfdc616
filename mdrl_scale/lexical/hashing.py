"""Cut texts into words and character n-grams, and hash those. It keeps no text."""

from collections.abc import Sequence

import numpy as np

BITS = 22

Hashes = tuple[np.ndarray, np.ndarray]  # those of all texts, and where each text's start


def hash_terms(texts: Sequence[str]) -> tuple[Hashes, Hashes]:
    """Return the hashes of the words and their pairs, and those of the character n-grams.

    Case is ignored, but a capital is one more term together with the word before it. A sign, and
    a character of Chinese, Japanese or Korean, is a word by itself.
    """
    from mdrl_scale.lexical.hash_kernel import fill_hashes, kind_of  # numba is slow to import

    codes = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
    seen = np.flatnonzero(np.bincount(codes, minlength=1))
    lower, kinds = np.zeros((2, codes.max(initial=0) + 1), np.uint32)
    lower[seen] = [ord(chr(code).lower()[0]) for code in seen]
    kinds[seen] = [kind_of(chr(code)) for code in seen]
    words, grams = np.empty(3 * len(codes), np.int32), np.empty(len(codes), np.int32)
    starts = np.cumsum([0, *map(len, texts)])
    word_starts, gram_starts = fill_hashes(codes, starts, lower, kinds, words, grams, BITS)
    return (words[: word_starts[-1]], word_starts), (grams[: gram_starts[-1]], gram_starts)
