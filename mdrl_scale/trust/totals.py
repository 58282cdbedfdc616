"""Count the rows of each class or tag, with a 95% interval.

Given labels count as they are. With an audit, the other rows are counted by prediction-powered
inference (Angelopoulos, Duchi and Zrnic 2023): their probabilities are summed, and the sum is
corrected by how far it is off on the audit's rows. With none, the sum alone is an estimate.
"""

from dataclasses import dataclass

import numpy as np

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.data import Dataset
from mdrl_scale.labels.answers import FEWEST_AUDITED, Answers
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.screening.screen import Screening
from mdrl_scale.predictions import UNREACHED, Assessment
from mdrl_scale.store import Bundle
from mdrl_scale.targets import HeldOut, Scores
from mdrl_scale.trust.audit import WORSE
from mdrl_scale.trust.judgement import Judgement
from mdrl_scale.trust.mean_interval import Z_95, upper_end

_STEEPEST = 2  # slope of the answers on the probabilities. Above 1, the model is too modest
# Labels may not be a fair sample, and the model has fitted them, so each says less than an audit's.
_ANSWERS_A_LABEL = 0.5


@dataclass(frozen=True)
class _Counts:
    """How many of some rows are of each class or tag."""

    count: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def given(cls, labels: Labels) -> "_Counts":
        counts = labels.target.display.tally(labels)[: labels.target.width]
        return cls(counts, counts, counts)

    @classmethod
    def guessed(cls, moments: np.ndarray) -> "_Counts":
        """Count rows that nothing judges. All of them or none may be of any class."""
        return cls(moments[1], 0 * moments[0], moments[0])

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts(self.count + other.count, self.low + other.low, self.high + other.high)

    def by_name(self, labels: Labels, rows: int) -> Bundle:
        """Return whole numbers. Where a row has one class, the counts add up to the `rows`."""
        encoding, count = labels.target.encoding, self.count.clip(self.low, self.high)
        if encoding.one_hot:
            lacking = rows - count.sum()
            room = self.high - count if lacking > 0 else count - self.low
            count = count + lacking * room / max(room.sum(), 1e-9)
            count = np.diff(np.cumsum(count).round(), prepend=0)
        low, high = np.minimum(self.low, count), np.maximum(self.high, count)
        lines = np.column_stack([count, low, high]).round().astype(int).tolist()
        named = zip(encoding.classes, lines, strict=True)
        return {str(name): {"count": line[0], "interval": line[1:]} for name, line in named}


def run_totals(
    data: Dataset,
    found: Assessment,
    screening: Screening,
    held_out: HeldOut,
    judgement: Judgement,
    ranks: Ranks,
) -> Bundle:
    """A collective: return `totals` and `totals_basis` for `metrics.json`. Numbers have neither.

    `found` has the local rows' scores, before the audit has corrected any.
    """
    labels, answers = judgement.labels, data.answers
    if not len(labels.target.classes):
        return {}
    if len(answers.audit) >= (1 if judgement.verdict == WORSE else FEWEST_AUDITED):
        hidden, lost = screening.audited, data.unreadable
        return audited_totals(labels, answers, hidden, found.scores, ranks, held_out, lost)
    cells = ~labels.take(ranks.local_rows(len(labels))).known
    sums = ranks.sum(chance_sums(found, found.novelty > judgement.unknown.cut, cells))
    counts = _Counts.given(labels) + _estimated(sums, screening.teaching)
    return _facts(counts.by_name(labels, len(labels)), "estimate", sums[-1])


def chance_sums(
    found: Assessment, unknown: np.ndarray, cells: np.ndarray | bool = True
) -> np.ndarray:
    """Return what `estimated_totals` needs of some rows. Add up the results of all blocks of rows.

    `unknown` marks the rows that may be of no known class, and `cells` those that have no label.
    """
    unjudged = ~found.covered | (found.sources == UNREACHED)
    groups = ~unjudged & ~unknown, ~unjudged & unknown, unjudged
    return np.stack([found.scores.moments(rows[:, None] & cells) for rows in groups])


