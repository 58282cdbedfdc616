"""Label spreading (Zhou et al., 2004)."""

import numpy as np

from mdrl_scale.errors import InputError
from mdrl_scale.propagate.cg import conjugate_gradients
from mdrl_scale.propagate.problem import Problem, Run, Solution
from mdrl_scale.propagate.solvers.harmonic import fill_faded
from mdrl_scale.propagate.system import System

DEFAULT_ALPHA = 0.99
# Coarse levels spread rounding over rows whose scores are smaller still, so they wait until needed.
_MULTILEVEL_ABOVE = 0.999


def spreading(problem: Problem) -> Solution:
    """Solve F = (I − α D^-½ W D^-½)⁻¹ Y.

    For tags and numbers, F is divided by the scores of a label of 1, which makes it a weighted
    mean of the labels.
    """
    alpha = DEFAULT_ALPHA if problem.settings.alpha is None else problem.settings.alpha
    if alpha >= 1:
        raise InputError(f"For spreading, propagate.alpha must be below 1, not {alpha}.")
    labels = problem.label_rows()
    if alpha == 0:
        scores, run = problem.spread_out(labels), Run()
    elif problem.one_hot:
        if len(problem.columns) < problem.classes:
            # The other classes say how large a row's scores are.
            labels = np.column_stack([labels, 1 - labels.sum(axis=1)])
        scores, run = _spread(problem, labels, alpha)
    else:
        least = -float(problem.operator.ranks.max(-labels.min(initial=0)))
        labels = np.column_stack([labels - least, np.ones(len(labels))])
        scores, run = _spread(problem, labels, alpha)
        scores = np.minimum(scores, 1e6 * scores[:, -1:]) / scores[:, -1:].clip(1e-37) + least
    return Solution(scores[:, : len(problem.columns)], run, {"alpha": alpha})


def _spread(problem: Problem, labels: np.ndarray, alpha: float) -> tuple[np.ndarray, Run]:
    """Solve (D/α − W) D^-½ F = D^½ Y / α, for labels Y of which none is negative."""
    operator = problem.operator
    degrees = operator.positive_degrees
    root = np.sqrt(degrees / operator.mean_degree)
    scores, run = conjugate_gradients(
        problem,
        System(operator, problem.reached, degrees / alpha - operator.degrees),
        source=problem.spread_out(labels, degrees / root / alpha),
        multilevel=alpha > _MULTILEVEL_ABOVE,
        every_row=True,
    )
    scores *= root[:, None].astype(np.float32)
    np.maximum(scores, 0, out=scores)
    return scores, run.then(fill_faded(problem, scores))
