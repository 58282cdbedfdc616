"""Find the labels of a regression that are slips or codes for "missing", before any fit."""

from collections.abc import Iterator

import numpy as np

_CHANCE = 2e-3
_FAR = 2.0
_PILE = 3
_MOST, _MOST_VARIED, _FEW = 0.4, 0.1, 3
_FEWEST = 6
_TAIL, _TAIL_ROWS = 50, 100
_SHAPES = np.linspace(0.01, 2, 40)[:, None]
_USUAL_SHAPE = 0.3
_WIDTHS = np.geomspace(0.02, 50, 40)
_SAMPLE = 1000
_MULT = 3


def wild_values(points: np.ndarray, values: np.ndarray, seed: int) -> np.ndarray:
    """Return a mask of the `values` that are almost surely slips."""
    values = np.asarray(values, np.float64)
    wild = ~np.isfinite(values)
    finite = np.flatnonzero(~wild)
    groups = [finite[rows] for side in (1, -1) for rows in _set_apart(side * values[finite], side)]
    if not groups:
        return wild
    rng = np.random.default_rng(seed)
    rest = _some(np.setdiff1d(finite, np.concatenate(groups)), rng)
    for rows in groups:
        own = values[rows]
        code = len(rows) >= _PILE and own.max() < 0 and len(np.unique(own)) <= 2
        if code or not points.shape[1]:
            wild[rows] = True
        elif not _singled_out(points[rest], points[_some(rows, rng)], seed):
            wild[rows] = ~_foreseen(points[rest], values[rest], points[rows], own)
    return wild


def _set_apart(values: np.ndarray, side: int) -> Iterator[np.ndarray]:
    levels, counts = (part[::-1] for part in np.unique(values, return_counts=True))
    above = np.cumsum(counts)
    cuts = np.flatnonzero(above <= min(_MOST * len(values), len(values) - _FEWEST))
    cuts = cuts[cuts < len(levels) - 2]
    middles = (cuts + len(levels) + 1) // 2
    middles = np.maximum(middles, cuts + 2)
    far = levels[cuts] - levels[middles] >= _FAR * (levels[cuts + 1] - levels[middles])
    crosses = (side < 0) & (levels[cuts] > 0) & (levels[cuts + 1] <= 0)
    piled = (counts[cuts] >= _PILE) & (levels[cuts] != 0)
    start = 0
    for cut in cuts[far | crosses | piled]:
        own = counts[start : cut + 1]
        pile = len(own) <= 2 and own.min() >= _PILE
        if not (far[cut] or crosses[cut] or pile):
            continue
        commonest = np.sort(own)[-2:]
        if own.sum() - commonest[commonest >= _PILE].sum() > max(_FEW, _MOST_VARIED * len(values)):
            continue
        tail = slice(cut + 1, min(middles[cut], cut + 1 + _TAIL) + 1)
        times = own.sum() if pile else min(own.sum(), _MULT)
        if _chance(levels[cut], times, levels[tail], counts[tail]) < _CHANCE:
            yield np.flatnonzero((values >= levels[cut]) & (values <= levels[start]))
            start = cut + 1


def _chance(value: float, times: int, levels: np.ndarray, counts: np.ndarray) -> float:
    excess, weights = levels[:-1] - levels[-1], counts[:-1].astype(np.float64)
    weights *= min(1, _TAIL_ROWS / weights.sum())
    step = -np.diff(levels).min() if times < _PILE else -np.diff(levels).min(initial=0)
    reach = max(value - levels[-1] - step, excess[0])
    widths = _WIDTHS * np.median(excess)

    def surprise(x: np.ndarray) -> np.ndarray:
        return np.log1p(x[:, None, None] * _SHAPES / widths) / _SHAPES

    fit = -(1 + _SHAPES) * np.tensordot(weights, surprise(excess), 1)
    fit -= weights.sum() * np.log(widths) + _SHAPES / _USUAL_SHAPE
    belief = np.exp(fit - fit.max())
    edge, beyond = surprise(np.array([excess[0], reach]))
    return float((belief * np.exp(times * (edge - beyond))).sum() / belief.sum())


def _singled_out(rest: np.ndarray, group: np.ndarray, seed: int) -> bool:
    if len(group) < 2:
        return False
    from sklearn.ensemble import ExtraTreesRegressor

    points = np.vstack([rest, group]).astype(np.float64)
    member = np.arange(len(points)) >= len(rest)
    trees = ExtraTreesRegressor(
        40,
        max_features=min(points.shape[1], 30),
        max_depth=6,
        bootstrap=True,
        oob_score=True,
        random_state=seed,
    )
    for scores in (
        _ridge(points, member * 1.0, points[:0])[0],
        trees.fit(points, member).oob_prediction_,
    ):
        others = np.sort(scores[~member])
        ahead = (
            len(rest)
            - (
                np.searchsorted(others, scores[member])
                + np.searchsorted(others, scores[member], "right")
            )
            / 2
        )
        if -np.log((ahead + 0.5) / (len(rest) + 1)).mean() > 1.5 + 3 / np.sqrt(len(group)):
            return True
    return False


def _foreseen(
    rest: np.ndarray, known: np.ndarray, group: np.ndarray, values: np.ndarray
) -> np.ndarray:
    centre, unit = np.median(known), known.std() or 1.0
    known, values = (known - centre) / unit, (values - centre) / unit
    edge = np.arcsinh(values.clip(known.min(), known.max()))
    plain = np.arcsinh(_ridge(rest, known, group)[1])
    bent = _ridge(rest, np.arcsinh(known), group)[1]
    gap = np.arcsinh(values) - edge
    return np.any([(guess - edge) * gap > gap**2 / 3 for guess in (plain, bent)], axis=0)


def _ridge(points: np.ndarray, y: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = points.mean(axis=0, dtype=np.float64)
    u, s, vt = np.linalg.svd(points - centre, full_matrices=False)
    pulls = np.geomspace(1e-3, 10, 5)[:, None] * (np.mean(s**2) or 1.0)
    along, kept = u.T @ (y - y.mean()), s**2 / (s**2 + pulls)
    errors = (y - y.mean() - (kept * along) @ u.T) / (1 - 1 / len(y) - kept @ (u**2).T)
    best = np.square(errors).sum(axis=1).argmin()
    return y - errors[best], y.mean() + (new - centre) @ (vt.T @ (along * s / (s**2 + pulls[best])))


def _some(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= _SAMPLE else rng.choice(rows, _SAMPLE, replace=False)
