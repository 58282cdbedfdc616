"""Label spreading (Zhou et al., 2004)."""

import numpy as np

from mdrl_scale.errors import InputError
from mdrl_scale.propagate.cg import Run, conjugate_gradients
from mdrl_scale.propagate.problem import Problem, Solution
from mdrl_scale.propagate.solvers.harmonic import fill_faded
from mdrl_scale.propagate.system import System

DEFAULT_ALPHA = 0.99
# Coarse levels spread rounding over rows whose scores are smaller still, so they wait until needed.
_MULTILEVEL_ABOVE = 0.999


def spreading(problem: Problem) -> Solution:
    """F = (I − α D^-½ W D^-½)⁻¹ Y, solved as (D/α − W) D^-½ F = D^½ Y / α.

    Scores that are no classes' are divided by those of a label of 1, which makes them means.
    """
    alpha = DEFAULT_ALPHA if problem.settings.alpha is None else problem.settings.alpha
    if alpha >= 1:
        raise InputError(f"For spreading, propagate.alpha must be below 1, not {alpha}.")
    labels = problem.label_rows()
    if alpha == 0:
        return Solution(problem.spread_out(labels), Run(), {"alpha": alpha})
    least = 0.0
    if not problem.one_hot:
        least = -float(problem.operator.ranks.max(-labels.min(initial=0)))
        labels = np.column_stack([labels - least, np.ones(len(labels))])
    elif len(problem.columns) < problem.classes:
        # The other classes say how large a row's scores are.
        labels = np.column_stack([labels, 1 - labels.sum(axis=1)])
    operator = problem.operator
    degrees = operator.positive_degrees
    root = np.sqrt(degrees / operator.mean_degree)
    scores, run = conjugate_gradients(
        System(operator, problem.reached, degrees / alpha - operator.degrees),
        problem.settings,
        problem.job,
        source=problem.spread_out(labels, degrees / root / alpha),
        multilevel=alpha > _MULTILEVEL_ABOVE,
        every_row=True,
    )
    scores *= root[:, None].astype(np.float32)
    np.maximum(scores, 0, out=scores)
    run = run.then(fill_faded(problem, scores))
    if not problem.one_hot:
        scores = np.minimum(scores, 1e6 * scores[:, -1:]) / scores[:, -1:].clip(1e-37) + least
    return Solution(scores[:, : len(problem.columns)], run, {"alpha": alpha})
