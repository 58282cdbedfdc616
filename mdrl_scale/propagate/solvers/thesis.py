"""The propagation of Wauquier's thesis (2017), alone and with an outside classifier.

Q is W with its columns normalised, and then its rows. That is the random walk on the symmetric
D⁻¹ W D⁻¹, so the same solver serves.
"""

from dataclasses import replace

import numpy as np

from mdrl_scale.errors import InputError
from mdrl_scale.propagate.cg import conjugate_gradients
from mdrl_scale.propagate.problem import Problem, Run, Solution
from mdrl_scale.propagate.solvers.harmonic import harmonic
from mdrl_scale.propagate.system import System

DEFAULT_ETA = 0.1


def thesis(problem: Problem) -> Solution:
    """Solve F_U = (I − Q_UU)⁻¹ Q_UL Y_L."""
    return harmonic(_normalised(problem))


def with_prior(problem: Problem) -> Solution:
    """Solve F_U = (I − (1−η) Q_UU)⁻¹ ((1−η) Q_UL Y_L + η h_U), for a classifier's scores h."""
    if problem.prior is None:
        raise InputError("propagate=prior needs an outside classifier's scores for every row.")
    eta = DEFAULT_ETA if problem.settings.eta is None else problem.settings.eta
    if eta == 0:
        return replace(thesis(problem), details={"eta": eta})
    held = problem.spread_out(problem.label_rows())
    if eta == 1:
        scores = np.where(problem.labelled[:, None], held, problem.prior)
        return Solution(scores, Run(), {"eta": eta})
    operator = _normalised(problem).operator
    pull = operator.positive_degrees * (eta / (1 - eta))
    system = System(operator, ~problem.labelled, pull)
    source = problem.prior * pull[:, None].astype(np.float32)
    scores, run = conjugate_gradients(problem, system, source=source, held=held)
    return Solution(scores, run, {"eta": eta})


def _normalised(problem: Problem) -> Problem:
    graph = problem.operator
    scale = np.sqrt(graph.mean_degree) / graph.positive_degrees
    return replace(problem, operator=graph.remember("thesis", lambda: graph.scaled(scale)))
