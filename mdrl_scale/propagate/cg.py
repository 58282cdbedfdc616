"""Preconditioned conjugate gradients on all columns at once. Each column keeps its own steps."""

import numpy as np

from mdrl_scale.backend.kernels import Array
from mdrl_scale.config.propagate import PropagateSettings
from mdrl_scale.propagate.checkpoint import Checkpoint
from mdrl_scale.propagate.lanczos import divide, lowest_ritz_pair
from mdrl_scale.propagate.multilevel import Multilevel
from mdrl_scale.propagate.problem import Problem, Run
from mdrl_scale.propagate.system import System

ERROR_PER_TOLERANCE = 5  # the bound on the relative error may be so many times the tolerance
_SPENT = 1e-24  # a relative residual near which float32 runs out of exponent
_CHECK_EVERY = 4


def conjugate_gradients(
    problem: Problem,
    system: System,
    *,
    source: np.ndarray | None = None,
    held: np.ndarray | None = None,
    multilevel: bool = True,
    every_row: bool = False,
) -> tuple[np.ndarray, Run]:
    """A collective: find X with (A X)_i = source_i on the free rows, and X = held on the others.

    The residual is ‖M⁻¹r‖ / ‖x‖. It must fall below the tolerance, and further where the smallest
    eigenvalue of M⁻¹A says that the error could be much larger. `every_row` asks each row to settle
    against its own size too, for scores that fade with distance.
    """
    settings, job = problem.settings, problem.job
    operator, kernels, link = system.operator, system.operator.kernels, system.operator.link
    r = system.right_side(source, held)
    rows, width = r.shape
    x, q = kernels.zeros(rows, width), kernels.zeros(rows, width)
    p = kernels.zeros(rows + operator.ghosts, width)
    levels = Multilevel(system, width, multilevel)

    def step_by(step: np.ndarray, lacking: np.ndarray, energy: np.ndarray) -> np.ndarray:
        """Update r, x and p. Return each column's step, new r·z and residual."""
        scalars = np.concatenate([step[None], lacking])
        new_energy = kernels.descend(scalars, system.inverse, system.border, q, r)
        coarse, coarse_energy = levels.correct(r)
        new_energy = link.sum(new_energy + coarse_energy)
        scalars[1] = divide(new_energy, energy) * (step > 0)
        norms = kernels.advance(scalars, system.inverse, levels.groups, coarse, r, p, x)
        zz, xx = link.sum(norms)
        return np.array([step, new_energy, np.sqrt(zz / np.where(xx > 0, xx, zz + (zz == 0)))])

    checkpoint = Checkpoint(job, system, (source, held, settings, multilevel), (x, r, p))
    history = checkpoint.resume() or [
        step_by(np.zeros(width), np.zeros((2, width)), np.ones(width))
    ]
    sent, resumed_at = link.bytes_sent, len(history)
    with job.watcher.progress("solving", None) as tick:
        while True:
            _, energy, residual = history[-1]
            checking = len(history) % _CHECK_EVERY == 0
            if checking:
                job.stop_if_asked(lambda: checkpoint.save(history))
            converged = _accurate(history, settings.tolerance)
            if converged and (not every_row or (checking and _settled(system, r, x, settings))):
                break
            if len(history) > settings.max_iterations or not residual.max() > _SPENT:
                break
            curvature, lacking = system.apply(p, q)
            step = divide(energy, curvature) * (residual > _SPENT) * (energy > 0)
            if not step.any():  # A is not positive definite, or nothing is left to gain
                break
            history.append(step_by(step, lacking, energy))
            tick(1)
    sent = int(operator.ranks.max((link.bytes_sent - sent) // max(len(history) - resumed_at, 1)))
    checkpoint.discard()
    solution = kernels.download(x)
    if held is not None:
        solution += held
    return solution, Run(converged, [float(line[2].max()) for line in history[1:]], sent)


def _accurate(history: list[np.ndarray], tolerance: float) -> bool:
    """Return whether the worst column's residual, and the bound on its error, are low enough."""
    column = history[-1][2].argmax()
    residual = history[-1][2, column]
    if not residual <= tolerance:  # NaN too
        return False
    steps, energies = np.array(history)[:, :2, column].T
    taken = np.count_nonzero(np.cumprod(steps[1:] > 0))
    if residual <= _SPENT or taken == 0:
        return True
    # The steps of CG are the Lanczos matrix of M⁻¹A in another form.
    steps, keeps = steps[1 : taken + 1], energies[1:taken] / energies[: taken - 1]
    diagonal = 1 / steps + np.append(0, keeps / steps[:-1])
    lowest, _ = lowest_ritz_pair(diagonal, np.sqrt(keeps) / steps[:-1])
    return bool(residual <= ERROR_PER_TOLERANCE * tolerance * lowest)


def _settled(system: System, r: Array, x: Array, settings: PropagateSettings) -> bool:
    """Return whether 99.9% of the free rows have a residual far below their own scores."""
    operator = system.operator
    ones = operator.kernels.upload(np.ones(r.shape[1]))
    moving = system.inverse * (abs(r) @ ones) >= (abs(x) @ ones) * (10 * settings.tolerance)
    count = int((moving & (system.inverse > 0)).sum())
    return bool(operator.ranks.sum(count) <= operator.size // 1000)
