"""Find the passages that many texts share, and tell the notices among them from content."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from mdrl_scale.backbone.notices import LEAST_BYTES, SHINGLE_WORDS, Words

_LEAST_TEXTS, _LEAST_SHARE = 5, 0.02
_FIXED = 0.8  # what so many of the texts with a passage have is part of that passage
_SENTENCE_BYTES, _SWAMPING_BYTES = 50, 300  # stock sentences hide the content once they add up
_WORDS_A_BIT = 1.5
_JUDGED_PASSAGES, _JUDGED_TEXTS = 200, 25


@dataclass(frozen=True, eq=False)
class Passage:
    shingles: np.ndarray
    rows: np.ndarray  # the texts that have it


class _Rest(NamedTuple):
    """A text, with what is left of it beside the shared passages."""

    words: Words
    shared: np.ndarray  # a mask of its words
    weights: np.ndarray  # of each word as content, which is 0 in a shared passage


def likely_notices(sample: Sequence[str]) -> list[Passage]:
    """Return the passages that these distinct texts share beside a content of their own.

    Other shared passages are the content, as in near copies and filled-in templates. The rarer one
    is, the more bits it tells of a text, and the more other words it takes to outweigh it.
    """
    texts = [Words(text) for text in sample if len(text.encode()) >= LEAST_BYTES]
    passages = _shared_passages(texts, max(_LEAST_TEXTS, _LEAST_SHARE * len(sample)))
    shared = shingles_of(passages)
    judged = sorted(passages, key=lambda one: -len(one.rows))[:_JUDGED_PASSAGES]
    rows = {row for one in judged for row in one.rows[:_JUDGED_TEXTS]}
    rests = {row: _rest(texts[row], shared) for row in rows}
    return [
        one
        for one in judged
        if _own_words([rests[row] for row in one.rows[:_JUDGED_TEXTS]])
        >= _WORDS_A_BIT * np.log2(len(sample) / len(one.rows))
    ]


def shingles_of(passages: Iterable[Passage]) -> np.ndarray:
    return _distinct([one.shingles for one in passages])


def _shared_passages(texts: list[Words], least: float) -> list[Passage]:
    """Return the passages of at least so many texts that are long enough to hide a content."""
    starts = _fixed_starts(texts, least)
    runs = [text.shingles()[own] for text, own in zip(texts, starts, strict=True)]
    shared = _distinct(runs)
    if not len(shared):
        return []
    runs = [shared.searchsorted(own) for own in runs]
    numbers = _passage_numbers(runs, len(shared))
    sizes = _sizes(texts, starts, [numbers[own] for own in runs], numbers.max() + 1)
    has = (sizes > 0).astype(float)
    holders = has.sum(0).clip(1)
    size = sizes.sum(0) / holders
    sentence = size >= _SENTENCE_BYTES
    stock = sizes @ sentence - sizes.max(1).toarray().ravel()  # beside a text's longest passage
    swamps = sentence & (has.T @ stock / holders >= _SWAMPING_BYTES)
    by_passage = has.tocsc()
    rows = np.split(by_passage.indices, by_passage.indptr[1:-1])
    long = np.flatnonzero(swamps | (size >= LEAST_BYTES))
    return [Passage(shared[numbers == number], rows[number]) for number in long]


def _fixed_starts(texts: list[Words], least: float) -> list[np.ndarray]:
    """Return where each text has a common shingle whose words seldom come apart."""
    whole = _text_counts([text.shingles() for text in texts])
    shorter = _text_counts([text.shingles(SHINGLE_WORDS - 1) for text in texts])
    # A notice's last words and a common first word of the content must not pass for a notice.
    return [
        np.flatnonzero((counts >= least) & (counts >= _FIXED * np.maximum(parts[:-1], parts[1:])))
        for counts, parts in zip(whole, shorter, strict=True)
    ]


def _passage_numbers(runs: list[np.ndarray], count: int) -> np.ndarray:
    """Return each shingle's passage. Two share one if the second nearly always comes next."""
    texts = _counted(runs)[1]
    pairs, together = _counted([own[:-1] * count + own[1:] for own in runs])
    first, second = np.divmod(pairs, count)
    joined = together >= _FIXED * np.maximum(texts[first], texts[second])
    links = coo_array((together[joined], (first[joined], second[joined])), (count, count))
    return connected_components(links, directed=False)[1]


def _sizes(
    texts: list[Words], starts: list[np.ndarray], numbers: list[np.ndarray], count: int
) -> csr_array:
    """Return the bytes that each text has of each passage, from its shingles' passages."""
    sizes, rows = [], np.repeat(np.arange(len(texts)), list(map(len, starts)))
    for text, own in zip(texts, starts, strict=True):
        if len(own):  # a shingle's words count as far as the next shingle
            stops = np.minimum(own + SHINGLE_WORDS, np.append(own[1:], len(text.hashes)))
            before = np.append(0, np.cumsum(text.sizes))
            sizes.append(before[stops] - before[own])
    return csr_array((np.concatenate(sizes), (rows, np.concatenate(numbers))), (len(texts), count))


def _rest(text: Words, shingles: np.ndarray) -> _Rest:
    """Weigh each word as content. Numbers and names weigh less, as they fill templates."""
    shared = text.within(shingles)
    weights = [w.isalpha() * (0.5 if len(w) == 1 or w[0].isupper() else 1) for w in text.written]
    return _Rest(text, shared, np.where(shared, 0, weights))


def _own_words(rests: list[_Rest]) -> float:
    """Return how many words a typical text has in its best stretch between shared passages."""
    # Shingles miss the words of a passage that lie between two blanks, or between two slips.
    words = _usual([text.shingles(1)[~shared] for text, shared, _ in rests])
    pairs, most = _usual([text.shingles(2) for text, _, _ in rests]), []
    for text, shared, weights in rests:
        usual = text.within(words, 1) | text.within(pairs, 2)
        most.append(np.bincount(np.cumsum(shared), weights * ~usual).max())
    return float(np.median(most))


def _usual(runs: list[np.ndarray]) -> np.ndarray:
    """Return the hashes that nearly every text has."""
    values, counts = _counted(runs)
    return values[counts >= _FIXED * len(runs)]


def _text_counts(runs: list[np.ndarray]) -> list[np.ndarray]:
    """Return, for each shingle of each text, the number of texts that have it."""
    values, counts = _counted(runs)
    return [counts[values.searchsorted(own)] for own in runs]


def _counted(runs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted values in the texts' runs, and the number of texts that have each."""
    distinct = [np.unique(own) for own in runs] or [np.empty(0)]
    return np.unique(np.concatenate(distinct), return_counts=True)


def _distinct(runs: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, np.uint64), *runs]))
