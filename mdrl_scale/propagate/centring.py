"""The centred weights Ŵ as a `System`, and the choice of α above their top eigenvalue.

Write N = M^-½ W M^-½, where the masses M are the degrees, or else the mean degree, which only
changes the unit of α. With u = M^½ 1, v = W M^-½ 1 and F = M^½ X, the matrix αI − P N P becomes

    αM − W + (u vᵀ + v uᵀ) / n − (1ᵀN1 / n²) u uᵀ.
"""

from typing import Any

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.optimize import brentq

from mdrl_scale.errors import InputError
from mdrl_scale.propagate.lanczos import Lanczos, lowest_ritz_pair
from mdrl_scale.propagate.problem import Problem
from mdrl_scale.propagate.system import Border, System
from mdrl_scale.store import content_key

_CLOSEST = 1e-5  # the least gap between α and λ that float32 resolves, as a share of λ
_SMALLEST_SCALE = 1e-4  # stands for |λ| where that is near 0
_MOST_STEPS = 600
_SMALL, _LARGE = 5_000, 100_000  # rows from which further digits of λ are not worth their time
_SKETCH = 64  # with more classes, the norm of the scores is estimated from so many mixtures


class Centring:
    """The centred system of one problem, and its choices of α. α and λ are in units of `unit`."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        operator, wish = problem.operator, problem.settings.normalise
        self.normalise = not operator.complete if wish is None else wish
        self.unit = 1.0 if self.normalise else operator.mean_degree
        self.mass = operator.positive_degrees
        if not self.normalise:
            self.mass = np.full(operator.rows, self.unit)
        self.root = np.sqrt(self.mass / operator.mean_degree)
        self.found: float | None = None  # λ, if it was needed
        self._border = operator.remember(("border", self.normalise), self._make_border)

    def system(self, alpha: float) -> System:
        operator, free = self.problem.operator, ~self.problem.labelled
        excess = alpha * self.mass - operator.degrees
        pivots = self.mass * max(abs(alpha), _SMALLEST_SCALE)
        return System(operator, free, excess, border=self._border, pivots=pivots)

    def held(self) -> np.ndarray:
        """Return the centred labels in the system's variables, with 0 in unlabelled rows."""
        return self.problem.spread_out(self.problem.label_rows(centred=True), 1 / self.root)

    def checked(self, given: float) -> float:
        """Return a user's α in units of `unit`, or raise `InputError` unless it is above λ."""
        alpha = given / self.unit
        if self._too_low(alpha):
            raise InputError(
                f"For centred, alpha must be above the top eigenvalue, here "
                f"{self.eigenvalue(1.01) * self.unit:.6g}, not {given}. Or give ratio or e instead."
            )
        return alpha

    def alpha_for_ratio(self, ratio: float, closest_ratio: float | None = None) -> float:
        """Return `ratio` times λ. If several ratios share one λ, the closest sets its accuracy."""
        top = self.eigenvalue(closest_ratio or ratio)
        return top + max(ratio - 1, _CLOSEST) * max(abs(top), _SMALLEST_SCALE)

    def eigenvalue(self, ratio: float) -> float:
        """Return λ, accurately enough for an α at that ratio to it. The operator caches it."""
        precision = 1e-5 if ratio >= 1.005 else 1e-6
        key = "eigenvalue", self.normalise, precision, self._key(self.problem.labelled)
        self.found = self.problem.operator.remember(key, lambda: self._top_eigenvalue(precision))
        return self.found

    def alpha_for_norm(self, e: float) -> tuple[float, bool]:
        """Return the α at which ‖F_U‖² = |U| e², and whether that norm can be reached."""
        y = self.problem.labels.values
        key = "norm", self.normalise, e, self.problem.settings.tolerance, self._key(y)
        alpha, attained, self.found = self.problem.operator.remember(key, lambda: self._search(e))
        return alpha, attained

    def _too_low(self, alpha: float) -> bool:
        """Return whether α is at most λ. A cheap bound on λ often spares computing it."""
        operator = self.problem.operator
        bound = float(operator.ranks.max((operator.degrees / self.mass).max(initial=0)))
        return alpha <= bound and alpha <= self.eigenvalue(1.01)

    def _key(self, values: np.ndarray) -> tuple[str, ...]:
        return tuple(self.problem.operator.ranks.gather(content_key(values)))

    def _make_border(self) -> Border:
        operator = self.problem.operator
        v = operator.multiply(1 / self.root) if self.normalise else operator.degrees
        n, total = operator.size, float(operator.ranks.sum((v / self.root).sum()))
        mix = np.array([[-total / n**2, 1 / n], [1 / n, 0]])
        return Border(np.column_stack([self.root, v]).astype(np.float32), mix)

    def _top_eigenvalue(self, precision: float) -> float:
        operator = self.problem.operator
        # Values shared by coarse groups are already close to the top of the spectrum.
        start = np.empty(0)
        random = np.random.default_rng(operator.ranks.rank)
        for level in reversed(operator.hierarchy.levels):
            values = start if len(start) else random.standard_normal(len(level.cuts))
            start = np.append(values, 1)[level.groups]
        start = (start + 0.3 * random.standard_normal(operator.rows) / self.root) * self.mass
        system = self.system(1)  # whose lowest eigenvalue is 1 − λ
        lanczos = Lanczos(system, system.right_side(start[:, None], None), self.problem.job)
        top = -np.inf
        for steps in range(1, _MOST_STEPS + 1):
            lanczos.step()
            if steps % 6 and lanczos.norms[-1][0] > 0:
                continue
            diagonal, beside = lanczos.tridiagonal(0)
            if len(diagonal) == 0:  # no unlabelled row
                return 1.0
            lowest, last = lowest_ritz_pair(diagonal, beside[:-1])
            gain, top = 1 - lowest - top, 1 - lowest
            residual, enough = beside[-1] * last, precision * max(abs(top), _SMALLEST_SCALE)
            # In a cluster of eigenvalues, the value settles long before its vector does.
            settled = operator.size > _SMALL and residual <= 200 * enough and gain <= enough
            if self.normalise and operator.size > _LARGE and top > 1 - 500 * precision:
                # α will be above 1, and so above λ, whatever is still missed.
                settled = residual <= 400 * enough and gain <= 10 * enough
            if settled or residual <= enough:
                break
        return top

    def _search(self, e: float) -> tuple[float, bool, float | None]:
        """Do the work of `alpha_for_norm`, by Gauss quadrature on each column's Krylov space."""
        problem, system = self.problem, self.system(1)
        mixtures = np.eye(problem.classes)
        if problem.classes > _SKETCH:
            signs = np.random.default_rng(0).choice([-1, 1], (problem.classes, _SKETCH))
            mixtures = signs / np.sqrt(_SKETCH)
        # A few columns at a time, as the labels of many classes would fill the memory.
        spans = (range(problem.classes)[i : i + _SKETCH] for i in range(0, len(mixtures), _SKETCH))
        labels: Any = sum(problem.labels.right_hand_side(span) @ mixtures[span] for span in spans)
        held = problem.spread_out(problem.centred(labels), 1 / self.root)
        lanczos = Lanczos(system, system.right_side(None, held), problem.job)
        unlabelled = problem.operator.size - problem.counts.sum()
        target = unlabelled * e**2 * problem.operator.mean_degree
        if not lanczos.norms[0].any():
            return self.alpha_for_ratio(2), bool(unlabelled == 0), self.found
        tolerance = problem.settings.tolerance
        alpha, attained = _alpha_for_target(lanczos, target, -np.inf, tolerance)
        # The labels' Krylov spaces can miss the top eigenvector, which α must still clear.
        if self._too_low(alpha):
            alpha, attained = _alpha_for_target(lanczos, target, self.eigenvalue(1.01), tolerance)
        return alpha, attained, self.found


