"""Find the columns and the words that set a cluster's rows apart from all rows."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from mdrl_scale.backbone.markup import without_markup
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import blocks
from mdrl_scale.store import Bundle

_COLUMNS, _WORDS = 4, 8
_LEAST_DEVIATIONS = 0.3
_LEAST_LIFT = 1.5  # how many times as common a word must be in the cluster
_NO_LETTER = re.compile(r"[^\w\s]")
_CONTRACTION = re.compile(r"\b\w+n['’]t\b|['’](?:s|m|d|re|ve|ll)\b")
_SHORTEST, _LONGEST = 2, 30  # characters of a word
_MOST_SPREAD, _NEARLY_AS_COMMON = 1 / 3, 0.25  # shares of the other clusters, and of p
_CHARACTERS = 2000  # of a text
# scikit-learn's list lacks a few auxiliaries, and has some words that can be a text's subject.
_SUBJECTS = "amount bill bottom call empty fire front full interest move name side system top"
_STOP_WORDS = (ENGLISH_STOP_WORDS | {"did", "does", "doing", "having", "just"}).difference(
    _SUBJECTS.split()
)


def telling_columns(
    data: Dataset, members: list[np.ndarray], usual: np.ndarray
) -> list[list[Bundle]]:
    """Describe, for each group of `members`, the features that differ most from `usual` rows'."""
    featuriser = data.featuriser
    if not (width := featuriser.table_width):
        return [[] for _ in members]
    categories, features = np.zeros(width, bool), featuriser.table_features
    for column in featuriser.table_columns:
        categories[features[column.name]] = column.kind == "category"
    overall, spread = _moments(data, usual, width)

    def describe(feature: int, mean: float, deviations: float) -> Bundle:
        name, here = featuriser.describe(feature, float(f"{mean:.4g}"))
        everywhere = featuriser.describe(feature, float(f"{overall[feature]:.4g}"))[1]
        if categories[feature]:
            here, everywhere = f"{mean:.0%}", f"{overall[feature]:.0%}"
        return {"column": name, "mean": here, "overall": everywhere, "deviations": deviations}

    found = []
    for rows in members:
        means = _moments(data, rows, width)[0]
        gaps = np.divide(means - overall, spread, np.zeros(width), where=spread > 0)
        # The categories that a cluster lacks follow from the one that it has.
        sizes = np.where(categories, gaps, np.abs(gaps))
        best = [f for f in np.argsort(-sizes)[:_COLUMNS].tolist() if sizes[f] >= _LEAST_DEVIATIONS]
        found.append([describe(f, float(means[f]), float(gaps[f])) for f in best])
    return found


def telling_words(data: Dataset, members: list[np.ndarray], usual: np.ndarray) -> list[list[str]]:
    """Return, for each group of `members`, the words with the highest p log(p / q).

    p is the share of its rows that have the word, and q the share of the `usual` rows. A word
    that many other groups use nearly as much tells nothing, which in any language is true of
    most function words. The English ones are known by name too.
    """
    rows = np.unique(np.concatenate([usual, *members]))
    columns = [one.take(rows) for one in data.content if one.kind == "text"]
    if not columns:
        return [[] for _ in members]

    def counts(some: np.ndarray) -> Counter[str]:
        cells = ([column[place] for column in columns] for place in np.searchsorted(rows, some))
        return Counter(word for row in cells for word in _words(row))

    everywhere, within = counts(usual), [counts(own) for own in members]
    shares = defaultdict(list)  # of each word, in the groups that have it
    for own, words in zip(members, within, strict=True):
        for word, count in words.items():
            shares[word].append(count / len(own))

    def is_spread(word: str, share: float) -> bool:
        others = sum(one >= _NEARLY_AS_COMMON * share for one in shares[word]) - 1
        return others > max(_MOST_SPREAD * (len(members) - 1), len(members) > 2)

    found = []
    for own, words in zip(members, within, strict=True):
        scores = {}
        for word, count in words.items():
            share = count / len(own)
            lift = share * len(usual) / max(everywhere[word], 1)
            if count >= min(2, len(own)) and lift >= _LEAST_LIFT:
                scores[word] = share * math.log(lift)
        best = sorted(scores, key=lambda word: (-scores[word], word))
        telling = (word for word in best if not is_spread(word, words[word] / len(own)))
        found.append(list(islice(telling, _WORDS)))
    return found


def _words(cells: Iterable[object]) -> set[str]:
    def space_unless_mark(found: re.Match[str]) -> str:
        """Keep the vowel signs of scripts such as Devanagari, which are no letters to `re`."""
        return found[0] if unicodedata.category(found[0]).startswith("M") else " "

    texts = (without_markup(cell)[:_CHARACTERS] for cell in cells if isinstance(cell, str))
    text = " ".join(texts).lower()
    words = _NO_LETTER.sub(space_unless_mark, _CONTRACTION.sub("", text)).split()
    return {word for word in words if _SHORTEST <= len(word) <= _LONGEST} - _STOP_WORDS


def _moments(data: Dataset, rows: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the deviation of the first `width` features."""
    if data.sparse is not None:
        block = data.sparse[rows].astype(np.float64)
        sums, squares = (np.asarray(one.sum(axis=0)).ravel() for one in (block, block.power(2)))
    else:
        sums, squares = np.zeros((2, width))
        for span in blocks(slice(0, len(rows)), 2 * data.features.shape[1]):
            block = data.features[rows[span]][:, :width].astype(np.float64)
            sums, squares = sums + block.sum(axis=0), squares + np.square(block).sum(axis=0)
    means = sums / len(rows)
    variances = squares / len(rows) - means**2
    return means, np.sqrt(np.where(variances > 1e-12 * means**2, variances, 0))
