"""Solve (A + σM) X = B for several σ with one set of products: shifts share a Krylov space."""

import numpy as np

from mdrl_scale.propagate.cg import ERROR_PER_TOLERANCE
from mdrl_scale.propagate.lanczos import Lanczos, divide
from mdrl_scale.propagate.problem import Problem, Run
from mdrl_scale.propagate.system import System


def shifted_solutions(
    problem: Problem, system: System, held: np.ndarray, shifts: np.ndarray, lowest: np.ndarray
) -> list[tuple[np.ndarray, Run]]:
    """A collective: return the free rows' solution and its `Run`, for each of the `shifts`.

    M is the system's pivots, and `lowest` each shifted system's smallest eigenvalue. Each shift
    factors its own tridiagonal matrix as L Δ Lᵀ while it grows, which is CG.
    """
    operator, kernels, settings = system.operator, system.operator.kernels, problem.settings
    rows, width = held.shape
    lanczos = Lanczos(system, system.right_side(None, held), problem.job)
    ones, no_groups = kernels.upload(np.ones(rows)), kernels.upload(np.full(rows, -1), np.int32)
    nothing = kernels.zeros(0, width)
    vectors = [(kernels.zeros(rows, width), kernels.zeros(rows, width)) for _ in shifts]

    def advance(shift: int, step: np.ndarray, keep: np.ndarray) -> None:
        scalars = np.array([step, keep])
        kernels.advance(scalars, ones, no_groups, nothing, lanczos.vector, *vectors[shift])

    runs = [Run(converged=False) for _ in shifts]
    first = lanczos.norms[0]
    remainders = np.tile(first, (len(shifts), 1))  # signed lengths of the residuals
    carried, energies = np.zeros_like(remainders), np.zeros_like(remainders)
    for shift in range(len(shifts)):
        advance(shift, 0 * first, 0 * first)
    sent = operator.link.bytes_sent
    while len(lanczos.diagonal) < settings.max_iterations and not all(r.converged for r in runs):
        lanczos.step()
        norm, following = lanczos.norms[-2:]
        for shift, run in enumerate(runs):
            if run.converged:
                continue
            pivot = lanczos.diagonal[-1] + shifts[shift] - carried[shift]
            step, multiplier = divide(remainders[shift], pivot), divide(following, pivot)
            # Lanczos vectors are stored at their own lengths, and so the directions are too.
            advance(shift, divide(step, norm), -multiplier * divide(following, norm))
            energies[shift] += step * remainders[shift]  # B·X, at most ‖B‖ ‖X‖
            remainders[shift] *= -multiplier
            carried[shift] = multiplier * following
            left = np.abs(remainders[shift])
            run.residuals.append(float(divide(left, first).max()))
            error = divide(left * first, lowest[shift] * energies[shift]).max()
            run.converged = bool(error <= ERROR_PER_TOLERANCE * settings.tolerance)
    sent = int(operator.ranks.max((operator.link.bytes_sent - sent) // len(lanczos.diagonal)))
    for run in runs:
        run.bytes_per_iteration = sent
    return [(kernels.download(x), run) for (_, x), run in zip(vectors, runs, strict=True)]
