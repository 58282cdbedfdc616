"""Centred regularisation (Mai and Couillet): F_U = (αI − Ŵ_UU)⁻¹ Ŵ_UL F_L, Ŵ = P W P."""

from collections.abc import Sequence

import numpy as np

from mdrl_scale.errors import InputError
from mdrl_scale.propagate.centring import Centring
from mdrl_scale.propagate.cg import conjugate_gradients
from mdrl_scale.propagate.problem import Problem, Run, Solution
from mdrl_scale.propagate.shifts import shifted_solutions
from mdrl_scale.propagate.solvers.harmonic import fill_faded

USUAL_RATIO = 1.01  # α over the top eigenvalue
_ILL_CONDITIONED = 1.005  # from this α up, coarse levels save no iterations


def centred(problem: Problem) -> Solution:
    """Solve at the given α, at a `ratio` to the top eigenvalue, or where ‖F_U‖² = |U| e²."""
    settings = problem.settings
    given = [name for name in ("alpha", "ratio", "e") if getattr(settings, name) is not None]
    if len(given) > 1:
        raise InputError(f"Each of {' and '.join(given)} sets centred's strength: give only one.")
    centring, attained = Centring(problem), True
    if settings.alpha is not None:
        alpha = centring.checked(settings.alpha)
    elif settings.e is not None:
        alpha, attained = centring.alpha_for_norm(settings.e)
    else:
        alpha = centring.alpha_for_ratio(settings.ratio or _default_ratio(problem))
    if not attained:
        problem.job.warn(f"No α gives scores as large as e={settings.e}.", "Lower propagate.e.")
    solution, run = conjugate_gradients(
        problem,
        centring.system(alpha),
        held=centring.held(),
        # Only then is the system a Laplacian with a positive excess, apart from its border.
        multilevel=centring.normalise and 1 < alpha < _ILL_CONDITIONED,
    )
    return _rescaled(centring, alpha, solution, run.then(Run(attained)))


def centred_at_ratios(problem: Problem, ratios: Sequence[float]) -> list[Solution]:
    """Solve at each ratio of α to the top eigenvalue, all from one Krylov space."""
    centring = Centring(problem)
    top = centring.eigenvalue(min(ratios))
    alphas = np.array([centring.alpha_for_ratio(ratio, min(ratios)) for ratio in ratios])
    system, held = centring.system(1), centring.held()
    solutions = shifted_solutions(problem, system, held, alphas - 1, alphas - top)
    return [
        _rescaled(centring, alpha, solution + held, run)
        for alpha, (solution, run) in zip(alphas.tolist(), solutions, strict=True)
    ]


def ratio_for_labels(labelled: int, rows: int) -> float:
    """Return the ratio for a complete graph. The fewer rows are labelled, the nearer it is to 1."""
    return max(USUAL_RATIO, 1 + labelled / max(rows - labelled, labelled))


def _default_ratio(problem: Problem) -> float:
    if not problem.operator.complete:
        return USUAL_RATIO
    return ratio_for_labels(int(problem.counts.sum()), problem.operator.size)


def _rescaled(centring: Centring, alpha: float, scores: np.ndarray, run: Run) -> Solution:
    """Turn the system's variables back into scores."""
    problem = centring.problem
    scores *= centring.root[:, None].astype(np.float32)
    if len(problem.columns) == problem.classes > 1 and problem.one_hot:
        run = run.then(fill_faded(problem, scores))
    details = {"alpha": alpha * centring.unit, "normalise": centring.normalise}
    if centring.found is not None:
        details["eigenvalue"] = centring.found * centring.unit
    return Solution(scores, run, details)
