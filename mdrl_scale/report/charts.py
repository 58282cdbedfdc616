"""Geometry of the page's charts. The templates draw it as SVG, so every text is escaped there."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdrl_scale.report.words import number

COLOURS = (
    *("#2a6fb5", "#e8801a", "#2f9e5b", "#d6404e", "#8a63c7", "#8c5a48"),
    *("#e070bd", "#6f7782", "#b3b01e", "#1cb5c9", "#12305e", "#f2c14e"),
)

_LEFT, _RIGHT, _TOP, _BOTTOM = 54, 384, 10, 196  # inside the 400 × 236 box of parts.html
_MOST_POINTS = 300
_MOST_CONFUSED_CLASSES = 12


@dataclass(frozen=True)
class LineChart:
    lines: list[tuple[str, list[tuple[float, float]]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class Confusion:
    classes: list[int]  # all of them if they are few, or else those most often confused
    counts: list[list[int]]
    totals: list[int]  # held-out rows of each class shown, whatever they were taken for
    mistakes: list[tuple[int, int, int]]  # true class, predicted class, rows; commonest first


def line_chart(
    series: Mapping[str, Sequence[Any]], *, logarithmic: bool = False
) -> LineChart | None:
    """Place lines on shared axes. Return None if there is no point to draw."""
    curves = {}
    for name, pairs in series.items():
        points = np.array(pairs, dtype=float).reshape(-1, 2)
        if logarithmic:
            points = points[points[:, 1] > 0]
            points[:, 1] = np.log10(points[:, 1])
        points = points[np.isfinite(points).all(axis=1)]
        if len(points):
            kept = np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round()
            curves[name] = points[np.argsort(points[:, 0], kind="stable")][kept.astype(int)]
    if not curves:
        return None

    x, y = np.vstack(list(curves.values())).T
    x_ticks, y_ticks = _ticks(x.min(), x.max(), 1), _ticks(y.min(), y.max(), int(logarithmic))

    def across(values: np.ndarray) -> list[float]:
        return np.interp(values, x_ticks[[0, -1]], [_LEFT, _RIGHT]).round(1).tolist()

    def up(values: np.ndarray) -> list[float]:
        return np.interp(values, y_ticks[[0, -1]], [_BOTTOM, _TOP]).round(1).tolist()

    y_labels = [f"{10**tick:.0e}" if logarithmic else number(tick) for tick in y_ticks]
    return LineChart(
        lines=[
            (name, list(zip(across(points[:, 0]), up(points[:, 1]), strict=True)))
            for name, points in curves.items()
        ],
        x_ticks=list(zip(across(x_ticks), map(number, x_ticks), strict=True)),
        y_ticks=list(zip(up(y_ticks), y_labels, strict=True)),
    )


def dots(
    points: np.ndarray, codes: np.ndarray, given: np.ndarray, side: int = 400
) -> list[tuple[float, float, int, bool]]:
    """Return each row's (x, y, colour, given) in a square. Far outliers sit on its edge."""
    finite = np.flatnonzero(np.isfinite(points).all(axis=1))
    if not len(finite):
        return []
    # Shuffled, so that no class is painted over the others when the rows come sorted.
    order = np.random.default_rng(0).permutation(finite)
    order = order[np.argsort(given[order], kind="stable")]  # given labels go on top
    shown = points[order].astype(float)
    low, high = np.percentile(shown, [1, 99], axis=0)
    spread = np.where(high > low, high - low, 1.0)
    place = np.clip(0.5 + 0.8 * (shown - (low + high) / 2) / spread, 0.015, 0.985) * side
    columns = (place[:, 0].round(1), (side - place[:, 1]).round(1), codes[order] % len(COLOURS))
    return list(zip(*(c.tolist() for c in columns), given[order].tolist(), strict=True))


def confusion(cells: Sequence[Sequence[int]]) -> Confusion:
    """Turn (true class, predicted class, rows) cells into a matrix small enough to read."""
    counts = {(int(true), int(predicted)): int(rows) for true, predicted, rows in cells}
    totals: Counter[int] = Counter()
    for (true, _), rows in counts.items():
        totals[true] += rows
    mistakes = sorted(
        ((true, other, rows) for (true, other), rows in counts.items() if true != other),
        key=lambda cell: -cell[2],
    )
    involved = [code for cell in mistakes for code in cell[:2]]
    classes = sorted(list(dict.fromkeys(involved + sorted(totals)))[:_MOST_CONFUSED_CLASSES])
    return Confusion(
        classes=classes,
        counts=[[counts.get((true, other), 0) for other in classes] for true in classes],
        totals=[totals[code] for code in classes],
        mistakes=mistakes,
    )


def _ticks(low: float, high: float, least_step: float) -> np.ndarray:
    """Return about five round values that enclose the range."""
    if high - low <= 1e-3 * abs(high):
        high = low + max(0.05 * abs(low), least_step) or 1.0
    rough = max((high - low) / 5, least_step)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = unit * next(factor for factor in (1, 2, 5, 10) if factor * unit >= rough * (1 - 1e-9))
    return np.arange(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1) * step
