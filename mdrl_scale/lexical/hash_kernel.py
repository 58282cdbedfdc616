"""The compiled loop of `hash_terms`."""

import unicodedata

import numpy as np

from mdrl_scale.backend.jit import kernel

_SPACE, _LETTER, _SIGN = range(3)
_CHARACTERS = 4  # of an n-gram, in which a space marks each end of its word
_CAPITAL = 1  # stands for any word that starts with one


def kind_of(character: str) -> int:
    """Return whether a character parts words, is part of one, or is a word by itself."""
    if character.isspace():
        return _SPACE
    is_letter = unicodedata.category(character)[0] in "LMN"
    return _LETTER if is_letter and unicodedata.east_asian_width(character) != "W" else _SIGN


@kernel
def _mix(hashed: np.uint64, value: np.uint64) -> np.uint64:
    product = (hashed ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return product ^ (product >> np.uint64(29))


@kernel
def fill_hashes(
    codes: np.ndarray,
    starts: np.ndarray,
    lower: np.ndarray,
    kinds: np.ndarray,
    words: np.ndarray,
    grams: np.ndarray,
    bits: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `words` and `grams`, and return where each text's hashes start in them."""
    word_starts, gram_starts = np.zeros_like(starts), np.zeros_like(starts)
    word_count = gram_count = 0
    empty, drop = np.uint64(0), np.uint64(64 - bits)
    for text in range(len(starts) - 1):
        first, end, before = starts[text], starts[text + 1], _mix(empty, np.uint64(32))
        while first < end:
            kind, stop = kinds[codes[first]], first + 1
            while kind == _LETTER and stop < end and kinds[codes[stop]] == _LETTER:
                stop += 1
            if kind != _SPACE:
                word = empty
                for place in range(first, stop):
                    word = _mix(word, lower[codes[place]])
                words[word_count] = word >> drop
                words[word_count + 1] = _mix(before, word) >> drop
                word_count += 2
                if lower[codes[first]] != codes[first]:
                    words[word_count] = _mix(before, np.uint64(_CAPITAL)) >> drop
                    word_count += 1
                before = _mix(word, np.uint64(32))
                for left in range(first - 1, stop + 2 - _CHARACTERS):
                    gram = empty
                    for place in range(left, left + _CHARACTERS):
                        code = lower[codes[place]] if first <= place < stop else np.uint32(32)
                        gram = _mix(gram, code)
                    grams[gram_count] = gram >> drop
                    gram_count += 1
            first = stop
        word_starts[text + 1], gram_starts[text + 1] = word_count, gram_count
    return word_starts, gram_starts
