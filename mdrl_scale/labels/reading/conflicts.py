"""Settle the rows that several files answer, and measure how far those files agree.

A correction replaces what was said before it. Other answers stand side by side, and where they
differ, only a strict majority gives a label. A class is one cell, and each tag is a cell.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from mdrl_scale.labels.reading.raw import RawLabels

UNLISTED = -2  # in each cell of an answer that is outside the list of classes
CORRECTIONS = ("suspect_label", "unlisted_label", "conflict")
_SETTLING = len(CORRECTIONS)  # the number of "conflict"


@dataclass(frozen=True, eq=False)
class Answered:
    """What one column or file says."""

    given: RawLabels
    lines: np.ndarray  # the cells of each distinct value, -1 where open. A last line is for blanks

    @cached_property
    def entries(self) -> np.ndarray:
        """The entries that say anything."""
        return np.flatnonzero((self.lines != -1).any(axis=1)[self.given.index])

    @cached_property
    def rows(self) -> np.ndarray:
        return self.given.rows_of(self.entries)

    @cached_property
    def corrections(self) -> np.ndarray:
        """For each entry, 0 or else the number of its reason in `CORRECTIONS`, from 1."""
        numbers = np.zeros(len(self.given.index), np.int8)
        for number, reason in enumerate(CORRECTIONS if self.given.reasons is not None else (), 1):
            numbers[self.given.reasons == reason] = number
        return numbers

    def entries_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the entry that answers each of the ascending `rows`, or -1."""
        if self.given.rows is None:
            return rows
        found, wanted = np.full(len(rows), -1), np.isin(self.rows, rows)
        found[np.searchsorted(rows, self.rows[wanted])] = self.entries[wanted]
        return found

    def cells(self, entries: np.ndarray) -> np.ndarray:
        return self.lines[np.where(entries >= 0, self.given.index[entries], -1)]

    def is_replaced_by(self, later: "Answered") -> bool:
        """Tell whether all of `later` corrects this, whatever the reasons of its lines.

        A file with no ids stands for the data's own column, which an array cannot have.
        """
        own, other = self.given, later.given
        return own.author in (None, other.author) or (own.rows is None and other.rows is not None)


@dataclass
class Settled:
    """The findings that go into `Answers`, and notes on the labels that were corrected."""

    conflicts: dict[int, dict[str, str]] = field(default_factory=dict)
    unlisted: dict[int, str] = field(default_factory=dict)
    agreement: list[dict] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def warnings(self) -> list[tuple[str, str]]:
        """A message on the conflicts with its advice, if there are any."""
        if not (files := [*dict.fromkeys(chain.from_iterable(self.conflicts.values()))]):
            return []
        others = files[1] if len(files) == 2 else f"{len(files) - 1:,} other files"
        return [
            (
                f"{files[0]} and {others} differ on {len(self.conflicts):,} of their rows. Only a "
                "majority gives a label there.",
                "Answer those in the review. If a later file corrects the others, give it a column "
                "`reason` that says `correction`.",
            )
        ]


def settle(
    table: np.ndarray, sources: Sequence[Answered], spell: Callable[[Answered, int], str]
) -> Settled:
    """Mend `table`, which has each cell's last answer, where answers differ or are unlisted.

    `spell` gives the text of a source's entry.
    """
    if len(sources) < 2 and not any((one.lines == UNLISTED).any() for one in sources):
        return Settled()
    found = Settled(agreement=_agreement(sources))
    doubted = np.zeros(len(table), bool)
    for one in sources:
        doubted[one.rows[_in_doubt(one.cells(one.entries), table[one.rows]).any(axis=1)]] = True
    if not len(rows := np.flatnonzero(doubted)):
        return found
    entries = [one.entries_of(rows) for one in sources]
    said = np.stack([one.cells(own) for one, own in zip(sources, entries, strict=True)])
    stands = _standing(sources, entries, said, found.notes)
    valid = stands & (said >= 0)
    backers = np.stack([(valid & (said == own)).sum(axis=0, dtype=np.int32) for own in said])
    voters = valid.sum(axis=0)
    winner = np.where(valid & (2 * backers > voters), said, -1).max(axis=0)
    table[rows] = np.where(_in_doubt(said, table[rows]).any(axis=0), winner, table[rows])

    def texts(mask: np.ndarray, place: int) -> dict[str, str]:
        return {
            sources[number].given.file: spell(sources[number], entries[number][place])
            for number in np.flatnonzero(mask[:, place].any(axis=1)).tolist()
        }

    for place in np.flatnonzero((valid & (backers < voters)).any(axis=(0, 2))).tolist():
        found.conflicts[int(rows[place])] = texts(valid, place)
    for place in np.flatnonzero(~valid.any(axis=(0, 2))).tolist():
        found.unlisted[int(rows[place])] = [*texts(stands, place).values()][-1]
    return found


def _in_doubt(cells: np.ndarray, last: np.ndarray) -> np.ndarray:
    return (cells == UNLISTED) | ((cells >= 0) & (last >= 0) & (cells != last))


def _standing(
    sources: Sequence[Answered], entries: list[np.ndarray], said: np.ndarray, notes: list[str]
) -> np.ndarray:
    """Return a mask of the cells of `said`, by source and row, that no correction replaces."""
    stands = said != -1
    reasons = [
        np.where(own >= 0, one.corrections[own], 0)
        for one, own in zip(sources, entries, strict=True)
    ]
    for later, (source, reason) in enumerate(zip(sources, reasons, strict=True)):
        speaks, changed = said[later] != -1, np.zeros(said.shape[1], bool)
        for earlier in range(later):
            # Two people who answer one question about a label do not correct each other.
            corrects = (reason > 0) & (reason != reasons[earlier]) | (reason == _SETTLING)
            corrects |= sources[earlier].is_replaced_by(source)
            replaced = stands[earlier] & speaks & corrects[:, None]
            changed |= (replaced & (said[earlier] != said[later])).any(axis=1)
            stands[earlier] &= ~replaced
            is_final = (reasons[earlier] == _SETTLING)[:, None] & (said[earlier] >= 0)
            stands[later] &= ~(stands[earlier] & is_final)
        if count := int(changed.sum()):
            notes.append(f"{source.given.origin} changed {count:,} earlier labels.")
    return stands


def _agreement(sources: Sequence[Answered]) -> list[dict]:
    """Compare each pair of files on the rows that both answer, where neither corrects the other."""
    found = []
    for one, other in combinations(sources, 2):
        if one.is_replaced_by(other):
            continue
        _, here, there = np.intersect1d(one.rows, other.rows, return_indices=True)
        here, there = one.entries[here], other.entries[there]
        first, second = one.cells(here), other.cells(there)
        are_peers = one.corrections[here] == other.corrections[there]
        both = (first >= 0) & (second >= 0) & are_peers[:, None]
        if rows := int(both.any(axis=1).sum()):
            differing = int((both & (first != second)).any(axis=1).sum())
            found.append(
                {
                    "files": [one.given.file, other.given.file],
                    "rows": rows,
                    "agreement": 1 - differing / rows,
                    "kappa": _kappa(first[both], second[both]),
                }
            )
    return found


def _kappa(first: np.ndarray, second: np.ndarray) -> float | None:
    """Return Cohen's kappa, or None if both always give one and the same answer."""
    size = int(max(first.max(), second.max())) + 1
    shares = [np.bincount(answers, minlength=size) / len(answers) for answers in (first, second)]
    chance = float(shares[0] @ shares[1])
    return None if chance == 1 else (float(np.mean(first == second)) - chance) / (1 - chance)
