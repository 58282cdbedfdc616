"""The four main solvers as plain functions of a weight matrix and labels."""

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
    """Give each unlabelled row the weighted mean of its neighbours' scores.

    F_U = (D − W)_UU⁻¹ W_UL Y_L (Zhu and Ghahramani, 2002).

    Parameters
    ----------
    W : sparse matrix, array or Operator, of shape (rows, rows)
        Symmetric weights, none negative. An `Operator`, from `mdrl_scale.backend.make_operator`,
        keeps its preparation from one call to the next.
    y : array of shape (rows,)
        The labels, with -1, NaN or None where a row has none.
    clamp : float
        Below 1, a labelled row's scores are that share its label and the rest its neighbours'
        mean, so that a wrong label can be outvoted.
    tolerance : float
        The relative residual at which the solve stops.
    max_iterations : int
        The most iterations of the solve.
    device : {"auto", "cpu", "cuda"}
        Where to solve. An `Operator` stays on its own device.

    Returns
    -------
    Result
        Its `labels` are in y's own values. Its `scores` have a column for each class, sorted.

    Examples
    --------
    >>> W = np.eye(4, k=1) + np.eye(4, k=-1)  # a path of four rows
    >>> harmonic(W, ["cat", None, None, "dog"]).labels.tolist()
    ['cat', 'cat', 'dog', 'dog']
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
    """Spread the labels along the edges, fading with distance.

    F = (I − α D^-½ W D^-½)⁻¹ Y (Zhou et al., 2004).

    Parameters
    ----------
    W, y, tolerance, max_iterations, device
        As for `harmonic`.
    alpha : float, optional
        From 0 to below 1, and 0.99 by default. The larger it is, the further labels spread.

    Returns
    -------
    Result

    Examples
    --------
    >>> W = np.eye(4, k=1) + np.eye(4, k=-1)  # a path of four rows
    >>> spreading(W, [0, -1, -1, 1], alpha=0.9).labels.tolist()
    [0, 0, 1, 1]
    """
    return _run("spreading", W, y, tolerance, max_iterations, device, alpha=alpha)


def poisson(
    W: Any,
    y: Any,
    *,
    tolerance: float = _TOLERANCE,
    max_iterations: int = _MAX_ITERATIONS,
    device: str = "auto",
) -> Result:
    """Treat the labels as sources and sinks, which suits very few labels.

    (D − W) F = Ȳ, the centred labels, with degree-weighted mean 0 (Calder et al., 2020).

    Parameters
    ----------
    W, y, tolerance, max_iterations, device
        As for `harmonic`.

    Returns
    -------
    Result

    Examples
    --------
    >>> W = np.eye(4, k=1) + np.eye(4, k=-1)  # a path of four rows
    >>> poisson(W, [0, -1, -1, 1]).labels.tolist()
    [0, 0, 1, 1]
    """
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
    """Propagate over centred weights, which stay informative in many dimensions.

    F_U = (αI − Ŵ_UU)⁻¹ Ŵ_UL Ȳ_L, with Ŵ = P W P and centred labels Ȳ (Mai and Couillet).
    Give at most one of `alpha`, `ratio` and `e`.

    Parameters
    ----------
    W, y, tolerance, max_iterations, device
        As for `harmonic`.
    alpha : float, optional
        α itself, which must be above the top eigenvalue of Ŵ_UU.
    ratio : float, optional
        α divided by that eigenvalue.
    e : float, optional
        Choose the α at which ‖F_U‖² = |U| e².
    normalise : bool, optional
        Use D^-½ W D^-½ for W, which is the default unless the graph is complete. False takes W
        exactly as given, diagonal included.

    Returns
    -------
    Result

    Examples
    --------
    >>> W = np.eye(4, k=1) + np.eye(4, k=-1)  # a path of four rows
    >>> centred(W, [0, -1, -1, 1], ratio=1.1).labels.tolist()
    [0, 0, 1, 1]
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
        if not isinstance(W, LowRank):
            W = checked_weights(W, keep_loops=settings.normalise is False)
            W, order = with_neighbours_together(W, device)
        W = make_operator(W, device=device)
    codes, classes = checked_labels(y, W.rows)
    codes = codes if order is None else codes[order]
    result = solve(W, codes, len(classes), settings, Job(device=W.device))
    details = {**result.details, "classes": classes.tolist()}
    result = replace(result, labels=classes[result.labels], details=details)
    if order is None:
        return result
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    scores, labels = result.scores.take(places, axis=0), result.labels[places]
    return replace(result, scores=scores, labels=labels, reached=result.reached[places])
