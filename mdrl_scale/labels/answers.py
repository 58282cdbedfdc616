"""Record which labels are answers to a review, and why their rows were asked about."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

if TYPE_CHECKING:
    from mdrl_scale.labels.reading.raw import RawLabels

Reason = Literal[
    "unknown_group",
    "label_next",
    "suspect_label",
    "audit",
    "conflict",
    "unlisted_label",
    "sources_disagree",
]
REASONS = get_args(Reason)
_HARD = ("label_next", "unknown_group", "sources_disagree")
# Such a row is as typical or as hard as when it was first labelled.
_ASKED_AGAIN = ("conflict", "unlisted_label")

_DRAW = re.compile(r"(\d+) of (\d+) from (\d+) rows with (\d+) labels")
_Audit = tuple[int, int | None, str]  # its size, the rows of the data, and what tells it apart
_no_rows = partial(np.empty, 0, np.int64)


def draw_note(place: int, size: int, rows: int, labels: int) -> str:
    """Return an audit row's `draw` cell, which outlasts sorting and reveals lost or added rows."""
    return f"{place} of {size} from {rows} rows with {labels} labels"


def rows_at_draw(notes: Iterable[object]) -> int | None:
    """Return how many rows the data had when an audit was drawn, if any of its notes says."""
    found = (_DRAW.fullmatch(str(note).strip()) for note in notes)
    return next((int(note[3]) for note in found if note), None)


@dataclass(frozen=True)
class Answers:
    """The rows that reviews asked about, each list sorted, and two counts of audit rows."""

    audit: np.ndarray = field(default_factory=_no_rows)  # drawn at random
    suggested: np.ndarray = field(default_factory=_no_rows)  # picked for being hard
    confirmed: np.ndarray = field(default_factory=_no_rows)  # looked at in a review, or twice
    skipped: np.ndarray = field(default_factory=_no_rows)  # audit rows before an answered one
    unaudited: np.ndarray = field(default_factory=_no_rows)  # suggested in its place, and left open
    deleted: int = 0  # skipped, and no longer in the file
    not_reached: int = 0  # after the last answer
    outdated: np.ndarray = field(default_factory=_no_rows)  # drawn when the data had other rows
    repeated: np.ndarray = field(default_factory=_no_rows)  # labelled again by a later file
    unlisted: dict[int, str] = field(default_factory=dict)  # by row, an answer outside the list
    conflicts: dict[int, dict[str, str]] = field(default_factory=dict)  # by row, each file's answer
    agreement: list[dict] = field(default_factory=list)  # of each pair of files that share rows

    @property
    def at_random(self) -> np.ndarray:
        """The answers to any audit. An outdated one proves nothing, but can still contradict."""
        return np.union1d(self.audit, self.outdated)


class Reviews:
    """Collects the `Answers` from the reasons that files of labels give for their lines."""

    def __init__(self) -> None:
        self._has_model = False  # the first labels answer a review that a model made
        self._rows: dict[str, list[np.ndarray]] = defaultdict(list)
        self._audits: dict[_Audit, dict[int, int]] = defaultdict(dict)  # each place's row
        self._last: dict[_Audit, int] = defaultdict(int)  # the last place that is answered

    def add(self, given: "RawLabels", answered: np.ndarray, again: np.ndarray, first: bool) -> None:
        """Take in a source. The entries `answered` say something, and those `again` have a label.

        The `first` labels may have been suggested with no model, as typical rows.
        """
        if given.rows is None:
            return
        self._rows["repeated"].append(given.rows[again])
        if given.reasons is None:
            return
        rows, reasons = given.rows, given.reasons
        has_label = np.isin(np.arange(len(rows)), answered)
        hard, audit = np.isin(reasons, _HARD), reasons == "audit"
        self._rows["confirmed"].append(rows[has_label & (reasons != "")])
        self._rows["first" if first else "suggested"].append(rows[has_label & hard])
        self._rows["unaudited"].append(rows[(hard | np.isin(reasons, _ASKED_AGAIN)) & (rows >= 0)])
        self._has_model |= first and not {*reasons} <= {"label_next", ""}
        lines = np.flatnonzero(audit)
        for order, line in enumerate(lines.tolist(), start=1):
            key: _Audit = len(lines), None, given.origin
            place = order  # with no note, the file's order has to do
            if note := _DRAW.fullmatch(str(given.draws and given.draws[line]).strip()):
                place, key = int(note[1]), (int(note[2]), int(note[3]), note[4])
            self._audits[key][place] = int(rows[line])
            self._last[key] = max(self._last[key], place * bool(has_label[line]))

    def finish(self, labelled: np.ndarray, has_hints: bool = False) -> Answers:
        """Return the answers. A skipped audit row that another file labels counts as answered.

        With `has_hints`, such as names or weak labels, a model can pick even the first rows.
        """
        drawn, outdated, deleted, not_reached = [], [], 0, 0
        for key, places in self._audits.items():
            (size, among, _), last = key, self._last[key]
            rows = [row for place, row in places.items() if place <= last and row >= 0]
            if among not in (None, len(labelled)):
                outdated += [row for row in rows if labelled[row]]
            elif last:
                drawn += rows
                deleted, not_reached = deleted + last - len(rows), not_reached + max(size - last, 0)
        reached = np.unique(np.array(drawn, np.int64))
        first, suggested, confirmed, unaudited, repeated = (
            np.unique(np.concatenate([_no_rows(), *self._rows[name]]))
            for name in ("first", "suggested", "confirmed", "unaudited", "repeated")
        )
        join = np.union1d if has_hints and self._has_model else np.setdiff1d
        suggested, confirmed, repeated = (
            rows[labelled[rows]] for rows in (join(suggested, first), confirmed, repeated)
        )
        return Answers(
            audit=reached[labelled[reached]],
            suggested=np.setdiff1d(suggested, reached),
            confirmed=np.union1d(confirmed, repeated),
            skipped=reached[~labelled[reached]],
            unaudited=unaudited[~labelled[unaudited]],
            deleted=deleted,
            not_reached=not_reached,
            outdated=np.unique(np.array(outdated, np.int64)),
            repeated=repeated,
        )
