"""Find a regression's *wild* labels before any fit: typing slips, and codes for "missing".

There are two questions. Could the tail of the other labels have reached this far? A tail is fitted
to them to say so, which makes a heavy one harder to surprise than a light one. If it could not,
do the features account for the value? Only a label that fails both is wild.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc

_FEWEST = 6  # other labels, without which none can be judged
PILE = 3  # rows with one value, from which it may be a code
_MOST_PILED, _MOST_VARIED = 0.4, 0.1  # of the labels. More than that are a mode of their own
_FEW = 3  # slips, which even the smallest set of labels may hold
_FAR = 1.5  # times as far from the middle as the next label
_FAR_MODE = 6  # the same, for more than a few varied values, which may be a second mode
_FAR_ZERO = 5  # deviations from the others, within which a zero is an amount like any other
_FACTOR = 5  # between a value and its prediction, from which it looks like a slipped decimal
_SHORT_SCALE = 10  # distinct values, up to which they may be a rating that starts below zero

# The chance of a value, under which it is wild. It is this over the number of labels, within the
# bounds, as one value sways a fit the more, the fewer there are. A slipped decimal is common
# enough to need less proof.
_BAR, _BAR_BOUNDS = 0.2, (2e-4, 1e-2)
_SLIP_BAR, _SLIP_BAR_BOUNDS = 2.0, (4e-3, 2e-2)

_TAIL = 100  # distinct values that a tail is fitted to
_SHAPES = np.linspace(-0.225, 2.025, 46)[:, None]  # below 0 a tail ends, and above 1 it has no mean
_USUAL_SHAPE = 0.5  # the scale of the prior on them
_WIDTHS = np.geomspace(0.02, 50, 60)  # in units of the tail's median

_SAMPLE = 1000  # rows that a model of the features is fitted to
# The least mean of −log(share of the others that outrank a row) in a real segment. By chance it
# is 1, and for slips up to about 2, as those of large values are the ones that stand out.
_APART = 2.8


def wild_values(points: np.ndarray, values: np.ndarray, seed: int) -> np.ndarray:
    """Return a mask of the `values` that are almost surely slips or codes.

    `points` holds the scaled features of the same rows. A value that is not finite is wild too.
    Leave out copies first, or those of a slip would vouch for each other.
    """
    values = np.asarray(values, np.float64)
    wild, rng = ~np.isfinite(values), np.random.default_rng(seed)
    values = values.clip(-1e100, 1e100)  # the largest float is a code too, and would overflow
    # A gross fault hides a lesser one, which a second pass finds.
    for _ in range(2):
        found = _Pass(points, values, np.flatnonzero(~wild), rng).wild_rows()
        if not found:
            break
        wild[np.concatenate(found)] = True
    return wild


@dataclass(frozen=True)
class _Outliers:
    """Rows whose values lie together, beyond the reach of the others."""

    rows: np.ndarray
    piled: bool  # they share one or two values
    certain: bool = False  # whatever the features say


class _End:
    """The distinct values, from one end inwards. The low end is mirrored, so that both fall.

    A cut is an index into them. It parts the values up to it from the rest, whose first value is
    the edge, and whose median is the middle.
    """

    def __init__(self, values: np.ndarray, side: int) -> None:
        self.side, self.values = side, side * values
        levels, counts = np.unique(self.values, return_counts=True)
        self.levels, self.counts = levels[::-1], counts[::-1]
        self.not_zero = np.count_nonzero(values)  # among many zeros, amounts are no small group
        self.beyond = np.cumsum(self.counts)
        most = min(_MOST_PILED * len(values), len(values) - _FEWEST)
        cuts = np.flatnonzero(self.beyond[:-2] <= most)
        self.middles = (cuts + len(levels) + 1) // 2
        outer, edge, middle = self.levels[cuts], self.levels[cuts + 1], self.levels[self.middles]
        # Whether only what is cut off is negative.
        self.crosses = (side < 0) & (outer > 0) & (edge <= 0)
        # Below positive values there is little room, so a gap there shows only as a ratio.
        tiny = (side < 0) & (outer != 0) & (_FACTOR * np.abs(outer) < -edge)
        self.gaps = self.crosses | tiny | (outer - middle >= _FAR * (edge - middle))
        self.piles = self.counts[cuts] >= PILE

    def between(self, start: int, cut: int) -> np.ndarray:
        """Return a mask of the rows from the distinct value `start` to `cut`."""
        return (self.values <= self.levels[start]) & (self.values >= self.levels[cut])

    def distances(self, start: int, cut: int) -> tuple[float, float]:
        """Return the distances from the middle to the edge and to the cut-off rows' median."""
        middle = self.levels[self.middles[cut]]
        half = (self.beyond[start] - self.counts[start] + self.beyond[cut]) / 2
        # Of two middle rows the nearer must not hide the further, so their mean is geometric.
        places = np.searchsorted(self.beyond, [half, half + 0.5])
        return self.levels[cut + 1] - middle, np.sqrt(self.levels[places] - middle).prod()

    def is_mode(self, start: int, cut: int) -> bool:
        """Return whether the cut-off rows are too many to be slips, two possible codes aside."""
        counts = np.sort(self.counts[start : cut + 1])
        varied = counts.sum() - counts[-2:][counts[-2:] > 1].sum()
        middle = self.levels[self.middles[cut]]
        gulf = self.levels[cut] - middle > _FAR_MODE**2 * (self.levels[cut + 1] - middle)
        # So wide a gap is more likely another unit, and then twice as many may be wrong.
        return bool(varied > max(_FEW, (1 + gulf) * _MOST_VARIED * self.not_zero))

    def is_amount(self, start: int, cut: int) -> bool:
        """Return whether the cut-off rows are zeros among amounts, as with "nothing sold"."""
        if start < cut or self.levels[cut]:
            return False
        rest = self.values[self.values < 0]
        return bool(-rest.mean() < _FAR_ZERO * rest.std())

    def chance(self, cut: int, value: float, times: float, cut_off: int) -> float:
        """Return the chance that `times` values, known to pass the edge, all reach `value`.

        The tail is a generalised Pareto distribution, which fits every kind from a bounded one to
        one with no mean. The chance is averaged over the shapes and widths that the labels allow,
        so few labels prove little. That `cut_off` rows did pass the edge counts for a long tail.
        """
        # The more is cut off, the deeper the tail must go to show its shape.
        last = min(self.middles[cut], cut + 1 + max(_TAIL, 10 * cut))
        levels, counts = self.levels[cut + 1 : last + 1], self.counts[cut + 1 : last]
        stride, steps = 1 + len(counts) // (2 * _TAIL), -np.diff(levels)
        excess = levels[:-1:stride] - levels[-1]
        weights = np.add.reduceat(counts, np.arange(0, len(counts), stride))
        # No real tail follows the formula exactly, so there is a limit to what rows can prove.
        trust = min(1, 2 * _TAIL / counts.sum())
        # Rounded values are a step apart anyway, and round numbers draw piles at wide steps.
        reach = max(value - levels[-1] - (2 * steps.max() if times > 1 else steps.min()), excess[0])
        widths = _WIDTHS * max(np.median(excess), 1e-200)

        def surprise(x: np.ndarray) -> np.ndarray:
            ratios = np.maximum(x[:, None, None] * _SHAPES / widths, 1e-15 - 1)
            return np.log1p(ratios) / _SHAPES

        at_edge, at_value = surprise(np.array([excess[0], reach]))
        fit = -(1 + _SHAPES) * np.tensordot(weights, surprise(excess), 1) - cut_off * at_edge
        fit = trust * (fit - weights.sum() * np.log(widths)) - np.abs(_SHAPES) / _USUAL_SHAPE
        belief = np.exp(fit - fit.max())
        return float(np.average(np.exp(times * (at_edge - at_value)), weights=belief))


