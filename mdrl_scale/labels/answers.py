"""Record which labels are answers to a review, and why their rows were asked about."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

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

FEWEST_AUDITED = 30  # fewer answers prove nothing, so they teach as any label does

_DRAW = re.compile(
    r"(\d+) of (\d+) from (\d+) rows with (\d+) labels(?: beside (\d+) picked)?"
    r"(?: \(([0-9a-f]{16})\))?(?: added to (\d+) rows \(([0-9a-f]{16})\))?"
)
_no_rows = partial(np.empty, 0, np.int64)


class Snapshot(NamedTuple):
    """The rows that the data had at one time."""

    rows: int
    checksum: str = ""  # of the rows in any order. It is empty if none was taken


class _Audit(NamedTuple):
    size: int
    name: str  # which tells it from other audits of the same rows
    among: Snapshot | None = None
    beyond: Snapshot | None = None
    picked: int | None = None  # the hard rows that had been asked about by then


def draw_note(
    place: int,
    size: int,
    rows: int,
    labels: int,
    picked: int | None = None,
    checksum: str = "",
    beyond: Snapshot | None = None,
) -> str:
    """Return an audit row's `draw` cell, which outlasts sorting and reveals lost or added rows.

    `picked` counts the hard rows that were answered before it or asked beside it. An audit of new
    rows alone is drawn from those `beyond` an earlier snapshot.
    """
    note = f"{place} of {size} from {rows} rows with {labels} labels"
    note += "" if picked is None else f" beside {picked} picked"
    note += f" ({checksum})" if checksum else ""
    return note + (f" added to {beyond.rows} rows ({beyond.checksum})" if beyond else "")


def rows_at_draw(notes: Iterable[object]) -> int | None:
    """Return how many rows the data had when an audit was drawn, if any of its notes says."""
    found = (_DRAW.fullmatch(str(note).strip()) for note in notes)
    return next((int(note[3]) for note in found if note), None)


@dataclass(frozen=True, eq=False)
class AuditDraw:
    """One audit, as far as its last answer."""

    rows: np.ndarray  # in the order in which they were drawn
    deleted: int  # skipped, and no longer in the file
    not_reached: int  # after the last answer
    among: Snapshot | None  # the data when it was drawn, if its notes say
    beyond: Snapshot | None  # the earlier rows, if it was drawn from the new ones alone
    later: np.ndarray = field(default_factory=_no_rows)  # rows that were suggested after it
    is_stale: bool = False  # the data has as many rows as then, but some are others

    def is_of_all(self, rows: int) -> bool:
        """Tell whether it was drawn from all of data that has so many `rows`."""
        is_now = self.among is None or self.among.rows == rows
        return is_now and self.beyond is None and not self.is_stale


@dataclass(frozen=True, eq=False)
class TopUp:
    """The audit of the new rows that would make the earlier ones a fair sample of all rows."""

    rows: np.ndarray  # to draw from
    rate: float  # the share of them to draw
    beyond: Snapshot


@dataclass(frozen=True)
class Answers:
    """The rows that reviews asked about, each list sorted, and what their audits speak for."""

    audit: np.ndarray = field(default_factory=_no_rows)  # drawn at random
    suggested: np.ndarray = field(default_factory=_no_rows)  # picked for being hard
    confirmed: np.ndarray = field(default_factory=_no_rows)  # looked at in a review, or twice
    skipped: np.ndarray = field(default_factory=_no_rows)  # audit rows before an answered one
    unaudited: np.ndarray = field(default_factory=_no_rows)  # suggested in its place, and left open
    deleted: int = 0  # skipped, and no longer in the file
    not_reached: int = 0  # after the last answer
    outdated: np.ndarray = field(default_factory=_no_rows)  # drawn from rows that are not found
    repeated: np.ndarray = field(default_factory=_no_rows)  # labelled again by a later file
    unlisted: dict[int, str] = field(default_factory=dict)  # by row, an answer outside the list
    conflicts: dict[int, dict[str, str]] = field(default_factory=dict)  # by row, each file's answer
    agreement: list[dict] = field(default_factory=list)  # of each pair of files that share rows
    draws: tuple[AuditDraw, ...] = ()  # every audit that has an answer, outdated or not
    later: dict[int, float] = field(default_factory=dict)  # see `counting`
    # Where rows were added after an audit, `appended.py` sets the rest.
    new_rows: np.ndarray = field(default_factory=_no_rows)  # open, and no audit speaks for them
    surplus: np.ndarray = field(default_factory=_no_rows)  # audit rows beyond a fair sample
    weights: dict[int, float] = field(default_factory=dict)  # the rows that each one stands for
    top_up: TopUp | None = None

    @property
    def at_random(self) -> np.ndarray:
        """The answers to any audit. An outdated one proves nothing, but can still contradict."""
        return np.union1d(self.audit, self.outdated)

    @property
    def fair(self) -> "Answers":
        """These answers with an audit that every row but the new ones was as likely to be in."""
        audit, skipped = (np.setdiff1d(rows, self.surplus) for rows in (self.audit, self.skipped))
        return replace(self, audit=audit, skipped=skipped)

    def counting(self, draws: Sequence[AuditDraw], labelled: np.ndarray) -> "Answers":
        """Return these answers with `draws` for their audit. Those to other draws are outdated.

        `later` has the rows that were suggested after a draw, each with the share of the audit that
        could have drawn it.
        """
        later, size = defaultdict[int, float](float), sum(len(one.rows) for one in draws)
        for draw in draws:
            for row in draw.later.tolist():
                later[row] += len(draw.rows) / max(size, 1)
        reached, of_any = (_joined(one.rows for one in some) for some in (draws, self.draws))
        return replace(
            self,
            audit=reached[labelled[reached]],
            suggested=np.setdiff1d(self.suggested, reached),
            skipped=reached[~labelled[reached]],
            deleted=sum(one.deleted for one in draws),
            not_reached=sum(one.not_reached for one in draws),
            outdated=np.setdiff1d(of_any[labelled[of_any]], reached),
            later=dict(later),
        )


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
        # task=suggest asks for nothing but `label_next`, and notes no draw. A live pick notes one.
        is_suggested = {*reasons} <= {"label_next", ""} and not any(given.draws or ())
        self._has_model |= first and not is_suggested
        lines = np.flatnonzero(audit)
        for order, line in enumerate(lines.tolist(), start=1):
            place, key = order, _Audit(len(lines), given.origin)  # the file's order has to do
            if note := _DRAW.fullmatch(str(given.draws and given.draws[line]).strip()):
                among = Snapshot(int(note[3]), note[6] or "")
                picked = int(note[5]) if note[5] else None
                beyond = Snapshot(int(note[7]), note[8]) if note[7] else None
                place, key = int(note[1]), _Audit(int(note[2]), note[4], among, beyond, picked)
            self._audits[key][place] = int(rows[line])
            self._last[key] = max(self._last[key], place * bool(has_label[line]))

    def finish(self, labelled: np.ndarray, has_hints: bool = False) -> Answers:
        """Return the answers. A skipped audit row that another file labels counts as answered.

        With `has_hints`, such as names or weak labels, a model can pick even the first rows.
        """
        first, suggested, confirmed, unaudited, repeated = (
            _joined(self._rows[name])
            for name in ("first", "suggested", "confirmed", "unaudited", "repeated")
        )
        join = np.union1d if has_hints and self._has_model else np.setdiff1d
        suggested, confirmed, repeated = (
            rows[labelled[rows]] for rows in (join(suggested, first), confirmed, repeated)
        )
        asked = np.concatenate([_no_rows(), *self._rows["first"], *self._rows["suggested"]])
        in_order = np.array([*dict.fromkeys(asked[np.isin(asked, suggested)].tolist())], np.int64)
        draws = tuple(self._draw(key, in_order) for key in self._audits if self._last[key])
        answers = Answers(
            suggested=suggested,
            confirmed=np.union1d(confirmed, repeated),
            unaudited=unaudited[~labelled[unaudited]],
            repeated=repeated,
            draws=draws,
        )
        return answers.counting([one for one in draws if one.is_of_all(len(labelled))], labelled)

    def _draw(self, key: _Audit, suggested: np.ndarray) -> AuditDraw:
        """Return an audit. The `suggested` rows are in the order in which they were answered."""
        last, places = self._last[key], sorted(self._audits[key].items())
        rows = np.array([row for place, row in places if place <= last and row >= 0], np.int64)
        later = suggested[:0] if key.picked is None else suggested[key.picked :]
        missing = last - len(rows), max(key.size - last, 0)
        return AuditDraw(rows, *missing, key.among, key.beyond, later)


def _joined(rows: Iterable[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([_no_rows(), *rows]))
