"""Decide which files of answers replace others, and the order in which the rest are read."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from pathlib import Path

from mdrl_scale.labels.reading.files import LabelFile
from mdrl_scale.labels.reviews.kept import SAVED, Kept

# Label Studio names each export of a project by its time.
_EXPORT_TIME = re.compile(r"(?<=\d)-at-[\d-]+-[0-9a-f]{8}\.\w+$")


@dataclass(eq=False)
class Source:
    """Something that a run folder keeps or is given, opened."""

    kept: Kept
    files: list[LabelFile]  # one for each person and batch
    is_listed: bool = False  # in `data.labels`
    is_new: bool = False  # no run here has read it as it is now
    content: bytes | None = None  # to be copied into the folder, if the run ends well
    stands_in: bool = False  # for a file of `data.labels` that is gone

    @cached_property
    def asked(self) -> set[tuple[str, ...]]:
        return {question for question, _ in self._lines}

    @cached_property
    def said(self) -> set[tuple[tuple[str, ...], str]]:
        return {line for line in self._lines if line[1]}

    @property
    def _lines(self) -> list[tuple[tuple[str, ...], str]]:
        return [line for file in self.files if file.sheet for line in file.sheet.lines]

    def is_edit_of(self, old: "Source") -> bool:
        """Tell an edited file from the next review's answers under the same name.

        The next review does not ask what this one has answered.
        """
        own, older = (_EXPORT_TIME.sub("", one.kept.source) for one in (self, old))
        if not own or own != older:
            return False
        common = sum(question in self.asked for question, _ in old.said)
        return 2 * common > min(len(old.said), len(self.asked))

    def is_later_save_of(self, other: "Source") -> bool:
        """Tell whether the page saved both files for one review into one folder, and this later."""
        own, others = (Path(one.files[0].author) for one in (self, other))
        mine, theirs = SAVED.fullmatch(own.name), SAVED.fullmatch(others.name)
        if not (mine and theirs) or own.parent != others.parent:
            return False
        return mine.group(1, 3) == theirs.group(1, 3) and int(mine[2] or 1) > int(theirs[2] or 1)

    def repeats(self, other: "Source") -> bool:
        """Tell whether it has all the other's answers, as a renamed file or an export has."""
        return not (self.kept.is_live and other.kept.is_live) and set() < other.said <= self.said


def in_order(known: list[Source], listed: list[Source]) -> list[Source]:
    """Return the sources to read, oldest first, and mark the others as replaced.

    `known` are all of them, in the order in which the folder met them. Those that are `listed`
    keep the order of the command.
    """
    ages = {
        one: age for age, one in enumerate(sorted(known, key=lambda one: not one.kept.is_plain))
    }
    for one, other in permutations(reversed(known), 2):
        if not (one.kept.is_replaced or other.kept.is_replaced) and _replaces(one, other):
            other.kept.is_replaced = True
            ages[one] = min(ages[one], ages[other])
    order = [one for one in listed if not one.kept.is_replaced]
    for one in sorted(known, key=ages.__getitem__):
        if not (one.is_listed or one.kept.is_replaced):
            later = (n for n, other in enumerate(order) if ages[other] > ages[one])
            order.insert(next(later, len(order)), one)
    return order


def _replaces(one: Source, other: Source) -> bool:
    if one.kept.is_plain or other.kept.is_plain:
        is_dropped = not (other.is_listed or other.stands_in)
        return one.kept.is_plain and other.kept.is_plain and one.is_listed and is_dropped
    if other.is_listed:
        return not one.is_listed and one.is_later_save_of(other)
    if one.is_later_save_of(other) or other.is_later_save_of(one):
        return one.is_later_save_of(other)
    if one.is_new and one.is_edit_of(other):
        return True
    # Two people whose files were listed together may well agree.
    return (one.is_new or other.is_new) and not other.is_edit_of(one) and one.repeats(other)
