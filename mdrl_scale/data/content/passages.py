"""Find the passages that many texts share, and tell the notices among them from content."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from mdrl_scale.backbone.notices import LEAST_BYTES, SHINGLE_WORDS, Words

_LEAST_TEXTS, _LEAST_SHARE = 5, 0.02
_FIXED = 0.8  # what so many of the texts with a passage have is part of that passage
_SENTENCE_BYTES, _SWAMPING_BYTES = 50, 300  # stock sentences hide the content once they add up
_WORDS_A_BIT = 1.5
_JUDGED_TEXTS = 25


@dataclass(frozen=True, eq=False)
class Passage:
    shingles: np.ndarray
    texts: list[Words]  # some of those that have it
    share: float  # of the texts that have it


def shared_passages(sample: Sequence[str]) -> list[Passage]:
    """Return the passages that could hide the content of these distinct texts."""
    least = max(_LEAST_TEXTS, _LEAST_SHARE * len(sample))
    texts = [Words(text) for text in sample if len(text.encode()) >= LEAST_BYTES]
    runs = _fixed_shingles(texts, least)
    shared = _distinct(runs)
    if not len(shared):
        return []
    runs = [shared.searchsorted(own) for own in runs]
    numbers = _passage_numbers(runs, len(shared))
    holders = _presence([numbers[own] for own in runs], numbers.max() + 1).T.tocsr()
    passages = []
    for number, rows in enumerate(np.split(holders.indices, holders.indptr[1:-1])):
        some = [texts[row] for row in rows[:_JUDGED_TEXTS]]
        passages.append(Passage(shared[numbers == number], some, len(rows) / len(sample)))
    sizes = {one: _bytes_within(one.shingles, one.texts) for one in passages}
    short = [one for one in passages if _SENTENCE_BYTES <= sizes[one] < LEAST_BYTES]
    stock = shingles_of(short)
    swamping = [one for one in short if _bytes_within(stock, one.texts) >= _SWAMPING_BYTES]
    return [one for one in passages if sizes[one] >= LEAST_BYTES] + swamping


def beside_content(passages: Sequence[Passage]) -> list[Passage]:
    """Return those passages beside which the texts have a content of their own.

    The others are the content, as in near copies and filled-in templates. The rarer a passage is,
    the more bits it tells of a text, and the more other words it takes to outweigh it.
    """
    shared = shingles_of(passages)
    return [
        one
        for one in passages
        if _own_words(one.texts, shared) >= -_WORDS_A_BIT * np.log2(one.share)
    ]


def shingles_of(passages: Iterable[Passage]) -> np.ndarray:
    return _distinct([one.shingles for one in passages])


def _own_words(texts: list[Words], skipped: np.ndarray) -> float:
    """Return how many words a typical text has in its best stretch between skipped shingles."""
    masks, most = [text.within(skipped) for text in texts], []
    # Shingles miss the words of a passage that lie between two blanks, or between two slips.
    words = _usual([text.hashes[~mask] for text, mask in zip(texts, masks, strict=True)])
    pairs = _usual([text.shingles(2) for text in texts])
    for text, mask in zip(texts, masks, strict=True):
        own = np.flatnonzero(~(mask | np.isin(text.hashes, words) | text.within(pairs, 2)))
        written = text.written
        weights = [_weight(written[place]) for place in own]
        most.append(np.bincount(np.cumsum(mask)[own], weights, minlength=1).max())
    return float(np.median(most))


def _usual(runs: list[np.ndarray]) -> np.ndarray:
    """Return the hashes that nearly every text has."""
    values, counts = np.unique(np.concatenate(list(map(np.unique, runs))), return_counts=True)
    return values[counts >= _FIXED * len(runs)]


def _weight(word: str) -> float:
    """Return less for what fills the blanks of a template: a number, or perhaps a name."""
    return word.isalpha() * (0.5 if len(word) == 1 or word[0].isupper() else 1.0)


def _fixed_shingles(texts: list[Words], least: float) -> list[np.ndarray]:
    """Return each text's shingles that are common, and whose words seldom come apart."""
    runs = [text.shingles() for text in texts]
    shorter = _text_counts([text.shingles(SHINGLE_WORDS - 1) for text in texts])
    # A notice's last words and a common first word of the content must not pass for a notice.
    return [
        own[(counts >= least) & (counts >= _FIXED * np.maximum(parts[:-1], parts[1:]))]
        for own, counts, parts in zip(runs, _text_counts(runs), shorter, strict=True)
    ]


def _passage_numbers(runs: list[np.ndarray], count: int) -> np.ndarray:
    """Return each shingle's passage. Two share one if the second nearly always comes next."""
    texts = _presence(runs, count).sum(0)
    pairs = np.concatenate([np.unique(own[:-1] * count + own[1:]) for own in runs])
    pairs, together = np.unique(pairs, return_counts=True)
    first, second = np.divmod(pairs, count)
    joined = together >= _FIXED * np.maximum(texts[first], texts[second])
    links = coo_array((together[joined], (first[joined], second[joined])), (count, count))
    return connected_components(links, directed=False)[1]


def _presence(runs: list[np.ndarray], count: int) -> csr_array:
    """Return a row for each text, with a one for each of the numbers in its run."""
    distinct = [np.unique(own) for own in runs]
    ends = np.cumsum([0, *map(len, distinct)])
    return csr_array((np.ones(ends[-1]), np.concatenate(distinct), ends), (len(runs), count))


def _bytes_within(shingles: np.ndarray, texts: list[Words]) -> float:
    return float(np.median([text.sizes[text.within(shingles)].sum() for text in texts]))


def _text_counts(runs: list[np.ndarray]) -> list[np.ndarray]:
    """Return, for each shingle of each text, the number of texts that have it."""
    distinct = np.concatenate([np.empty(0, np.uint64), *map(np.unique, runs)])
    values, counts = np.unique(distinct, return_counts=True)
    return [counts[values.searchsorted(own)] for own in runs]


def _distinct(runs: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, np.uint64), *runs]))