def estimated_totals(sums: np.ndarray, taught: Labels) -> Bundle:
    """Return `totals` and `totals_basis` of new rows, from their `chance_sums`.

    `taught` are the labels that the model learnt from. Numbers have no totals.
    """
    if not len(taught.target.classes):
        return {}
    totals = _estimated(sums, taught).by_name(taught, sums[:, 0, 0].sum())
    return _facts(totals, "estimate", sums[-1])


def audited_totals(
    labels: Labels,
    answers: Answers,
    hidden: np.ndarray,
    scores: Scores,
    ranks: Ranks,
    held_out: HeldOut | None = None,
    unreadable: np.ndarray | None = None,
) -> Bundle:
    """A collective: return `totals` and `totals_basis` by the audit, from the local `scores`.

    `hidden` are the audit's rows whose answers the model has not learnt from. `held_out` has
    predictions for rows that were labelled after the audit was drawn.
    """
    local, new = ranks.local_rows(len(labels)), np.zeros(len(labels), bool)
    new[answers.new_rows] = True
    undrawn = np.zeros(len(labels), bool) if unreadable is None else unreadable & ~new
    undrawn[np.array([*answers.unaudited, *answers.conflicts, *answers.unlisted], int)] = True
    undrawn[answers.skipped] = False
    groups, cells = (~undrawn & ~new, undrawn & ~new, new), ~labels.take(local).known
    rest, unjudged, of_new = ranks.sum([scores.moments(one[local, None] & cells) for one in groups])

    rows = np.concatenate([answers.audit, answers.skipped])
    rows = rows[np.isin(rows, [*answers.weights])] if answers.weights else rows
    chances = scores.gather(rows, len(labels), ranks)[:].astype(np.float64)
    # What an answer stands for, apart from its own row
    weights = np.array([answers.weights.get(row, 2) - 1 for row in rows.tolist()]).clip(1e-9)
    drawn = labels.take(rows)
    taught = drawn.labelled & ~np.isin(rows, hidden)
    sample = _Sample.of(drawn, chances, taught, weights, answers.deleted)
    # The audit stands for the rows that were open when it was drawn, some of which now have labels.
    cells_since, chances_since, yes_since = _labelled_since(labels, answers.later, held_out)
    highest = ranks.max(scores.highest())
    ends = sample.counts(rest[0] + cells_since, rest[1] + chances_since, highest)
    counts = _Counts(*((end - yes_since).clip(0, rest[0]) for end in ends))
    counts += _Counts.given(labels) + _Counts.guessed(unjudged)

    earlier = len(labels) - len(answers.new_rows)
    totals = (counts + _Counts.guessed(of_new)).by_name(labels, len(labels))
    facts = _facts(totals, "estimate" if new.any() else "audit", unjudged + of_new)
    facts["totals_basis"] |= {"answers": int(drawn.labelled.sum()), "uses_model": len(hidden) > 0}
    if new.any():
        own = counts.by_name(labels, earlier)
        facts["totals_basis"]["audited"] = {"rows": earlier, "totals": own}
    return ranks.agreed(facts)


