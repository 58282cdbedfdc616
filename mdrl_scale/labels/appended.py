"""Let audits count after rows were added, for the rows that they were drawn from.

A row's *rate* is the chance that it had of being in any audit. Rows whose rate is near enough to
that of the oldest rows are spoken for, and the others are *new*. The estimate and the proof need a
sample that all those rows were equally likely to be in, so they use the answers up to the lowest
rate. Nothing here depends on what an answer says.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdrl_scale.labels.answers import FEWEST_AUDITED, Answers, AuditDraw, Snapshot, TopUp

# Shares of the oldest rows' rate. Below the first, a fair sample would waste most of the answers.
_SPOKEN_FOR, _COMPLETE = 0.25, 0.8

_Finder = Callable[[Snapshot], np.ndarray | None]
_Placed = list[tuple[AuditDraw, np.ndarray]]  # each with a mask of the rows that it was drawn from


def count_audits(
    answers: Answers, labelled: np.ndarray, is_open: np.ndarray, find: _Finder, seed: int
) -> Answers:
    """Return the answers with each audit counted whose rows can be told from those added since.

    `is_open` marks the rows that lack a label. `find` returns a mask of rows that were surely in a
    snapshot, or None if it cannot tell.
    """
    if all(one.is_of_all(len(labelled)) for one in answers.draws):
        return answers
    placed = _placed(answers.draws, len(labelled), find)
    if not placed or placed[0][0].beyond is not None:  # nothing speaks for the oldest rows
        return answers
    pool = is_open.copy()
    pool[answers.unaudited] = False
    for draw, _ in placed:
        pool[draw.rows] = True
    rates, needs = _rates(placed, pool, np.random.default_rng(seed))
    oldest = rates[pool & placed[0][1]].min()
    enough = max(_SPOKEN_FOR * oldest, FEWEST_AUDITED / np.count_nonzero(pool))
    spoken_for = pool & (rates >= min(enough, oldest))
    fair_rate = rates[spoken_for].min()
    # An audit of rows that are still new has too few answers to count, nor do its lost lines.
    draws = [one if spoken_for[mask].any() else replace(one, deleted=0) for one, mask in placed]
    counted = replace(
        answers.counting(draws, labelled),
        new_rows=np.flatnonzero(is_open & pool & ~spoken_for),
        surplus=np.array([r for r in sorted(needs) if needs[r] > fair_rate * spoken_for[r]], int),
        weights={row: 1 / float(rates[row]) for row in needs if spoken_for[row]},
        later=_later(placed, pool, rates, fair_rate),
        top_up=_top_up(placed, pool & is_open, rates / oldest, oldest),
    )
    return counted if len(counted.fair.audit) >= FEWEST_AUDITED else answers


def _placed(draws: tuple[AuditDraw, ...], rows: int, find: _Finder) -> _Placed:
    """Return the draws whose rows are known, the oldest first, with the answers among those."""
    placed = []
    for draw in sorted(draws, key=lambda one: (one.among or Snapshot(rows), bool(one.beyond))):
        is_now = draw.among is None or draw.among.rows == rows
        mask = np.ones(rows, bool) if is_now or not draw.among else find(draw.among)
        earlier = np.zeros(rows, bool) if draw.beyond is None else find(draw.beyond)
        if mask is not None and earlier is not None and not draw.is_stale:
            mask = mask & ~earlier
            if len(own := draw.rows[mask[draw.rows]]):
                placed.append((replace(draw, rows=own), mask))
    return placed


def _rates(
    placed: _Placed, pool: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, dict[int, float]]:
    """Return each row's rate, and by audit row the least rate at which a sample would hold it."""
    rates, needs = np.zeros(len(pool)), dict[int, float]()
    for draw, mask in placed:
        rate = _rate(draw, pool & mask)
        # With a random start, rows that are due half an answer get one half of the time.
        places = (np.arange(len(draw.rows)) + random.random()) / len(draw.rows)
        own = rates[draw.rows] + rate * places
        needs = dict(zip(draw.rows.tolist(), own.tolist(), strict=True)) | needs
        rates[mask] += rate
    return rates, needs


def _rate(draw: AuditDraw, pool: np.ndarray) -> float:
    return (len(draw.rows) + draw.deleted) / np.count_nonzero(pool)


def _later(placed: _Placed, pool: np.ndarray, rates: np.ndarray, least: float) -> dict[int, float]:
    """Return `Answers.later`, for the rows that have at least that rate."""
    shares = defaultdict[int, float](float)
    for draw, mask in placed:
        rate, rows = _rate(draw, pool & mask), draw.later
        for row in rows[mask[rows] & (rates[rows] >= least)].tolist():
            shares[row] += rate / rates[row]
    return dict(shares)


def _top_up(placed: _Placed, askable: np.ndarray, shares: np.ndarray, rate: float) -> TopUp | None:
    """Plan the next audit, if some rows have only a small one of their `shares` of the `rate`."""
    short = askable & (shares < _COMPLETE)
    if not short.any():
        return None
    known, beyond = np.zeros(len(askable), bool), None
    for draw, mask in placed:
        if short[mask].any() or not (draw.among and draw.among.checksum):
            break
        known, beyond = known | mask, draw.among
    rows = np.flatnonzero(askable & ~known)
    return beyond and TopUp(rows, rate * float(1 - shares[short].min()), beyond)
