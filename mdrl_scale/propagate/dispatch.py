"""Run a solver on an operator, on every rank."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mdrl_scale.backend import Operator
from mdrl_scale.config.propagate import PropagateSettings
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.labels.labels import Labels
from mdrl_scale.propagate.problem import Problem, Result, Run, Solution
from mdrl_scale.propagate.solvers.centred import centred, centred_at_ratios
from mdrl_scale.propagate.solvers.harmonic import harmonic, laplacian
from mdrl_scale.propagate.solvers.mincut import mincut
from mdrl_scale.propagate.solvers.poisson import poisson
from mdrl_scale.propagate.solvers.regularised import interpolated, tikhonov
from mdrl_scale.propagate.solvers.spectral import spectral
from mdrl_scale.propagate.solvers.spreading import spreading
from mdrl_scale.propagate.solvers.thesis import thesis, with_prior
from mdrl_scale.runtime.job import Job

Solver = Callable[[Problem], Solution]

SOLVERS: dict[str, Solver] = {
    "centred": centred,
    "harmonic": harmonic,
    "spreading": spreading,
    "poisson": poisson,
    "thesis": thesis,
    "prior": with_prior,
    "laplacian": laplacian,
    "tikhonov": tikhonov,
    "interpolated": interpolated,
    "mincut": mincut,
    "spectral": spectral,
}
_BLOCK_NUMBERS = 1 << 25  # rows × columns solved at once; a solve holds about six such tables


def solve(
    operator: Operator,
    y: np.ndarray,
    classes: int,
    settings: PropagateSettings,
    job: Job,
    *,
    prior: np.ndarray | None = None,
) -> Result:
    """A collective: run the solver that `settings` names on this rank's part of a graph.

    `y` holds this rank's class numbers, and −1 where unlabelled. `prior` holds an outside
    classifier's scores of those rows, for the solver of that name.
    """
    if settings.name not in SOLVERS:
        raise InputError(f"{settings.name} is not a graph solver. They are: {', '.join(SOLVERS)}.")
    if prior is not None and prior.shape != (operator.rows, classes):
        raise InputError(f"The prior must be {operator.rows} × {classes}, not {prior.shape}.")
    problem = _problem(operator, y, classes, settings, job)
    return solve_problem(SOLVERS[settings.name], replace(problem, prior=prior))


def solve_problem(solver: Solver, problem: Problem) -> Result:
    """A collective: run a solver, on blocks of columns if there are too many to hold at once."""
    operator, prior, width = problem.operator, problem.prior, len(problem.columns)
    block = 16 * max(_BLOCK_NUMBERS // (16 * int(np.diff(operator.bounds).max())), 1)
    if width <= block or problem.settings.name == "spectral":  # which clusters all classes at once
        return _result(problem, solver(problem))
    scores, run = np.empty((operator.rows, width), np.float32), Run()
    for first in range(0, width, block):
        part = slice(first, first + block)
        own_prior = None if prior is None else prior[:, part]
        solution = solver(replace(problem, columns=problem.columns[part], prior=own_prior))
        scores[:, part], run = solution.scores, run.then(solution.run)
    return _result(problem, Solution(scores, run, solution.details))


def solve_ratios(
    operator: Operator,
    y: np.ndarray,
    classes: int,
    ratios: Sequence[float],
    settings: PropagateSettings,
    job: Job,
    *,
    columns: slice | None = None,
) -> list[Result]:
    """A collective: solve `centred` at several ratios, for about the cost of the hardest.

    Parameters
    ----------
    operator : Operator
        The graph, from `mdrl_scale.backend.make_operator`.
    y : int array of shape (rows,)
        Class numbers from 0, and -1 where a row has no label.
    classes : int
        The number of classes.
    ratios : sequence of float
        Ratios of α to the top eigenvalue, each above 1.
    settings : PropagateSettings
        Its `normalise`, `tolerance` and `max_iterations` are used.
    job : Job
        Receives any warning.
    columns : slice, optional
        The classes to score. By default, all.

    Returns
    -------
    list of Result
        One for each ratio.

    Examples
    --------
    >>> from mdrl_scale.backend import make_operator
    >>> path = make_operator(np.eye(4, k=1) + np.eye(4, k=-1))
    >>> y = np.array([0, -1, -1, 1])
    >>> results = solve_ratios(path, y, 2, [1.1, 2.0], PropagateSettings(), Job())
    >>> [result.labels.tolist() for result in results]
    [[0, 0, 1, 1], [0, 0, 1, 1]]
    """
    if len(ratios) == 0 or not all(1 < ratio < np.inf for ratio in ratios):
        raise InputError(f"Give one ratio or more, each above 1, not {list(ratios)}.")
    problem = _problem(operator, y, classes, settings, job)
    problem = replace(problem, columns=problem.columns[columns or slice(None)])
    if not problem.columns:
        raise InputError(f"{columns} selects none of the {classes} classes.")
    return [_result(problem, solution) for solution in centred_at_ratios(problem, ratios)]


def _problem(
    operator: Operator, y: np.ndarray, classes: int, settings: PropagateSettings, job: Job
) -> Problem:
    if y.shape != (operator.rows,):
        raise InputError(f"The graph has {operator.rows} rows, but y has shape {y.shape}.")
    if y.max(initial=-1) >= classes:
        raise InputError(f"y holds class number {y.max()}, but there are {classes} classes.")
    problem = Problem(operator, Labels.of(y, np.arange(classes)), range(classes), settings, job)
    if not problem.counts.any():
        raise InputError("No row has a label. Label at least one row of each class.")
    return problem


def _result(problem: Problem, solution: Solution) -> Result:
    scores, run = np.ascontiguousarray(solution.scores, np.float32), solution.run
    if problem.operator.ranks.any(not np.isfinite(scores).all()):
        raise MDRLError(
            f"propagate={problem.settings.name} overflowed: the weights span too many orders of "
            "magnitude. Use a wider kernel, or locally scaled weights."
        )
    if not run.converged and run.residuals:
        problem.job.warn(
            f"The solver did not converge in {len(run.residuals)} iterations.",
            "Raise propagate.max_iterations, or join the graph better with a larger graph.k.",
        )
    best = scores.argmax(axis=1)
    if problem.settings.name != "prior":  # which has its classifier to fall back on
        best[~problem.reached] = problem.counts[problem.columns].argmax()
    return Result(
        scores=scores,
        labels=np.array(problem.columns, np.int32)[best],
        converged=run.converged,
        reached=problem.reached,
        iterations=len(run.residuals),
        residuals=run.residuals,
        details={**solution.details, "bytes_per_iteration": run.bytes_per_iteration},
    )