def _alpha_for_target(
    lanczos: Lanczos, target: float, floor: float, tolerance: float
) -> tuple[float, bool]:
    """Return the α above `floor` whose scores have the squared norm `target`, and if one has.

    The Krylov spaces are extended until the norm at the last α no longer moves.
    """
    alpha, norm = np.inf, 0.0
    while True:
        for _ in range(4 + len(lanczos.diagonal) // 16):
            lanczos.step()
        nodes, weights = _quadrature(lanczos)
        settled = abs(np.sum(weights / (alpha - nodes) ** 2) - norm) < 5 * tolerance * norm
        top = max(floor, nodes.max())
        least = _CLOSEST * max(abs(top), _SMALLEST_SCALE)
        alpha = top + _gap_for_norm(top - nodes, weights / target, least)
        norm = np.sum(weights / (alpha - nodes) ** 2)
        if settled or len(lanczos.diagonal) >= _MOST_STEPS:
            return alpha, bool(abs(norm / target - 1) < 1e-3)


def _quadrature(lanczos: Lanczos) -> tuple[np.ndarray, np.ndarray]:
    """Return Ritz values of Ŵ_UU, and the squared components of the right sides along them."""
    nodes, weights = [], []
    for column in np.flatnonzero(lanczos.norms[0]):
        diagonal, beside = lanczos.tridiagonal(int(column))
        values, vectors = eigh_tridiagonal(diagonal, beside[:-1])
        nodes.append(1 - values)
        weights.append((lanczos.norms[0][column] * vectors[0]) ** 2)
    return np.concatenate(nodes), np.concatenate(weights)


def _gap_for_norm(depths: np.ndarray, weights: np.ndarray, least: float) -> float:
    """Return the g, no less than `least`, at which Σ weights / (g + depths)² = 1."""

    def surplus(gap: float) -> float:
        return float(np.sum(weights / (gap + depths) ** 2)) ** -0.5 - 1

    if surplus(least) >= 0:
        return least
    return brentq(surplus, least, 2 * np.sqrt(weights.sum()), xtol=1e-6 * least)
