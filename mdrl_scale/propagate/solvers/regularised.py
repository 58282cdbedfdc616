"""The two regularisations of Belkin et al. (2004), with the Laplacian L = D − W.

Both take centred labels Y, and choose μ so that each column of F sums to 0 over the reached rows.
"""

import numpy as np

from mdrl_scale.propagate.cg import conjugate_gradients
from mdrl_scale.propagate.problem import Problem, Solution
from mdrl_scale.propagate.solvers.harmonic import extend
from mdrl_scale.propagate.system import System


def tikhonov(problem: Problem) -> Solution:
    """Solve F = (l γ L + I_L)⁻¹ (Y + μ 1), for l labels. By default l γ is 1 / the mean degree."""
    operator, labels = problem.operator, int(problem.counts.sum())
    gamma = problem.settings.gamma or 1 / (labels * operator.mean_degree)
    pull = 1 / (labels * gamma)
    source = np.column_stack([problem.spread_out(problem.label_rows(True)), problem.reached])
    source *= pull
    system = System(operator, problem.reached, problem.labelled * pull)
    both, run = conjugate_gradients(problem, system, source=source)
    sums = problem.column_sums(both)
    scores = both[:, :-1] - both[:, -1:] * (sums[:-1] / sums[-1]).astype(np.float32)
    return Solution(scores, run, {"gamma": gamma})


def interpolated(problem: Problem) -> Solution:
    """Solve F_U = −L_UU⁻¹ L_UL F_L with F_L = Y + μ 1: harmonic scores less their means."""
    scores, run = extend(problem, problem.spread_out(problem.label_rows(centred=True)))
    means = problem.column_sums(scores) / problem.column_sums(problem.reached)
    scores[problem.reached] -= means.astype(np.float32)
    return Solution(scores, run)
