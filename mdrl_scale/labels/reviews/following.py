"""Follow the lines of a review to their rows, wherever those now are in the data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mdrl_scale.data.formats.batch import Place
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reviews.fingerprints import Fingerprint
from mdrl_scale.labels.reviews.matching import only_columns_changed, possible_rows
from mdrl_scale.labels.reviews.row_content import Part, RowContent
from mdrl_scale.text import listed

GONE = -1  # in place of a row that was deleted or edited
USE_IDS = (
    "Give the rows a column of ids and name it in data.id. For the answers that you have, add "
    "that column to the data as it was at the review, with the rows numbered from 0."
)


@dataclass(frozen=True)
class Lines:
    """The lines of one file of answers."""

    origin: object
    place: Place
    prints: Sequence[Fingerprint | None]
    answers: Sequence[Any]  # None where a line has no answer
    named: np.ndarray  # the row that each line's id names now, or -1
    is_forgiving: bool = False  # an answer whose row is in doubt is left out, and not refused


@dataclass(eq=False)
class Follower:
    """Finds the rows of answers, and collects what the user should hear of that."""

    content: RowContent
    key: str  # of the data's features
    has_ids: bool
    notes: list[str] = field(default_factory=list)
    _warnings: list[tuple[str, str]] = field(default_factory=list)
    _numbered: list[object] = field(default_factory=list)  # files with no fingerprints
    _has_moved: bool = False

    @property
    def warnings(self) -> list[tuple[str, str]]:
        """The messages with their advice, which are complete once all files have been read."""
        doubts = [
            (
                f"Rows have moved since a review, and {origin} knows its rows only by number.",
                "Check that its numbers are those of the rows as they are now, or use data.id.",
            )
            for origin in self._numbered
        ]
        return self._warnings + doubts * self._has_moved

    def rows_of(self, lines: Lines) -> np.ndarray:
        """A collective: return each line's row, or `GONE`. With no fingerprint, its id decides."""
        rows, reviews = lines.named.copy(), defaultdict(list)
        for line, one in enumerate(lines.prints):
            if one is not None:  # one file may hold the lines of several reviews
                reviews[one.key, one.rows, *one.features, None, *one.others].append(line)
        for own in reviews.values():
            rows[own] = self._of_one_review(lines, own)
        self._report(lines, rows)
        return rows

    def check_numbered(self, origin: object, then: int | None) -> None:
        """Check a file that knows its rows only by number. The data had `then` rows, if it says."""
        now = self.content.count
        if then is None or then == now:
            self._numbered.append(origin)
            return
        fault = (
            f"{origin} knows its rows only by number, and {self.content.source.origin} has "
            f"{now:,} rows where it had {then:,}."
        )
        if now < then:
            way_out = "If rows were cut only from the end, delete the answers' column 'draw'."
            raise InputError(f"{fault} {way_out} Otherwise: {USE_IDS}")
        self._warnings.append((f"{fault} The new rows are taken to be the last.", USE_IDS))

    def _of_one_review(self, lines: Lines, own: list[int]) -> np.ndarray:
        """Return the rows of the lines `own`, whose fingerprints were all taken in one run."""
        prints = [one for line in own if (one := lines.prints[line])]
        first, before = prints[0], np.array([one.row for one in prints])
        count = self.content.count
        if first.key and self.key.startswith(first.key) and before.max() < count:
            return before
        content = replace(self.content, as_shown=not first.key)
        features, others = known_parts(first, content)
        if not features:
            return self._none_found(lines, own)
        parts = features + others
        hashes = ({**one.features, **one.others} for one in prints)
        tags = [part.tag for part in parts]
        wanted = np.array([[one[tag] for tag in tags] for one in hashes], np.uint64)
        is_label = np.array([{*part.columns} <= {*content.labels} for part in parts])
        agree = np.zeros(wanted.shape, bool)
        if before.max() < count:
            agree = (content.hashes(parts, before) == wanted).any(axis=0)
        if agree[:, ~is_label].all():
            return before
        found = list(content.search(parts, wanted, len(features)))
        options = possible_rows(prints, found, is_label[len(features) :], count)
        if self.has_ids:  # which settle any doubt among rows that look alike
            for line, named in enumerate(lines.named[own]):
                options[line] = np.array([named]) if named in found[line].rows else options[line]
        moved = any(
            len(rows) and row not in rows for row, rows in zip(before, options, strict=True)
        )
        if not moved and first.rows in (0, count):
            # A spreadsheet may have garbled some of the cells that stand in for fingerprints.
            forgiving = content.as_shown
            if only_columns_changed(wanted[:, ~is_label], agree[:, ~is_label], forgiving):
                return before
        if not any(map(len, options)):
            return self._none_found(lines, own)
        return self._one_each(lines, own, before, options)

    def _one_each(
        self, lines: Lines, own: list[int], before: np.ndarray, options: list[np.ndarray]
    ) -> np.ndarray:
        """Give each line its only possible row, and refuse ambiguous or conflicting answers."""
        rows, origin = np.full(len(own), GONE), self.content.source.origin
        doubted = [n for n, rows in enumerate(options) if len(rows) > 1 and not lines.is_forgiving]
        if doubted := [n for n in doubted if lines.answers[own[n]] is not None]:
            raise InputError(
                f"{lines.place(own[doubted[0]])}: the rows of {origin} have changed since the "
                f"review, and this answer could be for any of {len(options[doubted[0]]):,} "
                f"identical rows. Clear the label of each such answer, by id: "
                f"{listed(before[doubted].tolist(), 20)}. Or: {USE_IDS}"
            )
        holders: dict[int, int] = {}  # by row, the first line that went to it
        for number in sorted(range(len(own)), key=lambda n: lines.answers[own[n]] is None):
            line, answer, choice = own[number], lines.answers[own[number]], options[number]
            if len(choice) != 1:
                continue
            holder = holders.setdefault(int(choice[0]), number)
            if before[holder] == before[number]:
                rows[number] = choice[0]
            elif answer not in (None, lines.answers[own[holder]]) and not lines.is_forgiving:
                raise InputError(
                    f"{lines.place(line)} and {lines.place(own[holder])} give different labels to "
                    f"identical rows, of which {origin} now has only one. Clear one of the labels. "
                    f"Or: {USE_IDS}"
                )
        return rows

    def _none_found(self, lines: Lines, own: list[int]) -> np.ndarray:
        if lines.is_forgiving:
            return np.full(len(own), GONE)
        raise InputError(
            f"None of the rows that {lines.origin} asks about is in {self.content.source.origin} "
            "as it was at the review. If only their content has changed, and its ids still name "
            f"the right rows, keep just its columns id, reason, label and draw. Or: {USE_IDS}"
        )

    def _report(self, lines: Lines, rows: np.ndarray) -> None:
        """Record what to tell the user of moved and lost rows."""
        answered = np.array([one is not None for one in lines.answers], bool)
        before = np.array([GONE if one is None else one.row for one in lines.prints])
        followed, origin = answered & (before >= 0), self.content.source.origin
        moved = (before >= 0) & (rows >= 0) & (rows != before)
        self._has_moved |= bool(moved.any())
        if moved.any() and not self.has_ids and len(bare := np.flatnonzero(answered & ~followed)):
            raise InputError(
                f"{lines.place(int(bare[0]))}: this answer has only a row number, and the rows of "
                f"{origin} have moved since the review. Move it to a file of id and label, with "
                f"the number that its row has now. Or: {USE_IDS}"
            )
        if count := int((moved & answered).sum()):
            self.notes.append(
                f"The rows of {count:,} answers in {lines.origin} have moved, and were found by "
                "their content."
            )
        if len(lost := np.flatnonzero(followed & (rows == GONE))):
            self._warnings.append(
                (
                    f"Left out {len(lost):,} of the {int(answered.sum()):,} answers in "
                    f"{lines.origin}, since their rows were deleted from {origin} or edited. The "
                    f"first is at {lines.place(int(lost[0]))}.",
                    "Answers follow edited rows only if the rows have ids: see data.id.",
                )
            )


def known_parts(one: Fingerprint, content: RowContent) -> tuple[list[Part], list[Part]]:
    """Return the fingerprint's parts of features, and its others, that the data still has."""
    known = {part.tag: part for part in (Part((name,)) for name in content.names)}
    named = [known[tag].columns[0] for tag in (*one.features, *one.others) if tag in known]
    known |= {part.tag: part for part in (content.rest(named), Part(tuple(content.labels)))}
    features, others = (
        [known[tag] for tag in tags if tag in known] for tags in (one.features, one.others)
    )
    # Before data.label named it, the column of labels was a feature.
    return [part for part in features if part.columns[0] not in content.labels], others
