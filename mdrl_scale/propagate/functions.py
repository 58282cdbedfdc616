"""The four main solvers as plain functions of a weight matrix and labels.

`W` is symmetric: scipy sparse, dense, or an `Operator` from `make_operator`, which keeps its
set-up from one call to the next. `y` has a label a row, and −1 where unlabelled. The columns of
the scores are y's classes, sorted, and the labels are in y's own values.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from mdrl_scale.backend import LowRank, Operator, make_operator
from mdrl_scale.backend.ordering import with_neighbours_together
from mdrl_scale.backend.unused_gpu import resolve_and_warn
from mdrl_scale.config.propagate import PropagateSettings
from mdrl_scale.config.schema import parse
from mdrl_scale.errors import InputError
from mdrl_scale.propagate.checks import checked_labels, checked_weights
from mdrl_scale.propagate.dispatch import solve
from mdrl_scale.propagate.problem import Result
from mdrl_scale.runtime.job import Job

_TOLERANCE, _MAX_ITERATIONS = PropagateSettings.tolerance, PropagateSettings.max_iterations


def harmonic(
    W: Any,
    y: Any,
    *,
    clamp: float = 1.0,
    tolerance: float = _TOLERANCE,
    max_iterations: int = _MAX_ITERATIONS,
    device: str = "auto",
) -> Result:
    """F_U = (D − W)_UU⁻¹ W_UL Y_L (Zhu and Ghahramani, 2002).

    With `clamp` below 1, a labelled row is that share its label, and the rest its neighbours' mean.
    """
    return _run("harmonic", W, y, tolerance, max_iterations, device, clamp=clamp)


def spreading(
    W: Any,
    y: Any,
    alpha: float | None = None,
    *,
    tolerance: float = _TOLERANCE,
    max_iterations: int = _MAX_ITERATIONS,
    device: str = "auto",
) -> Result:
    """F = (I − α D^-½ W D^-½)⁻¹ Y (Zhou et al., 2004). α is 0.99 unless given."""
    return _run("spreading", W, y, tolerance, max_iterations, device, alpha=alpha)


def poisson(
    W: Any,
    y: Any,
    *,
    tolerance: float = _TOLERANCE,
    max_iterations: int = _MAX_ITERATIONS,
    device: str = "auto",
) -> Result:
    """(D − W) F = B, the centred labels, with degree-weighted mean 0 (Calder et al., 2020)."""
    return _run("poisson", W, y, tolerance, max_iterations, device)


def centred(
    W: Any,
    y: Any,
    alpha: float | None = None,
    *,
    ratio: float | None = None,
    e: float | None = None,
    normalise: bool | None = None,
    tolerance: float = _TOLERANCE,
    max_iterations: int = _MAX_ITERATIONS,
    device: str = "auto",
) -> Result:
    """F_U = (αI − Ŵ_UU)⁻¹ Ŵ_UL F_L, with Ŵ = P W P and centred labels F_L (Mai and Couillet).

    Give at most one of `alpha`, its `ratio` to the top eigenvalue of Ŵ_UU, and `e`, which sets
    ‖F_U‖² = |U| e². `normalise` uses D^-½ W D^-½ for W; by default it does unless the graph is
    complete. `normalise=False` takes W exactly as given, diagonal included.
    """
    strength = {"alpha": alpha, "ratio": ratio, "e": e, "normalise": normalise}
    return _run("centred", W, y, tolerance, max_iterations, device, **strength)


def _run(
    name: str, W: Any, y: Any, tolerance: float, max_iterations: int, device: str, **strength: Any
) -> Result:
    values = {"name": name, "tolerance": tolerance, "max_iterations": max_iterations, **strength}
    settings = parse(PropagateSettings, values)
    if isinstance(W, Operator) and W.ranks.size > 1:
        raise InputError("This graph is split between ranks: call `solve` on each of them.")
    order = None
    if not isinstance(W, Operator):
        device = resolve_and_warn(device)
    if not isinstance(W, Operator | LowRank):
        W = checked_weights(W, keep_loops=settings.normalise is False)
        W, order = with_neighbours_together(W, device)
    operator = W if isinstance(W, Operator) else make_operator(W, device=device)
    codes, classes = checked_labels(y, operator.rows)
    codes = codes if order is None else codes[order]
    result = solve(operator, codes, len(classes), settings, Job(device=operator.device))
    details = {**result.details, "classes": classes.tolist()}
    result = replace(result, labels=classes[result.labels], details=details)
    if order is None:
        return result
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    scores, labels = result.scores.take(places, axis=0), result.labels[places]
    return replace(result, scores=scores, labels=labels, reached=result.reached[places])