@dataclass(frozen=True)
class _Sample:
    """An audit's rows, with a column for each class or tag. Skipped and deleted ones count too."""

    yes: np.ndarray
    known: np.ndarray  # whether there is an answer
    chances: np.ndarray  # by the model
    blind: np.ndarray  # one column: the row's chances owe nothing to its answer, and are at hand
    weights: np.ndarray  # with a mean of 1

    @classmethod
    def of(
        cls,
        drawn: Labels,
        chances: np.ndarray,
        taught: np.ndarray,
        weights: np.ndarray,
        deleted: int,
    ) -> "_Sample":
        known = np.broadcast_to(drawn.known, chances.shape)
        yes = drawn.target.encoding.right_hand_side(drawn.values) & known
        tables = yes, known, chances, ~taught[:, None]
        yes, known, chances, blind = (np.pad(table, ((0, deleted), (0, 0))) for table in tables)
        weights = np.pad(weights / weights.mean(), (0, deleted), constant_values=1)
        return cls(yes, known, chances, blind, weights)

    def counts(self, cells: np.ndarray, total: np.ndarray, highest: np.ndarray) -> list[np.ndarray]:
        """Return the count, and the ends of its interval, among the rows that it stands for.

        By column, there are so many `cells`, whose chances have that `total` and `highest` value.
        """
        yes, known, weights = self.yes, self.known, self.weights
        # What is not known of a row is taken at its worst, for each end of the interval.
        most, least = (np.where(self.blind, self.chances, worst) for worst in (highest, 0))
        slopes = _slopes(yes, most, known)
        answered = weights[:, None] * known
        errors = (answered * (yes - slopes * self.chances)).sum(axis=0)

        size = 1 / (1 / len(weights) + 1 / cells.clip(1))  # the rows left are a sample too
        # Mistakes that the audit missed matter most to a class with few answers, or with few
        # rivals to share them. There the interval is wider.
        rarer = np.minimum(yes.sum(axis=0), (known & ~yes).sum(axis=0))
        power = 1 / np.minimum(2 + rarer, yes.shape[1])

        def reach(errors: np.ndarray, largest: np.ndarray | float) -> np.ndarray:
            centre = weights @ errors / len(weights)
            spread = weights[:, None] * (errors - centre)
            return centre + upper_end(spread, weights.max() * (largest - centre), size, power)

        means = (
            errors / answered.sum(axis=0).clip(1e-12),
            -reach(slopes * most - yes, slopes * highest),
            reach((yes | ~known) - slopes * least, 1.0),
        )
        return [slopes * total + cells * mean for mean in means]


def _labelled_since(
    labels: Labels, shares: dict[int, float], held_out: HeldOut | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum the cells, chances and labels of the rows in `shares`, each weighted by its share.

    The model has learnt these rows, so the chances are those of the ones that were held out.
    """
    own, weights = labels.take(np.array([*shares], int)), np.array([*shares.values()])
    cells, yes = weights @ own.known, weights @ own.target.encoding.right_hand_side(own.values)
    if held_out is None or not len((seen := held_out.take(np.isin(held_out.rows, [*shares]))).rows):
        return cells, yes, yes
    weights = np.array([shares[row] for row in seen.rows.tolist()])
    return cells, cells * np.average(seen.predictions, 0, weights), yes


def _slopes(yes: np.ndarray, chances: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the factor on each column's chances that leaves the least error. It may be 0.

    A column with few answers leans to the slope of all columns.
    """
    centred = (chances - (chances * known).sum(axis=0) / known.sum(axis=0).clip(1)) * known
    together, spread = (centred * yes).sum(axis=0), np.square(centred).sum(axis=0)
    pooled = np.clip(together.sum() / max(spread.sum(), 1e-9), 0, _STEEPEST)
    return np.clip((together + pooled) / (spread + 1), 0, _STEEPEST)


def _estimated(sums: np.ndarray, taught: Labels) -> _Counts:
    """Sum the chances. The interval is that of an audit which erred as often as they expect."""
    usual, unknown, unjudged = sums
    cells, count, squares = usual + unknown
    share, yes = count / cells.clip(1), _Counts.given(taught).count
    no = taught.known.sum(axis=0) - yes
    # The variance of a mean of the labels, each weighted so that its class has its share
    inverse = (share**2 / (yes + 0.5) + (1 - share) ** 2 / (no + 0.5)) / _ANSWERS_A_LABEL
    inverse += 1 / cells.clip(1)
    missed = cells * inverse * Z_95**2 / 4
    reach = np.sqrt(Z_95**2 * inverse * cells * (count - squares).clip(0) + missed**2) + missed
    low, high = (usual[1] - reach).clip(0), np.minimum(count + reach, cells)
    return _Counts(count, low, high) + _Counts.guessed(unjudged)


def _facts(totals: Bundle, source: str, unjudged: np.ndarray) -> Bundle:
    basis = {"from": source, "unjudged_rows": round(unjudged[0].max())}
    return {"totals": totals, "totals_basis": basis}
