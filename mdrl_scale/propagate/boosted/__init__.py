"""Graph-regularised boosting (Albanese, Feuerstein and Lombardi, 2019), in one process."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdrl_scale.backend import LowRank, Operator
from mdrl_scale.backend.unused_gpu import resolve_and_warn
from mdrl_scale.config import PropagateSettings
from mdrl_scale.config.schema import parse
from mdrl_scale.errors import InputError
from mdrl_scale.propagate.boosted.fit import fit_targets
from mdrl_scale.propagate.boosted.trees import BoostedModel, Features
from mdrl_scale.propagate.checks import checked_labels, checked_weights
from mdrl_scale.runtime.job import Job

__all__ = ["BoostedModel", "BoostedResult", "boosted", "boosted_regression", "fit_boosted"]


@dataclass(frozen=True)
class BoostedResult:
    """The fitted trees, and their scores for the rows of the graph."""

    model: BoostedModel
    scores: np.ndarray  # of the graph's rows: (rows, classes) or (rows, targets)
    classes: np.ndarray | None  # y's own values, sorted; None in a regression

    @property
    def labels(self) -> np.ndarray:
        """The class or value predicted for each of the graph's rows."""
        return self._answers(self.scores)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class or value predicted for each new row, which needs no graph."""
        return self._answers(self.model.scores(X))

    def _answers(self, scores: np.ndarray) -> np.ndarray:
        if self.classes is not None:
            return self.classes[scores.argmax(axis=1)]
        return scores[:, 0] if scores.shape[1] == 1 else scores


def boosted(
    W: Any,
    y: Any,
    X: Any,
    alpha: float | None = None,
    *,
    trees: int = PropagateSettings.trees,
    depth: int = PropagateSettings.depth,
    learning_rate: float = PropagateSettings.learning_rate,
    device: str = "auto",
    seed: int = 0,
) -> BoostedResult:
    """Classify with boosted trees, under a penalty on scores that differ across an edge.

    This is the method of Albanese, Feuerstein and Lombardi (2019).

    Parameters
    ----------
    W : sparse matrix, array or Operator, of shape (rows, rows)
        Symmetric weights, none negative.
    y : array of shape (rows,)
        The labels, with -1, NaN or None where a row has none.
    X : array or sparse matrix of shape (rows, features)
        The features that the trees split on.
    alpha : float, optional
        The weight of the penalty. By default, held-out labels choose it.
    trees, depth, learning_rate
        The number of boosting rounds, the depth of each tree, and the step of each round.
    device : {"auto", "cpu", "cuda"}
        Where the trees are grown.
    seed : int
        Seeds the trees and the choice of held-out labels.

    Returns
    -------
    BoostedResult
        It has `labels`, `scores`, `model.alpha` and `predict(X_new)`.

    Examples
    --------
    >>> W = np.kron(np.eye(2), 1 - np.eye(10))  # two cliques of ten rows
    >>> X = np.repeat([[0.0], [1.0]], 10, axis=0)
    >>> boosted(W, ["low", *[None] * 18, "high"], X, trees=20).predict([[0.0], [1.0]]).tolist()
    ['low', 'high']
    """
    settings = _settings(alpha, trees, depth, learning_rate)
    W, rows = _checked_graph(W)
    codes, classes = checked_labels(y, rows)
    model = fit_boosted(X, codes, W, len(classes), settings, Job(resolve_and_warn(device), seed))
    return BoostedResult(model, model.scores(X), classes)


def boosted_regression(
    W: Any,
    y: Any,
    X: Any,
    alpha: float | None = None,
    *,
    trees: int = PropagateSettings.trees,
    depth: int = PropagateSettings.depth,
    learning_rate: float = PropagateSettings.learning_rate,
    device: str = "auto",
    seed: int = 0,
) -> BoostedResult:
    """Predict numbers with boosted trees, under a penalty on values that differ across an edge.

    Parameters
    ----------
    y : array of shape (rows,) or (rows, targets)
        The known values, with NaN in the rows that have none.
    W, X, alpha, trees, depth, learning_rate, device, seed
        As for `boosted`.

    Returns
    -------
    BoostedResult

    Examples
    --------
    >>> W = np.kron(np.eye(2), 1 - np.eye(10))  # two cliques of ten rows
    >>> X = np.repeat([[0.0], [1.0]], 10, axis=0)
    >>> y = [2.0, *[np.nan] * 18, 5.0]
    >>> boosted_regression(W, y, X, alpha=0.1).predict([[0.0], [1.0]]).round().tolist()
    [2.0, 5.0]
    """
    settings = _settings(alpha, trees, depth, learning_rate)
    W, _ = _checked_graph(W)
    try:
        targets = np.column_stack([np.asarray(y, dtype=np.float64)])
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers, and NaN where unlabelled ({error}).") from None
    labelled = np.count_nonzero(~np.isnan(targets), axis=1) > 0
    faulty = labelled & ~np.isfinite(targets).all(axis=1)
    if faulty.any():
        raise InputError(
            f"Row {faulty.argmax()} of y is infinite or partly NaN. Give all of a row's targets, "
            "or make them all NaN."
        )
    model = fit_targets(X, targets, labelled, W, settings, Job(resolve_and_warn(device), seed))
    return BoostedResult(model, model.scores(X), None)


def fit_boosted(
    features: Features, y: np.ndarray, W: Any, classes: int, settings: PropagateSettings, job: Job
) -> BoostedModel:
    """Fit trees to class numbers `y`, which are -1 where unlabelled. `W` is the whole graph."""
    columns = np.arange(1, 2) if classes == 2 else np.arange(classes)
    model = fit_targets(features, y[:, None] == columns, y >= 0, W, settings, job, codes=y)
    return replace(model, two_classes=classes == 2)


def _settings(alpha: float | None, trees: int, depth: int, rate: float) -> PropagateSettings:
    values = {"alpha": alpha, "trees": trees, "depth": depth, "learning_rate": rate}
    return parse(PropagateSettings, values)


def _checked_graph(W: Any) -> tuple[Any, int]:
    """Return the checked weights, and their number of rows."""
    if isinstance(W, Operator):
        return W, W.rows
    if isinstance(W, LowRank):
        return W, len(W.diagonal)
    W = checked_weights(W, keep_loops=False)
    return W, W.shape[0]
