"""Refuse, or warn, where a column that matters would be dropped or would give mostly zeros."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from mdrl_scale.data.table.columns import MOST_CATEGORIES
from mdrl_scale.data.table.identifiers import mostly_distinct
from mdrl_scale.errors import InputError, NoFeatures

SAMPLE_CELLS = 100
NAME_TEXT = "To learn from a column of text, name it in data.text."
_WORD = re.compile(r"""[^\s,;|:=\[\](){}'"]+""")
_NUMBER = re.compile(r"(?i)[+-]?(?:\d++\.?\d*|\.\d+)(?:e[+-]?\d+)?")
_BYTES_A_VALUE = 16  # for text with no spaces
_SMALL_CELL = 2.5  # values; a name, a UUID or a place on a map has fewer
_LONGEST_CODE = 8  # whole numbers; a telephone number has fewer


@dataclass(frozen=True)
class Bulk:
    """How many values a cell holds on average, to set against a table's count of columns."""

    values: float
    numbers: float

    @classmethod
    def of(cls, cells: Iterable[Any], share: float = 1.0) -> "Bulk":
        """Measure a sample of a column's cells. `share` of its rows have such a cell."""
        figures = [_figures(str(cell)[: 1 << 16]) for cell in cells] or [(0.0, 0.0)]
        return cls(*(share * np.mean(figures, axis=0)))

    @classmethod
    def of_counts(cls, counts: Counter[str], rows: int) -> "Bulk":
        sample = islice(counts, 0, None, max(1, len(counts) // SAMPLE_CELLS))
        return cls.of(sample, counts.total() / rows)


@dataclass(frozen=True)
class Loss:
    """A column of which the features hold little or nothing."""

    name: str
    named_in: str | None  # "features" or "categorical"
    bulk: Bulk
    fate: str  # completes "The column ..."
    covered: float = 0.0  # the share of its cells that become a feature
    distinct: bool = True  # few of its cells repeat


def category_loss(name: str, named_in: str | None, counts: Counter[str], rows: int) -> Loss | None:
    """Return what a category loses, or None if its commonest values recur and cover most rows."""
    covered = sum(count for _, count in counts.most_common(MOST_CATEGORIES)) / counts.total()
    if covered >= 1 / 2 and not mostly_distinct(counts):
        return None
    fate = f"has {len(counts):,} different values in {counts.total():,} rows"
    if covered < 1:
        fate += f", and the {MOST_CATEGORIES} that become features cover {covered:.1%} of the rows"
    bulk = Bulk.of_counts(counts, rows)
    return Loss(name, named_in, bulk, fate, covered, mostly_distinct(counts))


def judge(loss: Loss, others: int, origin: object) -> tuple[str, str] | None:
    """Refuse a loss, or return any warning and its advice. A row keeps `others` values."""
    subject, most = f"The column {loss.name!r} of {origin}", max(others, _SMALL_CELL)
    leave_out = "To go on without it, drop it or name it in data.ignore."
    long_tail = f"{subject} {loss.fate}.", f"Group its values into fewer categories. {leave_out}"
    if loss.named_in == "categorical":
        return long_tail
    if loss.bulk.numbers > most:
        raise InputError(
            f"{subject} holds most of the data, about {loss.bulk.numbers:,.0f} numbers a row, in a "
            "form that is not read. Store each cell as one list of equal length, such as "
            f"[0.5, 2], or give each number a column. {leave_out}"
        )
    wordy, thin = loss.bulk.values > _SMALL_CELL, loss.covered < 1 / 3
    if loss.named_in:
        unique = loss.distinct and (wordy or loss.covered < 1)
        useless = unique or (thin and (wordy or not others))
    else:
        useless = loss.covered > 0 and thin and wordy and not others
    if useless:
        force = " If its values are categories, name it in data.categorical." * (loss.covered > 0)
        refusal = InputError if others else NoFeatures
        raise refusal(f"{subject} {loss.fate}. {NAME_TEXT} {leave_out}{force}")
    if loss.bulk.values > most:
        return f"{subject} holds most of the data, but {loss.fate}.", f"{NAME_TEXT} {leave_out}"
    return long_tail if loss.named_in or not others else None


def _figures(text: str) -> tuple[float, float]:
    words = _WORD.findall(text)
    found = [word for word in words if _NUMBER.fullmatch(word)]
    if len(found) < _LONGEST_CODE:
        found = [word for word in found if "." in word]
    numeric = 3 * len(found) >= len(words)  # names may stand between the numbers
    return max(len(words), len(text.encode()) / _BYTES_A_VALUE), len(found) * numeric
