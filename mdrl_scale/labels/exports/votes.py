"""Settle one label for a row from the answers that its annotators gave."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from mdrl_scale.data.formats.batch import Place
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.spellings import as_number
from mdrl_scale.text import listed


class Vote(NamedTuple):
    """One answer of one annotator."""

    chosen: tuple[str, ...]
    offered: tuple[str, ...] | None = None  # the labels that it speaks of; None is all of them

    @property
    def rejected(self) -> str | None:
        """The label that was offered alone and not taken, if there is one."""
        offered = self.offered or ()
        return offered[0] if len(offered) == 1 and not self.chosen else None


Settled = tuple[list[str | None], int]  # each row's label as text, and the count of rows in doubt


def settle_classes(rows: Sequence[list[Vote]], place: Place) -> Settled:
    return _settle_one(rows, place, _class)


def settle_numbers(rows: Sequence[list[Vote]], place: Place) -> Settled:
    return _settle_one(rows, place, _number)


def _settle_one(
    rows: Sequence[list[Vote]], place: Place, choose: Callable[[list[Vote]], str | None]
) -> Settled:
    """Settle one label a row, and refuse a vote for several."""
    names = _names(rows)
    for row, votes in enumerate(rows):
        if several := next((vote.chosen for vote in votes if len(vote.chosen) > 1), None):
            raise InputError(
                f"{place(row)} has several labels, {listed(several)}. Keep one, or set "
                "data.target=multilabel."
            )
    if len(names) == 1:  # one question of yes or no
        other = Vote((f"not {names[0]}",))
        rows = [[other if vote.rejected else vote for vote in votes] for votes in rows]
    cells = list(map(choose, rows))
    chose = (any(vote.chosen for vote in votes) for votes in rows)
    return cells, sum(cell is None and some for cell, some in zip(cells, chose, strict=True))


def _names(rows: Sequence[list[Vote]]) -> list[str]:
    return sorted({name for votes in rows for one in votes for name in one.offered or one.chosen})


def _class(votes: list[Vote]) -> str | None:
    """Return the commonest class that nobody rejected, unless another is as common."""
    rejected = {vote.rejected for vote in votes}
    counts = Counter(name for vote in votes for name in vote.chosen if name not in rejected)
    top = counts.most_common(2)
    return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None


def _number(votes: list[Vote]) -> str | None:
    """Return the median, or else a text that is no number, which the reader of numbers names."""
    texts = [text for vote in votes for text in vote.chosen]
    words = [text for text in texts if isinstance(as_number(text), str)]
    if words:
        return words[0]
    return str(median(map(as_number, texts))) if texts else None


def settle_tags(rows: Sequence[list[Vote]], place: Place) -> Settled:
    """Decide each tag of each row by the majority of those who were asked about it."""
    names = _names(rows)
    answers = [{name: _answer(votes, name) for name in names} if votes else {} for votes in rows]
    doubts = sum(
        any(own[name] is None for vote in votes for name in vote.chosen)
        for votes, own in zip(rows, answers, strict=True)
    )
    # A list would say no to the labels that nobody was asked about.
    by_label = any(vote.offered for votes in rows for vote in votes) or doubts
    cells = [own if by_label else [name for name in own if own[name]] for own in answers]
    pairs = zip(cells, rows, strict=True)
    texts = [json.dumps(cell, ensure_ascii=False) if votes else None for cell, votes in pairs]
    return texts, doubts


def _answer(votes: list[Vote], name: str) -> int | None:
    """Return 1 or 0 as the votes accept or reject a tag, or None if they leave it open."""
    asked = [vote for vote in votes if vote.offered is None or name in vote.offered]
    lead = sum(1 if name in vote.chosen else -1 for vote in asked)
    if lead > 0 and all(vote.rejected != name for vote in asked):
        return 1
    return 0 if lead < 0 else None
