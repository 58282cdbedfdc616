"""Scores that are the weighted mean of their neighbours' scores."""

import numpy as np

from mdrl_scale.propagate.cg import conjugate_gradients
from mdrl_scale.propagate.problem import Problem, Run, Solution
from mdrl_scale.propagate.system import System

DEFAULT_A = -1.0
FAINTEST = 1e-30


def harmonic(problem: Problem) -> Solution:
    """Solve F_U = (D − W)_UU⁻¹ W_UL Y_L (Zhu and Ghahramani, 2002).

    With `clamp` c below 1, a labelled row is c parts its label and 1 − c its neighbours' mean.
    """
    clamp = problem.settings.clamp or 1.0
    if clamp == 1:
        scores, run = extend(problem, problem.spread_out(problem.label_rows()))
    else:
        pull = problem.labelled * problem.operator.positive_degrees * (clamp / (1 - clamp))
        system = System(problem.operator, problem.reached, pull)
        source = problem.spread_out(problem.label_rows(), pull)
        scores, run = conjugate_gradients(problem, system, source=source)
    if problem.one_hot:  # the scores are probabilities, but for rounding
        np.clip(scores, 0, 1, out=scores)
    return Solution(scores, run, {"clamp": clamp})


def laplacian(problem: Problem) -> Solution:
    """Solve F_U = −M_UU⁻¹ M_UL F_L, with M = I − D^(−1−a) W D^a (Mai and Couillet).

    F_L are the centred labels. D^a F is harmonic.
    """
    a = DEFAULT_A if problem.settings.a is None else problem.settings.a
    scale = (problem.operator.positive_degrees / problem.operator.mean_degree) ** a
    scores, run = extend(problem, problem.spread_out(problem.label_rows(centred=True), scale))
    scores /= scale[:, None]
    return Solution(scores, run, {"a": a})


def extend(
    problem: Problem, held: np.ndarray, known: np.ndarray | None = None
) -> tuple[np.ndarray, Run]:
    """Return the harmonic function that equals `held` on the `known`, or else labelled, rows."""
    free = problem.reached & ~(problem.labelled if known is None else known)
    system = System(problem.operator, free)
    return conjugate_gradients(problem, system, held=held)


def fill_faded(problem: Problem, scores: np.ndarray) -> Run:
    """Give the rows whose scores underflowed the proportions of nearby rows, in place."""
    sizes = np.abs(scores) @ np.ones(scores.shape[1], np.float32)
    known = sizes > FAINTEST
    faded = problem.reached & ~known & ~problem.labelled
    if not problem.operator.ranks.any(bool(faded.any())):
        return Run()
    held = scores / np.where(known, sizes, np.inf)[:, None]
    proportions, run = extend(problem, held, ~faded)
    scores[faded] = FAINTEST * proportions[faded]
    return run
