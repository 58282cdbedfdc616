"""Find which marks part the tags in a column's cells, from how the pieces recur."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

from mdrl_scale.data.formats.lists import SEPARATORS, separator_of, split_at

_PUNCTUATION = (*SEPARATORS, "；", "，", "\n")
# Names often hold the marks that are no punctuation.
_MARKS = (*_PUNCTUATION, "、", "\t", "+", "/", "\\", ":", "&", " - ", " and ", " ")
_NAMED = {"space": " ", "tab": "\t"}
_BRACKETED = re.compile(r"(<[^<>]+>)+")  # as Stack Exchange writes tags


class Unclear(Exception):
    """A mark may or may not part tags. The `args` are the place of a cell with it, and the mark."""


def split_cells(
    cells: Sequence[str | list[str]],
    known: Collection[Any],
    key: Callable[[str], Any],
    separator: str | None = None,
    *,
    typed: bool = False,
) -> list[list[str]]:
    """Return the tags of each distinct cell. A list has come apart already.

    `known` has the `key` of each earlier label, and those stay whole. Answers that are `typed`
    into a review may use any of the usual marks, whatever the `separator` of the data.
    """
    whole = {*known, *(key(tag) for cell in cells if isinstance(cell, list) for tag in cell)}
    tags = [cell if isinstance(cell, list) else [cell] for cell in cells]
    if any("><" in cell for cell in cells):
        tags = [cell if isinstance(cell, list) else _unbracketed(cell) for cell in cells]

    def pieces(mark: str) -> dict[str, list[str]]:
        loose = (tag for one in tags for tag in one if mark in tag and key(tag) not in whole)
        return {tag: split_at(tag, mark) for tag in loose}

    def split(parts: dict[str, list[str]]) -> None:
        if parts:
            tags[:] = [[piece for tag in one for piece in parts.get(tag, [tag])] for one in tags]

    if separator and not typed:
        split(pieces(_NAMED.get(separator, separator)))
        for mark in ";|," if known else "":  # a later file may part earlier labels its own way
            joined = pieces(mark).items()
            split({tag: parts for tag, parts in joined if {*map(key, parts)} <= {*known}})
        return tags
    first = separator_of([tag for one in tags for tag in one if key(tag) not in whole])
    split(pieces(first))
    for mark in _MARKS:
        if several := {tag: parts for tag, parts in pieces(mark).items() if len(parts) > 1}:
            others = {tag for one in tags for tag in one if tag not in several}
            alone = {*known, *map(key, others)}  # the tags that occur without this mark
            is_certain = typed and mark in ";|,"
            chosen = several if is_certain else _tags_to_split(several, mark, tags, alone, key)
            if chosen is None and not typed:
                raise Unclear(_clearest_doubt(several, tags, alone, key), mark)
            split(chosen or {})
    return tags


def _unbracketed(cell: str) -> list[str]:
    text = cell.strip()
    return text[1:-1].split("><") if _BRACKETED.fullmatch(text) else [cell]


def _tags_to_split(
    joined: dict[str, list[str]],
    mark: str,
    tags: list[list[str]],
    alone: set[Any],
    key: Callable[[str], Any],
) -> dict[str, list[str]] | None:
    """Return those of the `joined` tags that are several, or None if the cells leave it open.

    `alone` has the keys of the tags that occur without the mark.
    """
    keys = {tag: list(map(key, parts)) for tag, parts in joined.items()}
    explained = {tag: joined[tag] for tag in joined if alone.issuperset(keys[tag])}
    # In "Doe, Jo;Roe, Al" the comma stands beside the separator, so it is part of the names.
    beside = {tag for one in tags if len(one) > 1 for tag in one if tag in joined}
    holding = sum(not joined.keys().isdisjoint(one) for one in tags)
    is_punctuation = mark in _PUNCTUATION
    parted = sum(len(one) > 1 for one in tags)
    if beside and not is_punctuation:
        return {}
    if holding > parted:  # it would be the column's main separator
        uses = Counter([*alone, *(piece for pieces in keys.values() for piece in set(pieces))])
        counts = [uses[piece] for pieces in keys.values() for piece in pieces]
        recur = 2 * sum(count > 1 for count in counts) > len(counts)
        # The words of names recur too, so that alone outweighs no separator that is in use.
        is_rival = not parted or (mark in ";|," and 2 * len(beside) < len(joined))
        is_usual = is_rival and len(joined) > 2
        if 2 * len(explained) > len(joined) or (is_usual and recur and is_punctuation):
            if parted and not is_punctuation:
                return None  # "Action & Adventure" may be a tag beside its two words
            return {tag: parts for tag, parts in joined.items() if tag not in beside} | explained
        if is_usual and (recur or is_punctuation):
            return None
    if not is_punctuation:
        return {}
    rest = joined.keys() - explained.keys() - beside
    is_open = not beside - explained.keys() and any(alone.intersection(keys[tag]) for tag in rest)
    return None if is_open else explained


def _clearest_doubt(
    joined: dict[str, list[str]], tags: list[list[str]], alone: set[Any], key: Callable[[str], Any]
) -> int:
    """Return the place of the cell that shows the doubt best: only some of its pieces are tags."""
    worst = max(joined, key=lambda tag: len({key(piece) in alone for piece in joined[tag]}))
    return next(place for place, one in enumerate(tags) if worst in one)