@dataclass(frozen=True)
class _Pass:
    """One search for wild values among the labels of `rows`."""

    points: np.ndarray
    values: np.ndarray
    rows: np.ndarray
    rng: np.random.Generator

    def wild_rows(self) -> list[np.ndarray]:
        """Return the wild rows of each group that has any."""
        ends = [list(self._groups(_End(self.values[self.rows], side))) for side in (1, -1)]
        if not (apart := [group.rows for groups in ends for group in groups]):
            return []
        rest, found = self._subsample(np.setdiff1d(self.rows, np.concatenate(apart))), []
        for groups in ends:
            real = False  # once real values lie further out, only a code can be wild
            for group in groups:
                if group.piled or not real:
                    wild = self._unexplained(group, rest)
                    found.append(wild)
                    real |= not len(wild)
        return [rows for rows in found if len(rows)]

    def _groups(self, end: _End) -> Iterator[_Outliers]:
        """Yield the groups that the tail at this end does not reach, the furthest first."""
        start = 0
        for cut in np.flatnonzero(end.gaps | end.piles).tolist():
            piled = cut - start < 2 and bool(end.piles[start : cut + 1].all())
            if not (piled or end.gaps[cut]) or end.is_mode(start, cut) or end.is_amount(start, cut):
                continue
            if group := self._pile(end, start, cut) if piled else self._slips(end, start, cut):
                yield group
                start = cut + 1
        if group := self._scattered(end, start):
            yield group

    def _scattered(self, end: _End, start: int) -> _Outliers | None:
        """Judge many slips of varied values, which leave no gap, though most lie too far out."""
        ladder = start + np.unique(np.geomspace(_FEW + 1, len(end.values) + 1, 30).astype(int)) - 1
        cuts = [cut for cut in ladder[ladder < len(end.gaps)] if not end.is_mode(start, cut)]
        for cut in sorted(cuts, key=lambda cut: np.divide(*end.distances(start, cut))):
            edge, typical = end.distances(start, cut)
            if typical >= _FAR**2 * edge and (group := self._slips(end, start, cut)):
                # The cut took ordinary rows too, so those in the nearer half of the way stay.
                halfway = end.levels[cut + 1] + np.sqrt(edge * typical) - edge
                return _Outliers(group.rows[end.side * self.values[group.rows] > halfway], False)
        return None

    def _pile(self, end: _End, start: int, cut: int) -> _Outliers | None:
        """Judge rows that share a value. The more they are, the less of a gap they need."""
        rows = self.rows[end.between(start, cut)]
        chance = end.chance(cut, end.levels[cut], max(1, len(rows) / end.counts[cut + 1]), 1)
        if chance < self._bar or self._off_by_factor(end, cut, rows, chance):
            # One branch may write −999 for every gap, so that the features would seem to explain
            # it. A positive pile may be a flat price.
            return _Outliers(rows, True, certain=end.side < 0 < end.levels[cut] and end.gaps[cut])
        # No gap sets −1 apart from counts, but nothing else is negative.
        if end.crosses[cut] and (len(end.levels) > _SHORT_SCALE or end.levels[cut + 1] < 0):
            return _Outliers(rows, True)
        return None

    def _slips(self, end: _End, start: int, cut: int) -> _Outliers | None:
        """Judge varied values, at first by their median alone, to spare a small second mode."""
        rows = self.rows[end.between(start, cut)]
        cut_off = min(len(rows), _FEW) if end.gaps[cut] else len(rows)
        edge, typical = end.distances(start, cut)
        chance = end.chance(cut, end.levels[cut + 1] + typical - edge, 1, cut_off)
        past_modes = typical >= _FAR_MODE * edge
        wild = chance < self._slip_bar if past_modes else chance < self._bar and len(rows) <= _FEW
        if not wild and end.gaps[cut] and (past_modes or end.crosses[cut]):
            # Here their number may count. True losses start at zero, and so leave no gap.
            wild = end.chance(cut, end.levels[cut], len(rows), cut_off) < self._bar
        return (
            _Outliers(rows, False) if wild or self._off_by_factor(end, cut, rows, chance) else None
        )

    @property
    def _bar(self) -> float:
        return float(np.clip(_BAR / len(self.rows), *_BAR_BOUNDS))

    @property
    def _slip_bar(self) -> float:
        return float(np.clip(_SLIP_BAR / len(self.rows), *_SLIP_BAR_BOUNDS))

    def _off_by_factor(self, end: _End, cut: int, rows: np.ndarray, chance: float) -> bool:
        """Return whether, among amounts, `rows` are too many times what their features predict.

        At the low end they are too many times less. `chance` is that of their values alone.
        """
        rest = self.rows[end.values < end.levels[cut]]
        if self.values[rest].min() < 0 or not self.values[rows].all():
            return False
        rest, rows = self._subsample(rest[self.values[rest] > 0]), self._subsample(rows)
        if len(rest) < _FEWEST:
            return False
        logs = np.log(self.values[rest])
        held_out, guesses = _ridge(self.points[rest], logs, self.points[rows])
        own = end.side * (np.log(np.abs(self.values[rows])) - guesses)
        if (typical := np.quantile(own, 0.5, method="lower")) < np.log(_FACTOR):
            return False
        if chance < self._slip_bar:
            return True
        # On this scale a Pareto tail of any weight is exponential, and a lognormal one is lighter.
        errors = np.sort(end.side * (logs - held_out))[::-1][: min(len(rest) // 2, _TAIL) + 1]
        excess, gap = errors - errors[-1], max(typical - errors[0], 0)
        total = excess.sum() + min(len(rows), _FEW) * excess[0] + 1e-12
        return bool((1 + gap / total) ** (1 - len(errors)) < self._bar)

    def _unexplained(self, group: _Outliers, rest: np.ndarray) -> np.ndarray:
        """Return the rows of `group` whose values the features do not account for."""
        points, values, rows = self.points, self.values, group.rows
        if group.certain or not points.shape[1]:
            return rows
        if _singled_out(points[rest], points[self._subsample(rows)], int(self.rng.integers(2**31))):
            return rows[:0]
        foreseen = _foreseen(points[rest], values[rest], points[rows], values[rows])
        if group.piled:  # one value is a code on all of its rows, or on none
            foreseen[:] = foreseen.mean() > 0.5
        return rows[~foreseen]

    def _subsample(self, rows: np.ndarray) -> np.ndarray:
        return rows if len(rows) <= _SAMPLE else self.rng.choice(rows, _SAMPLE, replace=False)


def _singled_out(rest: np.ndarray, group: np.ndarray, seed: int) -> bool:
    """Return whether the features tell `group` from `rest`, as they would a luxury segment."""
    if len(group) < 2:
        return False
    from scipy.stats import rankdata
    from sklearn.ensemble import ExtraTreesRegressor

    points = np.vstack([rest, group])
    member = np.arange(len(points)) >= len(rest)

    def ranks_first(scores: np.ndarray) -> bool:
        """Test, by Fisher's method, whether any column of `scores` puts the group ahead."""
        ahead = rankdata(-scores, axis=0)[member] - rankdata(-scores[member], axis=0)
        lead = -np.log((ahead + 0.5) / (len(rest) + 1)).mean(axis=0).min()
        luck = gammaincc(len(group), len(group) * lead) * scores.shape[1]
        # A real segment can give more proof, the more rows there are, so more is asked of it.
        return bool(lead > _APART and luck < _BAR / len(group) / len(points))

    if ranks_first(np.hstack([points, -points])):
        return True
    if ranks_first(_ridge(points, member.astype(np.float64), points[:0])[0][:, None]):
        return True
    trees = ExtraTreesRegressor(
        60,
        max_depth=6,
        max_features=min(points.shape[1], 30),
        bootstrap=True,
        oob_score=True,
        random_state=seed,
    )
    return ranks_first(trees.fit(points, member).oob_prediction_[:, None])


def _foreseen(
    rest: np.ndarray, known: np.ndarray, group: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return a mask of the `values` that the trend of the `known` ones goes a third of the way to.

    Such a row is as far out in its features as in its value. The trend is tried as a line, and
    as growth by a factor.
    """
    centre, unit = np.median(known), known.std() or 1.0
    known, values = (known - centre) / unit, (values - centre) / unit
    edge = np.arcsinh(values.clip(known.min(), known.max()))
    gap = np.arcsinh(values) - edge
    guesses = np.arcsinh(_ridge(rest, known, group)[1]), _ridge(rest, np.arcsinh(known), group)[1]
    return np.any([(guess - edge) * gap > gap**2 / 3 for guess in guesses], axis=0)


def _ridge(points: np.ndarray, y: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Predict each `y` from the other rows, and the `new` rows from all, by the best penalty."""
    centre, centred = points.mean(axis=0, dtype=np.float64), y - y.mean()
    u, s, vt = np.linalg.svd(points - centre, full_matrices=False)
    penalties = np.geomspace(1e-3, 10, 5)[:, None] * (np.mean(s**2) if s.any() else 1.0)
    along, kept = u.T @ centred, s**2 / (s**2 + penalties)
    errors = (centred - (kept * along) @ u.T) / (1 - 1 / len(y) - kept @ (u**2).T)
    best = np.square(errors).sum(axis=1).argmin()
    slopes = vt.T @ (along * s / (s**2 + penalties[best]))
    return y - errors[best], y.mean() + (new - centre) @ slopes
